//! Refuses an argument that names a secret path, so that the agent hears why.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::Policy;
use super::route::Route;
use crate::failure::{Failure, Ground, Result};
use crate::registry::Paths;
use crate::sandbox::CREDENTIAL_FILE;

const PATH_MAX: usize = 4096;

impl Policy {
    /// Returns the host's files behind the paths that `args` may name.
    pub(super) fn check_paths(
        &self,
        args: &[OsString],
        cwd: &Path,
        holds_credential: bool,
    ) -> Result<Vec<PathBuf>> {
        // aws expands variables and `~` in these, so the path that it opens is not the one written.
        let is_expanded = |arg: &&OsString| {
            let text = arg.to_string_lossy();
            ["file://", "fileb://"].iter().any(|scheme| {
                text.split_once(scheme).is_some_and(|(_, path)| path.contains(['$', '~']))
            })
        };
        if let Some(arg) = args.iter().find(is_expanded).filter(|_| holds_credential) {
            return Err(Failure::refused(format_args!(
                "{} may lead to a secret path. Write it without $ or ~",
                arg.display()
            )));
        }
        let mut files = Vec::new();
        for (spelling, route) in self.routes_in(args, cwd) {
            if holds_credential && leads_to_own_credential(&route) || self.is_secret(&route) {
                return Err(refusal(&spelling, &route.end, &self.registry.paths));
            }
            files.extend(self.visible_file(&route.end));
        }
        Ok(files)
    }

    /// For an action, whose other values are text even where they look like paths.
    pub(super) fn check_own_credential(&self, args: &[OsString], cwd: &Path) -> Result<()> {
        let found = self.routes_in(args, cwd).find(|(_, route)| leads_to_own_credential(route));
        found.map_or(Ok(()), |(spelling, route)| {
            Err(refusal(&spelling, &route.end, &self.registry.paths))
        })
    }

    /// A path parameter: in full, so that it cannot be taken for an option, and the host's file.
    pub(super) fn path_value(&self, path: &Path, cwd: &Path) -> Result<(PathBuf, PathBuf)> {
        let route = self.route_inside(cwd, &self.expand_home(path));
        if self.is_secret(&route) {
            return Err(refusal(path, &route.end, &self.registry.paths));
        }
        let outside = || {
            Failure::refused(format_args!(
                "{} is outside the workspace. Copy it in first",
                path.display()
            ))
        };
        self.visible_file(&route.end).map(|file| (route.end, file)).ok_or_else(outside)
    }

    /// The secret paths that a sandbox would otherwise see, in order.
    pub fn hidden_paths(&self) -> Vec<PathBuf> {
        self.survey().guards.hidden.keys().cloned().collect()
    }

    fn routes_in(&self, args: &[OsString], cwd: &Path) -> impl Iterator<Item = (PathBuf, Route)> {
        let all = args
            .iter()
            .flat_map(|arg| spellings(arg.as_bytes()))
            .map(|spelling| PathBuf::from(OsString::from_vec(spelling)));
        all.map(move |spelling| {
            let route = self.route_inside(cwd, &self.expand_home(&spelling));
            (spelling, route)
        })
    }

    fn expand_home(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~").map_or(path.to_owned(), |rest| self.workspace.home.join(rest))
    }

    pub(super) fn visible_file(&self, inside: &Path) -> Option<PathBuf> {
        self.on_host(inside).filter(|on_host| on_host != inside || self.view.shows(inside))
    }

    pub(super) fn route_inside(&self, cwd: &Path, path: &Path) -> Route {
        // Without namespaces, a sandbox also knows its /tmp by the host's names for it.
        let path = cwd.join(path);
        let in_tmp = path
            .strip_prefix(self.workspace.tmp())
            .or_else(|_| path.strip_prefix(self.workspace.short_tmp()))
            .ok()
            .filter(|rest| rest.iter().all(|part| part != ".."));
        let path = in_tmp.map_or(path.clone(), |rest| Path::new(super::mounts::TMP).join(rest));
        Route::through(Path::new("/"), &path, &|inside| self.on_host(inside))
    }

    fn is_secret(&self, route: &Route) -> bool {
        let end = &route.end;
        let survey = self.survey();
        if survey.guards.hides(end) {
            return true;
        }
        // Where the file is missing or the agent's own, a word like `.env.FOO` is more likely a jq
        // filter than a path. A secret with a fixed place is refused whether it exists or not.
        let by_name = route.exists()
            && !self.workspace.is_writable(end)
            && self.on_host(end).as_ref() == Some(end)
            && !self.view.shows(end);
        survey.secrets.covers(end, end.is_dir(), if by_name { Path::new("/") } else { end })
    }
}

/// A process's folder in /proc has its environment, and links that only it can follow.
fn leads_to_own_credential(route: &Route) -> bool {
    let is_of_process = |path: &Path| {
        path.strip_prefix("/proc").is_ok_and(|rest| {
            rest.iter().next().is_some_and(|name| {
                name == "self"
                    || name == "thread-self"
                    || name.as_bytes().iter().all(u8::is_ascii_digit)
            })
        })
    };
    route.end == Path::new(CREDENTIAL_FILE)
        || route.turns.iter().any(|turn| is_of_process(turn))
        || is_of_process(&route.end) && route.end.parent() != Some(Path::new("/proc/self/fd"))
}

fn refusal(spelling: &Path, end: &Path, paths: &Paths) -> Failure {
    let really = if spelling.file_name() == end.file_name() {
        String::new()
    } else {
        format!(" ({})", end.display())
    };
    Failure::refused(format_args!(
        "{}{really} is a secret path. Work without its contents; a declared tool can use a credential for you",
        spelling.display()
    ))
    .on(Ground::missing(&["paths", "not_secret"], &paths.not_secret, end.display()))
}

/// The paths that an argument could stand for: itself, `--file=X`, `-fX`, `@X`, `a=@X`, `file://X`.
fn spellings(argument: &[u8]) -> Vec<Vec<u8>> {
    if argument.len() > PATH_MAX || argument.contains(&b'\n') {
        return Vec::new();
    }
    let mut values = vec![argument];
    values.extend(memchr::memchr_iter(b'=', argument).take(2).map(|at| &argument[at + 1..]));
    if let [b'-', letters @ ..] = argument {
        let cluster = letters.iter().take(8).take_while(|byte| byte.is_ascii_alphabetic()).count();
        values.extend((1..=cluster).map(|length| &letters[length..]));
    }
    // `name@X` and `X;type=…` are curl's, and `a=file://X,b=…` is aws's.
    let files = memchr::memmem::find_iter(argument, b"file")
        .filter(|&at| argument[at..].iter().take(6).any(|&byte| byte == b':'));
    let inner = memchr::memchr2_iter(b'@', b'<', argument)
        .map(|at| at + 1)
        .chain(files)
        .take(16)
        .map(|at| &argument[at..]);
    values.extend(
        inner.flat_map(|rest| {
            [rest, &rest[..memchr::memchr2(b';', b',', rest).unwrap_or(rest.len())]]
        }),
    );
    values.sort_unstable();
    values.dedup();
    let mut spellings = Vec::new();
    for value in values {
        spellings.push(value.to_vec());
        let url = ["file://localhost", "file://", "fileb://", "file:"].iter().find_map(|scheme| {
            value
                .split_at_checked(scheme.len())
                .filter(|(start, _)| start.eq_ignore_ascii_case(scheme.as_bytes()))
        });
        spellings.extend(url.map(|(_, path)| percent_encoding::percent_decode(path).collect()));
    }
    spellings.retain(|spelling| !spelling.is_empty());
    spellings
}

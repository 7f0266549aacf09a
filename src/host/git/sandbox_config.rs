//! The git configuration that a sandbox sees: the user's name and habits, without the sections
//! that hold tokens or need keys, and with the covered files ignored so that `git add -A` works.
//! For the shell, a filter also keeps each twin out of the index.

use std::collections::HashMap;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{includes, repository, reserved};
use crate::failure::Result;
use crate::host::disk;
use crate::host::substitute::{Kind, Substitute};
use crate::policy::{Machine, OWN_FOLDER, Protections, ResolvedPath};

/// Not `url`, `http`, `credential` or vendors' sections; not `commit` or `tag`, which turn on signing.
const KEPT: [&str; 20] = [
    "user",
    "author",
    "committer",
    "alias",
    "core",
    "init",
    "pull",
    "push",
    "fetch",
    "merge",
    "rebase",
    "rerere",
    "diff",
    "branch",
    "log",
    "status",
    "color",
    "advice",
    "safe",
    "filter",
];
const MAX_IGNORE_BYTES: u64 = 1 << 20;

pub struct SandboxConfig {
    pub config: Vec<u8>,
    /// What follows it for the shell alone.
    pub for_shell: Vec<u8>,
    /// The files that it refers to, by their path in the sandbox.
    pub files: Vec<(PathBuf, Vec<u8>)>,
}

/// `config_files` are those that the scan protects, some of which wardsh has to reserve.
pub fn copy(
    machine: &Machine,
    protections: &Protections,
    config_files: &[PathBuf],
    substitutes: &[Substitute],
) -> Result<SandboxConfig> {
    let mut copier = Copier {
        machine,
        protections,
        files: Vec::new(),
        included: HashMap::new(),
        ignore_file: includes::user_folder(&machine.home).join("ignore"),
        attributes_file: includes::user_folder(&machine.home).join("attributes"),
    };
    let mut config = Vec::new();
    for file in includes::user_files(&machine.home) {
        config.extend(copier.filter(&file)?);
    }

    let name_of = |path: &PathBuf| {
        let name = repository::in_checkout(path).map(|(name, _)| name);
        // `git init` may come next.
        let name = name.or(path.strip_prefix(&machine.workspace.root).ok());
        name.filter(|_| machine.workspace.is_writable(path)).map(Path::to_owned)
    };
    let with_kind = |is_wanted: fn(&Substitute) -> bool| {
        substitutes.iter().filter(move |one| is_wanted(one)).map(|one| &one.path)
    };
    // A harness's file that the agent has removed is still there, but empty.
    let removed =
        with_kind(|one| one.kind == Kind::Settings { is_folder: false } && one.is_emptied());
    let settings: Vec<_> = with_kind(|one| matches!(one.kind, Kind::Settings { .. })).collect();
    let reserved = config_files
        .iter()
        .filter(|file| !settings.contains(file) && (!file.exists() || reserved::is_at(file)));
    let mut ignored = copier.read(&copier.ignore_file);
    ignored.extend(
        protections
            .covered
            .keys()
            .chain(reserved)
            .chain(removed)
            .filter_map(name_of)
            .flat_map(|name| pattern(&name)),
    );
    // A worktree that the person adds later is out of sight, and not gone.
    config.extend(b"[gc]\nworktreePruneExpire = never\n");
    config.extend(format!("[core]\nexcludesFile = {}\n", in_sandbox("ignore")).bytes());

    let twins: Vec<_> = with_kind(|one| matches!(one.kind, Kind::Twin { .. })).collect();
    let mut attributes = copier.read(&copier.attributes_file);
    attributes
        .extend(twins.iter().copied().filter_map(name_of).flat_map(|name| twin_attribute(&name)));
    let for_shell = format!(
        "[core]\nattributesFile = {}\n[filter \"wardsh-twin\"]\nclean = \"set -- %f; . {}\"\nsmudge = cat\nrequired\n",
        in_sandbox("attributes"),
        in_sandbox("clean")
    );

    let included =
        copier.files.into_iter().enumerate().map(|(number, text)| (in_sandbox(number), text));
    let named = [("ignore", ignored), ("attributes", attributes), ("clean", clean_filter(&twins))];
    let files = included.chain(named.map(|(name, text)| (in_sandbox(name), text)));
    Ok(SandboxConfig {
        config,
        for_shell: for_shell.into(),
        files: files.map(|(path, text)| (path.into(), text)).collect(),
    })
}

/// The line that sends the file `name` of a checkout through the filter below.
pub fn twin_attribute(name: &Path) -> Vec<u8> {
    [&pattern(name)[..], b" filter=wardsh-twin\n"].concat()
}

/// A script that gives git what the index already has in the place of a twin. The attribute also
/// matches a file of the same name in another checkout, which passes as it is.
fn clean_filter(twins: &[&PathBuf]) -> Vec<u8> {
    let mut script = b"case $(pwd -P)/$1 in\n".to_vec();
    for twin in twins {
        script.extend(
            shlex::bytes::try_quote(twin.as_os_str().as_bytes()).unwrap_or_default().iter(),
        );
        script.extend(b") ;;\n");
    }
    script.extend(
        br#"*) exec cat ;;
esac
if git cat-file blob ":0:$1" 2> /dev/null; then
  echo "wardsh: $1 has placeholders for its secrets, so git keeps the version that it has, and commits no change to it" >&2
  exit
fi
echo "wardsh: refused: $1 has placeholders for its secrets, so git may not add it" >&2
exit 1
"#,
    );
    script
}

/// The start of a line that matches just that file of a checkout.
fn pattern(name: &Path) -> Vec<u8> {
    let mut line = b"\n/".to_vec();
    for &byte in name.as_os_str().as_bytes() {
        match byte {
            b'\n' | b'\r' | b'\t' => line.push(b'?'),
            b' ' => line.extend(b"[[:space:]]"),
            b'*' | b'?' | b'[' | b'\\' => line.extend([b'\\', byte]),
            _ => line.push(byte),
        }
    }
    line
}

fn in_sandbox(name: impl Display) -> String {
    format!("{OWN_FOLDER}/git/{name}")
}

struct Copier<'a> {
    machine: &'a Machine,
    protections: &'a Protections,
    files: Vec<Vec<u8>>,
    /// The place in `files` of each included file, which is copied once however often it is named.
    included: HashMap<PathBuf, usize>,
    ignore_file: PathBuf,
    attributes_file: PathBuf,
}

impl Copier<'_> {
    fn filter(&mut self, file: &Path) -> Result<Vec<u8>> {
        let path = disk::resolve(file);
        let mut kept = Vec::new();
        if !self.may_read(&path) {
            return Ok(kept);
        }
        // The agent may once have edited dotfiles in the workspace, so what they name is not read.
        let is_trusted = self.machine.workspace.is_trusted(&path);
        for setting in includes::settings_at(&path)? {
            let named = || setting.path(file, &self.machine.home);
            if is_trusted && setting.is_include() {
                if let Some(included) = named() {
                    setting.with_value(&in_sandbox(self.include(&included)?)).write(&mut kept);
                }
            } else if is_trusted && setting.is("core", "excludesfile") {
                self.ignore_file = named().unwrap_or("/dev/null".into());
            } else if is_trusted && setting.is("core", "attributesfile") {
                self.attributes_file = named().unwrap_or("/dev/null".into());
            } else if KEPT.contains(&&*setting.section) {
                setting.write(&mut kept);
            }
        }
        Ok(kept)
    }

    fn include(&mut self, file: &Path) -> Result<usize> {
        let number = self.files.len();
        let known = *self.included.entry(includes::identify(file)).or_insert(number);
        if known == number {
            self.files.push(Vec::new());
            self.files[number] = self.filter(file)?;
        }
        Ok(known)
    }

    fn read(&self, file: &Path) -> Vec<u8> {
        let path = Some(disk::resolve(file)).filter(|path| self.may_read(path));
        path.and_then(|path| disk::read_start(&path.target, MAX_IGNORE_BYTES)).unwrap_or_default()
    }

    fn may_read(&self, path: &ResolvedPath) -> bool {
        self.machine.workspace.agent_cannot_redirect(path) && !self.protections.covers(&path.target)
    }
}

//! What one command leaves to the next, and the script that takes it into bash and out again.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{env, io};

const GONE: &str =
    "wardsh: the working directory is gone, so this command did not run. The next one starts in";

#[derive(Clone)]
pub struct State {
    pub cwd: Vec<u8>,
    first_cwd: Vec<u8>,
    /// As bash's `export -p` prints them.
    exports: Vec<u8>,
}

/// Those of one command. bash opens them through /proc, so they must stay open.
pub struct Files<'a> {
    pub command: &'a File,
    /// It waits for a line from here.
    pub gate: &'a File,
    pub streams: &'a [File; 2],
    /// It notes the state here at first, and again as it exits.
    pub notes: &'a File,
}

impl State {
    /// This process's own.
    pub fn first() -> io::Result<Self> {
        let export = |(name, value): (OsString, OsString)| {
            [b"export ", name.as_bytes(), b"=", &quoted(value.as_bytes()), b"\n"].concat()
        };
        let cwd = env::current_dir()?.into_os_string();
        let exports =
            env::vars_os().chain([("PWD".into(), cwd.clone())]).flat_map(export).collect();
        Ok(Self { first_cwd: cwd.clone().into_vec(), cwd: cwd.into_vec(), exports })
    }

    pub fn script(&self, files: &Files) -> Vec<u8> {
        let path = |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        let Files { command, gate, streams: [stdout, stderr], notes } = *files;
        let [command, gate, stdout, stderr, notes] =
            [command, gate, stdout, stderr, notes].map(path);
        let note = |call: &str| format!(r#"{{ builtin {call}; builtin printf "\0"; }} >>{notes}"#);
        let (exports, cwd) = (note("export -p"), note("pwd"));
        // With no LANG, what follows is read as bytes.
        let before = format!(
            "exec </dev/null >{stdout} 2>{stderr}
             unset BASH_ENV HOME LANG OLDPWD; export OLDPWD; export -n SHELL
             IFS= read -rd '' BASH_EXECUTION_STRING <{command}
             set -- "
        );
        // It enters the folder only once it is released, since that may have become secret. `cd`
        // also fails if it cannot set PWD.
        let after = format!(
            r#"}} 2>/dev/null
            {exports}
            TMOUT= read -r _ <{gate} || exit
            set -- "$@" ${{OLDPWD+"OLDPWD=$OLDPWD"}}
            cd "$1" 2>/dev/null || [[ . -ef $1 ]] ||
              {{ echo '{GONE}' "$2" >&2; cd "$2" 2>/dev/null && {cwd}; exit 126; }}
            {{ unset OLDPWD; export OLDPWD "${{@:3}}"; }} 2>/dev/null
            set --; SECONDS=0; {cwd}
            trap '{{ set +xe; export -n BASH_EXECUTION_STRING SECONDS; {exports}; {cwd}; }} 2>/dev/null' EXIT"#
        );
        let folders = [quoted(&self.cwd), quoted(&self.first_cwd)].join(&b' ');
        [before.as_bytes(), &folders, b"\n{ :\n", &self.exports, after.as_bytes()].concat()
    }

    /// Takes in the notes of a command that began with the state `before`. One that changed nothing
    /// must not undo what another did meanwhile.
    pub fn update(&mut self, before: &Self, notes: &[u8]) {
        let notes: Vec<_> = notes.split(|&byte| byte == 0).collect();
        let folder = |note: &[u8]| note.strip_suffix(b"\n").map(<[u8]>::to_vec);
        if let Some(entered) = notes.get(1).and_then(|note| folder(note))
            && self.cwd == before.cwd
        {
            self.cwd = entered;
        }
        if let [old_exports, old_cwd, exports, cwd, _] = notes[..] {
            if let Some(cwd) = folder(cwd).filter(|_| cwd != old_cwd) {
                self.cwd = cwd;
            }
            if exports != old_exports {
                self.exports = exports.to_vec();
            }
        }
    }
}

fn quoted(text: &[u8]) -> Vec<u8> {
    shlex::bytes::try_quote(text).unwrap_or_default().into_owned()
}

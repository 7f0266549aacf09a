//! What one command leaves to the next, and the script that takes it into bash and out again.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::{env, io};

const GONE: &str =
    "wardsh: the working directory is gone, so this runs where the first command did";

#[derive(Clone)]
pub struct State {
    pub cwd: Vec<u8>,
    first_cwd: Vec<u8>,
    /// As bash's `export -p` prints them.
    exports: Vec<u8>,
}

/// What a script is made of. bash opens the files through /proc, so they must stay open.
pub struct Script<'a> {
    pub command: &'a [u8],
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

    pub fn script(&self, script: &Script) -> Vec<u8> {
        let path = |file: &File| format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        let [gate, stdout, stderr, notes] =
            [script.gate, &script.streams[0], &script.streams[1], script.notes].map(path);
        let note =
            |command: &str| format!(r#"{{ builtin {command}; builtin printf "\0"; }} >>{notes}"#);
        let (exports, cwd) = (note("export -p"), note("pwd"));
        // `cd` also fails if it cannot set PWD.
        let enter = |folder: &[u8]| {
            let folder = &quoted(folder)[..];
            [b"{ cd ", folder, b" || [[ . -ef ", folder, b" ]]; } 2>/dev/null"].concat()
        };
        [
            b"BASH_EXECUTION_STRING=",
            &quoted(script.command)[..],
            format!("\nexec </dev/null >{stdout} 2>{stderr}\n").as_bytes(),
            b"unset BASH_ENV HOME LANG OLDPWD; export OLDPWD; export -n SHELL; { :\n",
            &self.exports,
            // It enters the folder only once it is released, since that may have become secret.
            format!("}} 2>/dev/null\n{exports}\nTMOUT= read -r _ <{gate} || exit\n").as_bytes(),
            b"set -- ${OLDPWD+\"OLDPWD=$OLDPWD\"}\n",
            &enter(&self.cwd),
            format!(" || {{ echo '{GONE}' >&2; ").as_bytes(),
            &enter(&self.first_cwd),
            b" || exit 125; }\n{ unset OLDPWD; export OLDPWD \"$@\"; } 2>/dev/null; set --\n",
            format!("{cwd}\n").as_bytes(),
            format!("trap '{{ set +xe; {exports}; {cwd}; }} 2>/dev/null' EXIT\n").as_bytes(),
        ]
        .concat()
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

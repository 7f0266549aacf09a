//! What one command leaves to the next: the working directory and the exported variables.
//!
//! Before the command, bash runs a *prelude* through `BASH_ENV`. It restores the state, and sets an
//! `EXIT` trap. Both write *notes* to a file, each ending with a NUL:
//!
//! 1. the exports before the command
//! 2. the working directory before the command
//! 3. the exports after it
//! 4. the working directory after it
//!
//! The last two are missing if the command did not run, ended in `exec`, was killed, or replaced
//! the trap.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, io};

use super::bash::path_for_bash;

const CWD_IS_GONE: &str =
    "wardsh: the working directory is gone, so this command did not run. The next one starts in";
const MAX_CHANGED_EXPORTS: usize = 8 << 10;

#[derive(Clone)]
pub struct State {
    cwd: Vec<u8>,
    /// Where the session goes back to if `cwd` is gone.
    first_cwd: Vec<u8>,
    /// Shell code that exports the variables, as `export -p` prints it.
    exports: Vec<u8>,
    /// The lines of it that came with the sandbox.
    first_exports: Option<Vec<u8>>,
    /// What the supervisor has added to those.
    added_exports: Vec<u8>,
}

impl State {
    pub fn of_this_process() -> io::Result<Self> {
        let cwd = env::current_dir()?.into_os_string().into_vec();
        let mut exports = Vec::new();
        for (name, value) in env::vars_os() {
            exports.extend(export(name.as_bytes(), value.as_bytes()));
        }
        exports.extend(export(b"PWD", &cwd));
        Ok(Self {
            first_cwd: cwd.clone(),
            cwd,
            exports,
            first_exports: None,
            added_exports: Vec::new(),
        })
    }

    pub fn cwd(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.cwd))
    }

    pub fn apply(&mut self, cwd: Option<&Path>, exports: &[u8]) {
        if let Some(cwd) = cwd {
            self.cwd = cwd.as_os_str().as_bytes().to_vec();
        }
        self.exports.extend(exports);
        self.added_exports.extend(exports);
    }

    /// The lines that commands have added to the exports, as far as they fit into a message.
    pub fn changed_exports(&self) -> Vec<u8> {
        let Some(first) = &self.first_exports else { return self.added_exports.clone() };
        let mut changed = Vec::new();
        // bash prints each variable on one line. A line of a value must never pass for code.
        for line in lines(&self.exports).filter(|line| is_one_export(line)) {
            let is_new = lines(&self.added_exports).any(|added| added == line)
                || lines(first).all(|old| old != line);
            if is_new && changed.len() + line.len() <= MAX_CHANGED_EXPORTS {
                changed.extend(line);
            }
        }
        changed
    }

    /// The script that bash runs before the command. `notes` must stay open until bash has ended.
    pub fn prelude(&self, notes: &File) -> Vec<u8> {
        let notes = path_for_bash(notes);
        let note = |call: &str| format!(r#"{{ builtin {call}; builtin printf "\0"; }} >>{notes}"#);
        let note_exports = note("export -p");
        let note_cwd = note("pwd");

        // Without LANG, bash reads the quoted values that follow as bytes.
        let mut script = Vec::new();
        script.extend(b"unset BASH_ENV HOME LANG OLDPWD; export OLDPWD; export -n SHELL\n");
        // The prelude keeps its own values in $1 and $2, which no export can overwrite.
        script.extend(b"set -- ");
        script.extend(quoted(&self.cwd));
        script.extend(b" ");
        script.extend(quoted(&self.first_cwd));
        script.extend(b"\n{ :\n");
        script.extend(&self.exports);
        script.extend(b"} 2>/dev/null\n");
        // `cd` overwrites OLDPWD, which is kept in $3 meanwhile. It also fails if PWD is read-only,
        // though it has changed the directory then.
        let rest = format!(
            r#"{note_exports}
            set -- "$@" ${{OLDPWD+"OLDPWD=$OLDPWD"}}
            if ! cd "$1" 2>/dev/null && ! [[ . -ef $1 ]]; then
              echo '{CWD_IS_GONE}' "$2" >&2
              cd "$2" 2>/dev/null && {note_cwd}
              exit 126
            fi
            {{ unset OLDPWD; export OLDPWD "${{@:3}}"; }} 2>/dev/null
            set --
            {note_cwd}
            trap '{{ set +xe; export -n BASH_EXECUTION_STRING SECONDS; {note_exports}; {note_cwd}; }} 2>/dev/null' EXIT"#
        );
        script.extend(rest.as_bytes());
        script
    }

    /// Takes in the notes of a command that began with the state `before`. Commands run side by
    /// side, so one that changed nothing must not undo what another has changed meanwhile.
    pub fn update(&mut self, before: &Self, notes: &[u8]) {
        let notes: Vec<_> = notes.split(|&byte| byte == 0).collect();
        // This differs from `before.cwd` if that was gone.
        if let [_, cwd_before, ..] = notes[..]
            && self.cwd == before.cwd
        {
            self.set_cwd(cwd_before);
        }
        if let [exports_before, cwd_before, exports_after, cwd_after, _] = notes[..] {
            if cwd_after != cwd_before {
                self.set_cwd(cwd_after);
            }
            if exports_after != exports_before {
                self.first_exports.get_or_insert_with(|| exports_before.to_vec());
                self.exports = exports_after.to_vec();
            }
        }
    }

    /// `note` is what `pwd` printed, which is nothing if it failed.
    fn set_cwd(&mut self, note: &[u8]) {
        if let Some(path) = note.strip_suffix(b"\n") {
            self.cwd = path.to_vec();
        }
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn is_one_export(line: &[u8]) -> bool {
    line.starts_with(b"declare -x ") && (line.ends_with(b"\"\n") || line.ends_with(b"'\n"))
}

fn export(name: &[u8], value: &[u8]) -> Vec<u8> {
    [b"export ", name, b"=", &quoted(value), b"\n"].concat()
}

/// Quoting fails only for a NUL, which neither a variable nor a path can hold.
fn quoted(text: &[u8]) -> Vec<u8> {
    shlex::bytes::try_quote(text).unwrap_or_default().into_owned()
}

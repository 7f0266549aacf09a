//! `wardsh redact` and `wardsh output`: the commands that only pass text on.

use std::env;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::sync::Arc;

use rustix::pipe::{fcntl_getpipe_size, fcntl_setpipe_size};
use rustix::stdio;

use super::options::Options;
use super::streams::Standard;
use crate::credential::Value;
use crate::dirs::Dirs;
use crate::failure::{Cannot, Result};
use crate::output::{self, Lines};
use crate::redact::{KnownSecrets, Redactor, Rules};
use crate::{host, policy, supervisor};

/// More gains little, and a user has only 64 MiB for all pipes.
const PIPE: usize = 256 << 10;

pub fn redact(options: &Options, secret_env: &[glob::Pattern]) -> Result<u8> {
    let rules = Rules::new([&options.load_registry()?.redact]);
    let mut held = KnownSecrets::default();
    for (name, value) in
        env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value))
    {
        if secret_env.iter().any(|pattern| pattern.matches(&name))
            && !value.is_empty()
            && !held.add(&name, &Value::new(value.into_vec()))
        {
            let _ = writeln!(
                io::stderr(),
                "wardsh: {}",
                supervisor::unmasked(&name.escape_debug().to_string())
            );
        }
    }
    // In a pipe of the usual 64 KiB, each side would sleep and be woken for every piece.
    for pipe in [stdio::stdin(), stdio::stdout()] {
        if fcntl_getpipe_size(pipe).is_ok_and(|size| size < PIPE) {
            let _ = fcntl_setpipe_size(pipe, PIPE);
        }
    }
    let mut redactor = Redactor::new(rules, Arc::new(held));
    let mut buffer = vec![0; 1 << 16];
    let mut stdin = io::stdin().lock();
    let mut stdout = Standard(stdio::stdout());
    let mut copy = || loop {
        match stdin.read(&mut buffer)? {
            0 => return stdout.write_all(redactor.finish(&[]).bytes()),
            length => stdout.write_all(redactor.push(&buffer[..length]).bytes())?,
        }
    };
    status(copy())
}

pub fn output(id: &str, lines: &Lines, is_inside: bool) -> Result<u8> {
    let file = if is_inside {
        output::find(id, [policy::OUTPUTS.into()])
    } else {
        output::find(id, host::all_outputs(&Dirs::find()?))
    };
    status(output::show(
        &file?,
        lines,
        &mut BufWriter::with_capacity(1 << 16, Standard(stdio::stdout())),
    ))
}

pub fn print(text: &str) -> Result<u8> {
    status(Standard(stdio::stdout()).write_all(text.as_bytes()))
}

/// A reader that leaves early ends us quietly, as SIGPIPE ends other filters.
pub fn status(copied: io::Result<()>) -> Result<u8> {
    match copied {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            Ok(128 + nix::libc::SIGPIPE as u8)
        }
        copied => copied.map(|()| 0).cannot("pass the text on"),
    }
}

//! The program that a sandbox runs, with its arguments, its credential and its streams.

use std::ffi::CStr;
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

use super::message::{Attachments, Slot};
use super::own_files::{self, OwnFile};
use super::wire_path::WirePath;
use crate::credential::Injection;
use crate::failure::{Failure, Result};
use crate::policy::{CREDENTIAL_FILE, Spec};

/// The longest argument or variable that Linux accepts, without its NUL.
pub const MAX_ARGUMENT: usize = (128 << 10) - 1;

/// What a sandbox gets beside its spec, because only the supervisor has it.
pub struct Supplied {
    pub credential: Injection,
    pub variables: Vec<(&'static str, String)>,
    /// What is to be read at `AUTHORITIES_FILE`.
    pub authorities: Option<Vec<u8>>,
    /// For the hosts file of a screened network.
    pub names: String,
    /// The program's only open files, each with its number.
    pub descriptors: Vec<(RawFd, OwnedFd)>,
}

/// The supervisor's description of the program, which is the same for every back end.
pub struct Program {
    pub invocation: Invocation,
    /// What is to be read at `CREDENTIAL_FILE`.
    pub credential_file: Option<WipedBytes>,
    pub own_files: Vec<OwnFile>,
    pub streams: Vec<Stream<OwnedFd>>,
}

/// All that the monitor needs to start the program, except its streams.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub path: WirePath,
    /// Each argument, and each `NAME=value`, ends with its only NUL.
    pub argv: Vec<WipedBytes>,
    pub env: Vec<WipedBytes>,
    pub cwd: WirePath,
    pub max_processes: u32,
    pub max_open_files: u32,
    /// Whether stdin becomes the controlling terminal.
    pub has_terminal: bool,
}

/// One of the program's open files. In a message, `Fd` is a [`Slot`].
#[derive(Serialize, Deserialize)]
pub struct Stream<Fd> {
    /// The number that it has in the program.
    pub number: RawFd,
    pub fd: Fd,
    /// Whether the program may open the file again by a name such as `/dev/stderr`.
    pub may_reopen: bool,
}

/// Bytes that may hold a credential, and so are overwritten when they are dropped.
#[derive(Clone, Serialize, Deserialize)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct WipedBytes(pub Vec<u8>);

impl Drop for WipedBytes {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl WipedBytes {
    pub fn as_c_str(&self) -> io::Result<&CStr> {
        CStr::from_bytes_with_nul(&self.0).map_err(io::Error::other)
    }
}

impl Program {
    pub fn new(spec: &Spec, supplied: Supplied) -> Result<Self> {
        let Supplied { credential, variables, authorities, names, descriptors } = supplied;
        let mut argv = Vec::new();
        for argument in spec.argv() {
            argv.push(c_string(&[argument.as_bytes()])?);
        }

        let mut injected: Vec<_> = credential.variables(CREDENTIAL_FILE).collect();
        injected.extend(variables.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())));
        let mut env = Vec::new();
        for (name, value) in spec.env() {
            if injected.iter().all(|(injected_name, _)| *injected_name != name.as_bytes()) {
                env.push(c_string(&[name.as_bytes(), b"=", value.as_bytes()])?);
            }
        }
        for (name, value) in injected {
            env.push(c_string(&[name, b"=", value])?);
        }

        // Only a persistent sandbox writes straight to its caller's files or terminal. The output
        // of any other goes to the redactor's pipes.
        let mut has_terminal = false;
        let mut streams = Vec::new();
        for (number, fd) in descriptors {
            if spec.is_persistent() && number == 0 && rustix::termios::isatty(&fd) {
                has_terminal = true;
            }
            streams.push(Stream { number, fd, may_reopen: spec.is_persistent() && number > 0 });
        }

        let invocation = Invocation {
            path: WirePath::new(spec.program()),
            argv,
            env,
            cwd: WirePath::new(spec.cwd()),
            max_processes: spec.max_processes(),
            max_open_files: spec.max_open_files(),
            has_terminal,
        };
        let credential_file = credential.file().map(|content| WipedBytes(content.to_vec()));
        Ok(Self {
            invocation,
            credential_file,
            own_files: own_files::list(spec, authorities, &names),
            streams,
        })
    }

    /// Attaches the streams to a message.
    pub fn attach_streams<'a>(&'a self, attachments: &mut Attachments<'a>) -> Vec<Stream<Slot>> {
        let mut attached = Vec::new();
        for stream in &self.streams {
            let fd = attachments.add(&stream.fd);
            attached.push(Stream { number: stream.number, fd, may_reopen: stream.may_reopen });
        }
        attached
    }
}

/// Joins `parts` into one argument or variable for `execve`.
fn c_string(parts: &[&[u8]]) -> Result<WipedBytes> {
    if parts.iter().any(|part| part.contains(&0)) {
        return Err(Failure::error(
            "an argument or a variable holds a NUL byte, which no program can take",
        ));
    }
    let length: usize = parts.iter().map(|part| part.len()).sum();
    if length > MAX_ARGUMENT {
        return Err(Failure::refused(
            "an argument or a variable is over 128 KiB, which Linux does not allow. Pass it in a file",
        ));
    }
    // Growing the buffer would leave a copy that is never wiped.
    let mut bytes = Vec::with_capacity(length + 1);
    for part in parts {
        bytes.extend_from_slice(part);
    }
    bytes.push(0);
    Ok(WipedBytes(bytes))
}

//! What a sandbox's program starts with, in the form that the kernel takes.

use std::ffi::c_char;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;

use zeroize::Zeroizing;

use super::{CREDENTIAL_FILE, Plan};
use crate::credential::Injection;
use crate::failure::{Failure, Result};

/// Linux takes no longer argument.
const MAX_ARGUMENT: usize = (128 << 10) - 1;

pub struct Program {
    pub argv: CStrings,
    pub env: CStrings,
    pub credential_file: Option<Zeroizing<Vec<u8>>>,
    /// By the number that each will have.
    pub streams: Vec<(RawFd, OwnedFd)>,
}

impl Program {
    pub fn of(plan: &Plan, credential: &Injection, streams: Vec<(RawFd, OwnedFd)>) -> Result<Self> {
        let argv = CStrings::new(plan.argv.iter().map(|argument| [argument.as_bytes(), b"", b""]))?;
        let env = plan.env.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
        let injected = || credential.variables(CREDENTIAL_FILE);
        let env = env.filter(|(name, _)| injected().all(|(taken, _)| taken != *name));
        let env = CStrings::new(env.chain(injected()).map(|(name, value)| [name, b"=", value]))?;
        let credential_file = credential.file().map(|content| content.to_vec().into());
        Ok(Self { argv, env, credential_file, streams })
    }

    /// The files and terminals that it may open again, as `/dev/stderr`.
    pub fn own_streams(&self, plan: &Plan) -> impl Iterator<Item = &OwnedFd> {
        let lasts = plan.lasts;
        self.streams
            .iter()
            .filter(move |(number, _)| lasts && *number > 0)
            .map(|(_, stream)| stream)
    }

    pub fn has_terminal(&self, plan: &Plan) -> bool {
        plan.lasts
            && self.streams.iter().any(|(number, fd)| *number == 0 && rustix::termios::isatty(fd))
    }
}

/// Strings for `execve`, wiped when dropped because one of them may be a credential.
pub struct CStrings(pub Vec<Zeroizing<Vec<u8>>>);

impl CStrings {
    pub fn new<'a>(strings: impl Iterator<Item = [&'a [u8]; 3]>) -> Result<Self> {
        let join = |[a, b, c]: [&[u8]; 3]| match [a, b, c].iter().any(|part| part.contains(&0)) {
            true => Err(Failure::error(
                "an argument or a variable holds a NUL byte, which no program can take",
            )),
            false if a.len() + b.len() + c.len() > MAX_ARGUMENT => Err(Failure::refused(
                "an argument or a variable is over 128 KiB, which Linux does not allow. Pass it in a file",
            )),
            false => Ok(Zeroizing::new([a, b, c, b"\0"].concat())),
        };
        strings.map(join).collect::<Result<_>>().map(Self)
    }

    pub fn pointers(&self) -> Vec<*const c_char> {
        self.0.iter().map(|string| string.as_ptr().cast()).chain([std::ptr::null()]).collect()
    }
}

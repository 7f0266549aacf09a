//! What the proxy does about a system call that it does not fail outright.

use rustix::io::Result;

use crate::sandbox::tracee::{Answer, Tracee};

pub type BlockingWork = Box<dyn FnOnce(&Tracee) -> Result<Answer> + Send>;

pub enum Reply {
    Now(Answer),
    /// The work may wait for another process of the sandbox, so it needs a thread of its own.
    Later(BlockingWork),
    /// The supervisor answers.
    Relay,
    /// The call fails with EACCES, and the process's stderr gets this cause and fix.
    Refuse(&'static str),
}

impl Reply {
    /// The proxy has carried the call out, and it returns 0.
    pub const DONE: Self = Self::Now(Answer::Value(0));
    /// The kernel carries the call out. It reads the arguments in memory again, so use this only
    /// where a process gains nothing by changing those.
    pub const CONTINUE: Self = Self::Now(Answer::Continue);

    pub fn later(work: impl FnOnce(&Tracee) -> Result<Answer> + Send + 'static) -> Self {
        Self::Later(Box::new(work))
    }
}

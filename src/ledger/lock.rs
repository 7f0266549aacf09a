//! Keeps identical writes from running at once. The kernel drops a lock when its holder dies, so a record
//! that is `unknown` with no lock on it is not one that is still running.

use std::fs::File;
use std::io;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

/// One byte of one empty file, chosen by the call's hash.
pub struct FileLock {
    _file: File,
}

impl FileLock {
    /// `None` if another holds it and `wait` is false.
    pub fn take(file: &Path, l_start: i64, wait: bool) -> io::Result<Option<Self>> {
        let file = File::options().create(true).append(true).open(file)?;
        let range = libc::flock {
            l_type: libc::F_WRLCK as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start,
            l_len: 1,
            l_pid: 0,
        };
        loop {
            let command =
                if wait { FcntlArg::F_OFD_SETLKW(&range) } else { FcntlArg::F_OFD_SETLK(&range) };
            return match fcntl(&file, command) {
                Ok(_) => Ok(Some(Self { _file: file })),
                Err(Errno::EINTR) => continue,
                Err(Errno::EAGAIN) => Ok(None),
                Err(errno) => Err(errno.into()),
            };
        }
    }
}

//! Starts a program that is only in a copy, such as a hook that the agent has installed.
//!
//! The kernel follows the path of an `execve` on the host, where it would find another file or none.
//! So the call fails with ENOEXEC, upon which git and every shell read the file as a shell script.
//! That process then gets one line in its place, which starts the right program.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use super::resolved_path::{FileId, ResolvedPath};
use crate::sandbox::descriptors;

/// The kernel reads no more of a script's first line.
const MAX_SHEBANG: u64 = 256;

/// By the id of the process that is to get each.
#[derive(Default)]
pub struct Trampolines(Mutex<HashMap<u32, Trampoline>>);

struct Trampoline {
    program: FileId,
    script: Vec<u8>,
    has_been_read: bool,
}

impl Trampolines {
    /// `Ok` if the kernel may go ahead, because the host's file at `spelled` is a script for the
    /// same interpreter. That will read the copy.
    pub fn start(&self, pid: u32, program: &ResolvedPath, spelled: &Path) -> Result<()> {
        let stat = program.stat.ok_or(Errno::NOENT)?;
        if program.file_type() != Some(rustix::fs::FileType::RegularFile)
            || stat.st_mode & 0o111 == 0
        {
            return Err(Errno::ACCESS);
        }
        let line = first_line(program.open(OFlags::NONBLOCK, Mode::empty())?);
        let quoted = |word: &[u8]| shlex::bytes::try_quote(word).unwrap_or_default().into_owned();
        let command = if let Some(shebang) = line.strip_prefix(b"#!") {
            let real = rustix::fs::access(spelled, rustix::fs::Access::EXEC_OK).and_then(|()| {
                rustix::fs::open(spelled, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())
            });
            if real.is_ok_and(|real| first_line(real) == line) {
                return Ok(());
            }
            let words = shebang.trim_ascii().splitn(2, u8::is_ascii_whitespace);
            let mut words: Vec<_> = words.map(|word| quoted(word.trim_ascii())).collect();
            words.push(b"\"$0\"".into());
            words.join(&b' ')
        } else if line.starts_with(b"\x7fELF") {
            quoted(program.on_host.as_os_str().as_bytes())
        } else {
            return Err(Errno::NOEXEC);
        };
        let script = [b"exec ", &command[..], b" \"$@\"\n"].concat();
        self.all()
            .insert(pid, Trampoline { program: FileId::of(&stat), script, has_been_read: false });
        Err(Errno::NOEXEC)
    }

    /// What the process gets if it opens `file`, unless that is the file itself.
    pub fn open(&self, pid: u32, file: &ResolvedPath) -> Option<OwnedFd> {
        let mut all = self.all();
        let trampoline = all
            .get_mut(&pid)
            .filter(|one| file.stat.is_some_and(|stat| FileId::of(&stat) == one.program))?;
        trampoline.has_been_read = true;
        descriptors::in_memory(&trampoline.script).ok().map(OwnedFd::from)
    }

    /// The process starts a program. If it has read its trampoline, that is the interpreter.
    pub fn note_exec(&self, pid: u32) {
        self.all().retain(|&owner, trampoline| owner != pid || !trampoline.has_been_read);
    }

    fn all(&self) -> MutexGuard<'_, HashMap<u32, Trampoline>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn first_line(file: OwnedFd) -> Vec<u8> {
    let mut start = Vec::new();
    let _ = File::from(file).take(MAX_SHEBANG).read_to_end(&mut start);
    start.truncate(memchr::memchr(b'\n', &start).unwrap_or(start.len()));
    start
}

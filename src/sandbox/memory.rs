//! Reads and writes the memory of a sandbox's process.
//!
//! Docker 20.10 forbids `process_vm_readv` and `process_vm_writev`. There, `/proc/PID/mem` is used.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::OwnedFd;
use std::sync::{OnceLock, mpsc};

use nix::errno::Errno::EPERM;
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, Result, pread, pwrite};

use super::descriptors;

/// A file that is open for reading, and where to send it once it is open for writing.
type Reopening = (OwnedFd, mpsc::Sender<Result<OwnedFd>>);

static REOPENER: OnceLock<mpsc::Sender<Reopening>> = OnceLock::new();

/// Reads as much of `buffer` as is mapped, and returns that length.
pub fn read(pid: Pid, address: u64, buffer: &mut [u8]) -> Result<usize> {
    let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
    match process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &remote) {
        Err(EPERM) => open(pid).and_then(|file| pread(file, buffer, address)).ok(),
        done => done.ok(),
    }
    .ok_or(Errno::FAULT)
}

pub fn write(pid: Pid, address: u64, bytes: &[u8]) -> Result<usize> {
    let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
    match process_vm_writev(pid, &[IoSlice::new(bytes)], &remote) {
        Err(EPERM) => open_for_writing(pid).and_then(|file| pwrite(file, bytes, address)).ok(),
        done => done.ok(),
    }
    .ok_or(Errno::FAULT)
}

/// A thread under a sandbox's Landlock rules can open nothing in `/proc` for writing. So where
/// that will be needed, this starts a thread that does it. Call it before the rules are enforced.
pub fn prepare_for_landlock() -> io::Result<()> {
    if process_vm_writev(Pid::this(), &[], &[]) != Err(EPERM) {
        return Ok(());
    }
    let (sender, requests) = mpsc::channel::<Reopening>();
    std::thread::Builder::new().spawn(move || {
        for (file, answer) in requests {
            let _ = answer.send(descriptors::reopen(&file, OFlags::WRONLY));
        }
    })?;
    REOPENER.get_or_init(|| sender);
    Ok(())
}

fn open(pid: Pid) -> Result<OwnedFd> {
    fs::open(format!("/proc/{pid}/mem"), OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
}

/// The calling thread opens the file first, so that Landlock refuses a process outside the sandbox.
fn open_for_writing(pid: Pid) -> Result<OwnedFd> {
    let file = open(pid)?;
    let Some(reopener) = REOPENER.get() else { return descriptors::reopen(&file, OFlags::WRONLY) };
    let (sender, answer) = mpsc::channel();
    reopener.send((file, sender)).map_err(|_| Errno::IO)?;
    answer.recv().map_err(|_| Errno::IO)?
}

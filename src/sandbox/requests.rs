//! What the supervisor asks of a running sandbox's monitor: to take new guards, to hand over a file
//! that a process is renaming onto a copy, or to connect to a server there. It waits for each answer.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Duration;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::message::{self, Attachments, Slot};
use super::wire_guards::WireGuards;
use super::wire_path::{WirePath, below_root};
use crate::failure::{Cannot, Result};
use crate::policy::{CoverUpdate, WatchedNames};

const CONNECTING_TIME: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
enum Request {
    Guard(WireGuards),
    Open(WirePath),
    Remove(WirePath),
    Connect(u16),
}

#[derive(Serialize, Deserialize)]
enum Outcome {
    Done(Option<Slot>),
    Failed { errno: i32 },
}

/// The supervisor's side.
pub struct Monitor {
    pub(super) socket: Mutex<OwnedFd>,
    /// The folder that holds the sandbox's own files.
    pub(super) own_files: OwnedFd,
    /// For a back end that receives its notifications in the supervisor.
    pub(super) watched: Arc<RwLock<Option<WatchedNames>>>,
}

impl Monitor {
    /// Applies the guards that are not in place, and rewrites the sandbox's own files.
    pub fn update(&self, update: &CoverUpdate) -> Result<()> {
        *self.watched.write().unwrap_or_else(PoisonError::into_inner) =
            update.guards.watched.clone();
        self.ask(&Request::Guard(WireGuards::new(&update.guards)))
            .cannot("hide a new secret file from the running sandbox")?;
        for (path, content) in &update.files {
            self.rewrite(path, content).cannot(format_args!("write {}", path.display()))?;
        }
        Ok(())
    }

    /// Opens a regular file that the sandbox itself could read and remove.
    pub fn open_movable(&self, path: &Path) -> io::Result<File> {
        Ok(self.ask(&Request::Open(WirePath::new(path)))?.ok_or(Errno::BADF)?.into())
    }

    /// Removes a file, if the sandbox itself could.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        self.ask(&Request::Remove(WirePath::new(path))).map(drop)
    }

    /// Connects to the sandbox's own server on `port`.
    pub fn connect(&self, port: u16) -> io::Result<TcpStream> {
        Ok(self.ask(&Request::Connect(port))?.ok_or(Errno::BADF)?.into())
    }

    fn ask(&self, request: &Request) -> io::Result<Option<OwnedFd>> {
        let socket = self.socket.lock().unwrap_or_else(PoisonError::into_inner);
        message::send_large(&*socket, request, Attachments::default())?;
        match message::receive(&*socket)? {
            Some((Outcome::Done(slot), mut received)) => {
                slot.map(|slot| received.take(slot)).transpose()
            }
            Some((Outcome::Failed { errno }, _)) => Err(io::Error::from_raw_os_error(errno)),
            None => Err(Errno::PIPE.into()),
        }
    }

    fn rewrite(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let file = fs::openat2(
            &self.own_files,
            below_root(path),
            OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::CLOEXEC,
            Mode::from(0o600),
            ResolveFlags::NO_SYMLINKS,
        )?;
        File::from(file).write_all(content)
    }
}

/// The monitor's side, which each back end implements.
pub trait Requests {
    fn guard(&self, guards: &WireGuards) -> rustix::io::Result<()>;

    /// The folder and the last name of `path`, if the sandbox may remove that name.
    fn changeable_entry(&self, path: &Path) -> rustix::io::Result<(OwnedFd, OsString)>;

    /// Where a server of the sandbox's would listen on `port`.
    fn servers(&self, port: u16) -> Vec<SocketAddr>;
}

/// Receives one request, carries it out and answers. After an error the socket is of no more use.
pub fn serve_one(socket: &OwnedFd, sandbox: &impl Requests) -> io::Result<()> {
    let (request, _) = message::receive_large(socket)?.ok_or(Errno::PIPE)?;
    let done = match request {
        Request::Guard(guards) => sandbox.guard(&guards).map(|()| None),
        Request::Open(path) => sandbox.changeable_entry(&path).and_then(open_regular).map(Some),
        Request::Remove(path) => sandbox
            .changeable_entry(&path)
            .and_then(|(folder, name)| fs::unlinkat(folder, name, AtFlags::empty()))
            .map(|()| None),
        Request::Connect(port) => connect_to_any(&sandbox.servers(port)).map(Some),
    };
    let mut attachments = Attachments::default();
    let outcome = match &done {
        Ok(file) => Outcome::Done(file.as_ref().map(|file| attachments.add(file))),
        Err(errno) => Outcome::Failed { errno: errno.raw_os_error() },
    };
    message::send_with(socket, &outcome, attachments)
}

/// A server that is too busy to accept must not hold up the monitor.
fn connect_to_any(addresses: &[SocketAddr]) -> rustix::io::Result<OwnedFd> {
    let mut streams =
        addresses.iter().flat_map(|address| TcpStream::connect_timeout(address, CONNECTING_TIME));
    streams.next().map(OwnedFd::from).ok_or(Errno::CONNREFUSED)
}

fn open_regular((folder, name): (OwnedFd, OsString)) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = fs::openat(folder, name, flags, Mode::empty())?;
    match FileType::from_raw_mode(fs::fstat(&file)?.st_mode) {
        FileType::RegularFile => Ok(file),
        _ => Err(Errno::INVAL),
    }
}

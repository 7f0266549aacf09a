//! Brings a persistent sandbox up to date with the secret files that have appeared since its start.
//!
//! The supervisor sends the whole list of protections, and waits until the monitor has applied it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::message::{self, Attachments};
use super::wire_path::{WirePath, below_root};
use crate::failure::{Cannot, Result};
use crate::policy::{CoverUpdate, Protection};

#[derive(Serialize, Deserialize)]
struct Update {
    protections: Vec<(WirePath, Protection)>,
}

#[derive(Serialize, Deserialize)]
enum Outcome {
    Applied,
    Failed { errno: i32 },
}

/// The supervisor's side.
pub struct CoverUpdater {
    pub socket: OwnedFd,
    /// The folder that holds the sandbox's own files.
    pub own_files: OwnedFd,
}

impl CoverUpdater {
    pub fn update(&self, update: &CoverUpdate) -> Result<()> {
        self.send_protections(&update.protections)
            .cannot("hide a new secret file from the running sandbox")?;
        for (path, content) in &update.files {
            self.rewrite(path, content).cannot(format_args!("write {}", path.display()))?;
        }
        Ok(())
    }

    fn send_protections(&self, protections: &[(PathBuf, Protection)]) -> io::Result<()> {
        let protections = protections
            .iter()
            .map(|(path, protection)| (WirePath::new(path), *protection))
            .collect();
        message::send_large(&self.socket, &Update { protections }, Attachments::default())?;
        match message::receive(&self.socket)? {
            Some((Outcome::Applied, _)) => Ok(()),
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

/// The monitor's side: receives one update, applies it and answers. After an error the socket is
/// of no more use.
pub fn serve_one(
    socket: &OwnedFd,
    apply: impl Fn(&[(&Path, Protection)]) -> rustix::io::Result<()>,
) -> io::Result<()> {
    let Some((Update { protections }, _)) = message::receive_large(socket)? else {
        return Err(Errno::PIPE.into());
    };
    let protections: Vec<_> =
        protections.iter().map(|(path, protection)| (&**path, *protection)).collect();
    let outcome = match apply(&protections) {
        Ok(()) => Outcome::Applied,
        Err(errno) => Outcome::Failed { errno: errno.raw_os_error() },
    };
    message::send(socket, &outcome)
}

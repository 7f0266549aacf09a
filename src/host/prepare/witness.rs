//! Gathers the evidence that the agent alone has written a dotenv file.
//!
//! The sandbox announces each write before it happens, and inotify reports each one that did happen.
//! A write that was not announced is someone else's.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{self, Mode, OFlags};

use crate::host::disk::Inode;
use crate::host::scan::dotenv::MAX_BYTES;
use crate::host::{disk, evidence};
use crate::policy::Workspace;
use crate::sandbox::descriptors::path_of;

/// Each takes a descriptor. When there are this many, their files are recorded early.
const MAX_FOLDERS: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Create,
    Open,
    /// Of that file.
    Rename(Inode),
}

#[derive(Default)]
pub struct Witness {
    inotify: Option<OwnedFd>,
    /// By the number of each watch. Both follow a folder that is moved.
    folders: HashMap<i32, Folder>,
}

struct Folder {
    fd: OwnedFd,
    /// `None` for a file that someone else has had a hand in.
    files: HashMap<OsString, Option<Announced>>,
}

/// The writes that have not been reported yet.
#[derive(Clone, Copy, Default)]
struct Announced {
    opens: u32,
    has_rename: bool,
    /// The file that was last to be renamed to this name. If another is there, the rename failed.
    renamed: Option<Inode>,
}

impl Witness {
    /// The sandbox is about to write to `file`. `is_known` says whether the agent knows what is
    /// there now.
    pub fn announce(
        &mut self,
        workspace: &Workspace,
        file: &Path,
        write: Write,
        is_known: impl Fn() -> bool,
    ) -> io::Result<()> {
        if let Some(announced) = self.entry(workspace, file, is_known)? {
            match write {
                Write::Open => announced.opens += 1,
                Write::Create => {
                    *announced = Announced { opens: announced.opens + 1, ..Announced::default() }
                }
                Write::Rename(file) => {
                    (announced.has_rename, announced.renamed) = (true, Some(file))
                }
            }
        }
        Ok(())
    }

    pub fn is_agents(
        &mut self,
        workspace: &Workspace,
        file: &Path,
        is_known: impl Fn() -> bool,
    ) -> bool {
        matches!(self.entry(workspace, file, is_known), Ok(Some(_)))
    }

    /// Records each file that only the agent has written to, as it is now, and returns
    /// the name and the contents of each.
    pub fn settle(&mut self, workspace: &Workspace) -> Vec<(OsString, Vec<u8>)> {
        let mut read = Vec::new();
        for (watch, folder) in &self.folders {
            for name in folder.files.keys() {
                let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                if let Ok(file) = fs::openat(&folder.fd, name, flags, Mode::empty()).map(File::from)
                    && let Ok(contents) = disk::read_all(&file, MAX_BYTES)
                    && let Ok(record) = evidence::record(workspace, &file)
                    && let Ok(found) = file.metadata()
                {
                    read.push((*watch, name.clone(), record, disk::inode_of(&found), contents));
                }
            }
        }
        // Only now, so that a write just before the reading counts.
        self.take_reports();
        let mut written = Vec::new();
        for (watch, name, record, inode, contents) in read {
            let announced = self.folders.get(&watch).and_then(|folder| *folder.files.get(&name)?);
            if announced
                .is_some_and(|announced| announced.renamed.is_none_or(|renamed| renamed == inode))
            {
                let _ = save(&record, &evidence::digest(&contents));
                written.push((name, contents));
            }
        }
        *self = Self::default();
        written
    }

    fn entry(
        &mut self,
        workspace: &Workspace,
        file: &Path,
        is_known: impl Fn() -> bool,
    ) -> io::Result<&mut Option<Announced>> {
        let (folder, name) =
            file.parent().zip(file.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
        if self.folders.len() == MAX_FOLDERS {
            self.settle(workspace);
        }
        let inotify = match &mut self.inotify {
            Some(inotify) => inotify,
            none => none.insert(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?),
        };
        let fd = disk::open_folder(folder)?;
        let events = WatchFlags::CREATE
            | WatchFlags::MODIFY
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::MOVED_TO;
        let watch = inotify::add_watch(inotify, path_of(&fd), events)?;
        self.take_reports();
        let folder = self.folders.entry(watch).or_insert(Folder { fd, files: HashMap::new() });
        Ok(folder
            .files
            .entry(name.to_owned())
            .or_insert_with(|| is_known().then(Announced::default)))
    }

    fn take_reports(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reports = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(report) = reports.next() {
            if report.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                self.folders.clear();
            }
            if let Some(folder) = self.folders.get_mut(&report.wd())
                && let Some(name) = report.file_name()
                && let Some(file) = folder.files.get_mut(OsStr::from_bytes(name.to_bytes()))
            {
                *file = file.and_then(|announced| announced.after(report.events()));
            }
        }
    }
}

impl Announced {
    /// `None` if nothing that was announced accounts for the event.
    fn after(self, event: ReadFlags) -> Option<Self> {
        if event.contains(ReadFlags::MOVED_TO) {
            self.has_rename.then_some(Self { has_rename: false, ..self })
        } else if event.contains(ReadFlags::CLOSE_WRITE) {
            Some(Self { opens: self.opens.checked_sub(1)?, ..self })
        } else {
            (self.opens > 0).then_some(self)
        }
    }
}

/// Records that the agent has made the repository in `git_folder`.
pub fn record_repository(workspace: &Workspace, git_folder: &Path) -> io::Result<()> {
    save(&evidence::record(workspace, disk::open_folder(git_folder)?)?, b"")
}

/// Records that the agent can read `contents` elsewhere, if they are still those of `file`.
pub fn record_known(workspace: &Workspace, file: impl AsFd, contents: &[u8]) -> io::Result<()> {
    save(&evidence::record(workspace, file)?, &evidence::digest(contents))
}

fn save(record: &Path, digest: &[u8]) -> io::Result<()> {
    std::fs::create_dir_all(record.parent().unwrap_or(record))?;
    std::fs::write(record, digest)
}

//! The files that may start in a sandbox.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, OFlags, RawDir};

#[derive(Debug, Default)]
pub struct Executable {
    /// Files of the host.
    pub files: Vec<PathBuf>,
    /// Folders of the sandbox, with all that is in them.
    pub folders: Vec<PathBuf>,
    /// Folders of the host, in which the files called one of `names` count. They stay unlisted
    /// until the sandbox is being built, when the supervisor has nothing else to do.
    pub shelves: Vec<PathBuf>,
    pub names: Names,
}

#[derive(Debug, Default)]
pub struct Names {
    whole: HashSet<Vec<u8>>,
    starts: Vec<Vec<u8>>,
}

impl Names {
    /// A name that ends in `*` stands for every name that starts so.
    pub fn add(&mut self, name: &str) {
        match name.strip_suffix('*') {
            Some(start) => self.starts.push(start.into()),
            None => drop(self.whole.insert(name.into())),
        }
    }

    pub fn contains(&self, name: &OsStr) -> bool {
        let name = name.as_bytes();
        self.starts.iter().any(|start| {
            start.first().is_none_or(|first| name.first() == Some(first)) && name.starts_with(start)
        }) || self.whole.contains(name)
    }

    /// Visits, with `folder` open, each of the names that may be in it.
    pub fn each_in(&self, folder: &Path, mut visit: impl FnMut(BorrowedFd, &OsStr)) {
        let Ok(folder) = fs::open(folder, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
        else {
            return;
        };
        // Listing costs by the folder's size, and looking up by the number of names.
        let size = fs::fstat(&folder).map_or(0, |folder| folder.st_size as usize);
        if self.starts.is_empty() && self.whole.len() * 64 < size {
            return self
                .whole
                .iter()
                .map(|name| OsStr::from_bytes(name))
                .for_each(|name| visit(folder.as_fd(), name));
        }
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut entries = RawDir::new(&folder, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if entry.file_type() != FileType::Directory && self.contains(name) {
                visit(folder.as_fd(), name);
            }
        }
    }
}

impl Executable {
    /// Visits each single file, as a name in an open folder.
    pub fn each_file(&self, mut visit: impl FnMut(BorrowedFd, &OsStr)) {
        self.files.iter().for_each(|file| visit(fs::CWD, file.as_os_str()));
        self.shelves.iter().for_each(|shelf| self.names.each_in(shelf, &mut visit));
    }
}

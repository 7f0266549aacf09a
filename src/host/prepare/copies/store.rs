//! One substitute's folder in the state folder, locked against other calls.
//!
//! Files are written in place, because a sandbox's protection goes by the inode.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{FallocateFlags, FlockOperation, OFlags, fallocate, flock};
use rustix::io::Errno;
use zeroize::Zeroizing;

use crate::host::git::settings::MAX_BYTES;
use crate::host::substitute::Substitute;
use crate::host::{disk, evidence};
use crate::policy::Workspace;

pub struct Store<'a> {
    pub substitute: &'a Substitute,
    pub workspace: &'a Workspace,
    lock: File,
}

impl<'a> Store<'a> {
    pub fn lock(substitute: &'a Substitute, workspace: &'a Workspace) -> io::Result<Self> {
        fs::create_dir_all(&substitute.store)?;
        let lock = File::open(&substitute.store)?;
        flock(&lock, FlockOperation::LockExclusive)?;
        Ok(Self { substitute, workspace, lock })
    }

    /// The real file's name in a message.
    pub fn name(&self) -> String {
        self.workspace.name_of(&self.substitute.path)
    }

    pub fn read_real(&self) -> io::Result<Zeroizing<Vec<u8>>> {
        disk::read_exactly(&self.substitute.path, MAX_BYTES).map(Zeroizing::new)
    }

    pub fn write_real(&self, text: &[u8]) -> io::Result<()> {
        overwrite(&self.substitute.path, OFlags::WRONLY, text)
    }

    pub fn read_copy(&self) -> io::Result<Vec<u8>> {
        let copy = self.substitute.copy();
        match disk::read_exactly(&copy, MAX_BYTES) {
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                self.take_real_mode()?;
                disk::read_exactly(&copy, MAX_BYTES)
            }
            read => read,
        }
    }

    pub fn write_copy(&self, text: &[u8]) -> io::Result<()> {
        let copy = self.substitute.copy();
        if overwrite(&copy, OFlags::WRONLY, text).is_ok() {
            return Ok(());
        }
        // It is missing, or the agent has closed it.
        let _ = File::create_new(&copy);
        self.take_real_mode()?;
        overwrite(&copy, OFlags::WRONLY, text)
    }

    /// One of wardsh's own files about the copy. They count only while that is there.
    pub fn read_record(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.substitute.store.join(name)).ok().filter(|_| self.substitute.copy().exists())
    }

    pub fn write_record(&self, name: &str, text: &[u8]) -> io::Result<()> {
        overwrite(&self.substitute.store.join(name), OFlags::WRONLY | OFlags::CREATE, text)
    }

    /// Whether the copy differs from what it was when this was last asked.
    pub fn is_news(&self, copy: &[u8]) -> io::Result<bool> {
        let digest = evidence::digest(copy);
        if self.read_record("seen").as_ref() == Some(&digest) {
            return Ok(false);
        }
        self.write_record("seen", &digest)?;
        Ok(true)
    }

    /// Once a person has set a repository up, it is no longer the agent's to delete.
    pub fn note_persons_change(&self) {
        if let Some(git_folder) = &self.substitute.agents_repository
            && let Ok(folder) = disk::open_folder(git_folder)
            && let Ok(record) = evidence::record(self.workspace, folder)
        {
            let _ = fs::remove_file(record);
        }
    }

    pub fn copy_mode(&self) -> io::Result<u32> {
        Ok(self.substitute.copy().metadata()?.permissions().mode() & 0o777)
    }

    /// The agent may take rights to a secret from other users, but give them none.
    pub fn narrow_real_mode(&self, mode: u32) -> io::Result<()> {
        let real = disk::open_exactly(&self.substitute.path, OFlags::RDONLY)?;
        let narrowed = real.metadata()?.permissions().mode() & (mode | 0o700);
        // It may be another user's.
        let _ = real.set_permissions(Permissions::from_mode(narrowed));
        Ok(())
    }

    fn take_real_mode(&self) -> io::Result<()> {
        let real = self.substitute.path.symlink_metadata();
        let mode = real.map_or(0o644, |found| found.permissions().mode() & 0o777);
        fs::set_permissions(self.substitute.copy(), Permissions::from_mode(mode | 0o600))
    }
}

impl Drop for Store<'_> {
    /// A fork may share the descriptor, so closing it might not end the lock.
    fn drop(&mut self) {
        let _ = flock(&self.lock, FlockOperation::Unlock);
    }
}

pub fn overwrite(path: &Path, flags: OFlags, text: &[u8]) -> io::Result<()> {
    let file = disk::open_exactly(path, flags)?;
    // A full disk must not leave half of each version.
    let reserved = fallocate(&file, FallocateFlags::KEEP_SIZE, 0, text.len() as u64);
    if let Err(cause @ (Errno::NOSPC | Errno::DQUOT)) = reserved {
        return Err(cause.into());
    }
    file.write_all_at(text, 0)?;
    file.set_len(text.len() as u64)
}

//! Makes the copies that the policy has put in the place of a write's files. The key, the preview
//! and the program all get the same bytes from them.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::dirs::private_folder;
use crate::failure::{Cannot, Failure, Result};
use crate::host::open_folder;
use crate::ledger::{NamedFile, open_regular};
use crate::policy::Frozen;
use crate::sandbox::descriptors::path_of;

const MAX_BYTES: u64 = 4 << 30;
const MAX_ENTRIES: usize = 10_000;

/// Dropping it deletes the copies.
pub struct FrozenCopies {
    folder: PathBuf,
    /// Each file that was copied, those in folders too.
    pub files: Vec<NamedFile>,
    /// Each symlink in those folders, and its target.
    pub symlinks: Vec<(PathBuf, PathBuf)>,
    bytes: u64,
    entries: usize,
}

impl FrozenCopies {
    /// The caller holds the lock for the folder.
    pub fn make(frozen: &Frozen) -> Result<Self> {
        let folder = frozen.folder.clone();
        // A call that was killed has left its copies.
        let _ = fs::remove_dir_all(&folder);
        private_folder(&folder)?;
        let mut copies =
            Self { folder, files: Vec::new(), symlinks: Vec::new(), bytes: 0, entries: 0 };
        let mut ahead = frozen.copies.clone();
        while let Some((path, copy)) = ahead.pop() {
            if path.ends_with(".git") || frozen.left_out.contains(&path) {
                continue;
            }
            ahead.extend(copies.add(&path, &copy).cannot(format_args!("copy {}", path.display()))?);
            if copies.bytes > MAX_BYTES || copies.entries + ahead.len() > MAX_ENTRIES {
                return Err(Failure::refused(
                    "a person must approve this write, and it names over 10,000 files or 4 GiB. \
                     Send less in one write",
                ));
            }
        }
        copies.files.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(copies)
    }

    /// Returns what is in `path`, if it is a folder. The agent can swap a folder for a symlink
    /// meanwhile, but no file is opened through one.
    fn add(&mut self, path: &Path, copy: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        self.entries += 1;
        if let Some(file) = open_regular(path) {
            let mode = file.metadata()?.permissions().mode() & 0o755;
            let mut copied = File::create_new(copy)?;
            self.bytes += io::copy(&mut file.take(MAX_BYTES + 1 - self.bytes), &mut copied)?;
            copied.set_permissions(Permissions::from_mode(mode))?;
            self.files.push(NamedFile { path: path.to_owned(), source: copy.to_owned() });
            return Ok(Vec::new());
        }
        let folder = open_folder(path.parent().unwrap_or(path))?;
        if let Ok(target) =
            rustix::fs::readlinkat(&folder, path.file_name().unwrap_or_default(), Vec::new())
        {
            let target = PathBuf::from(OsString::from_vec(target.into_bytes()));
            // The policy took each outermost path for a file or a folder.
            if copy.parent() == Some(&self.folder) {
                return Err(io::Error::other("it has just become a symlink"));
            }
            symlink(&target, copy)?;
            self.symlinks.push((path.to_owned(), target));
            return Ok(Vec::new());
        }
        let folder = open_folder(path)?;
        fs::create_dir(copy)?;
        let mut inner = Vec::new();
        for entry in fs::read_dir(path_of(&folder))?.take(MAX_ENTRIES) {
            let name = entry?.file_name();
            inner.push((path.join(&name), copy.join(&name)));
        }
        Ok(inner)
    }
}

impl Drop for FrozenCopies {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

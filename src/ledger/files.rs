//! Hashes the files and folders that a write names.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use sha2::{Digest, Sha256};

/// The most of one file that a person is shown.
const MAX_SHOWN: usize = 256 << 10;

#[derive(Clone)]
pub struct NamedFile {
    pub path: PathBuf,
    /// The same path, or that of the copy which the program gets.
    pub source: PathBuf,
}

/// A file as the key covers it.
pub struct Hashed {
    pub name: PathBuf,
    pub size: usize,
    /// The very bytes that were hashed, if they are a short text.
    pub text: Option<String>,
    pub(super) digest: [u8; 32],
}

/// `paths` have no symlink in them. One that is missing or no regular file counts as absent.
/// Those in `private`, a folder whose path differs between machines, go by their name in it.
pub fn hash_files(paths: &[NamedFile], private: Option<&Path>) -> io::Result<Vec<Hashed>> {
    let mut hashed = Vec::new();
    for NamedFile { path, source } in paths {
        let Some(file) = open_regular(source) else { continue };
        let inside = private.and_then(|folder| path.strip_prefix(folder).ok());
        let name = inside.map_or(path.clone(), |inside| Path::new("/").join(inside));
        let named = Sha256::new_with_prefix(name.as_os_str().as_encoded_bytes()).chain_update([0]);
        let mut size = 0;
        let mut start = Vec::new();
        let digest = hash_contents(file, named, |piece| {
            size += piece.len();
            if size <= MAX_SHOWN {
                start.extend(piece);
            }
        })?;
        let text = String::from_utf8(start).ok().filter(|_| size <= MAX_SHOWN);
        hashed.push(Hashed { name, size, text, digest });
    }
    Ok(hashed)
}

/// Covers the names and contents of the files below `folder`, but for git's own and for `hidden`
/// ones, which the program cannot read and whose hash the agent must not be shown.
pub fn hash_folder(folder: &Path, hidden: &[PathBuf]) -> io::Result<[u8; 32]> {
    let mut hash = Sha256::new();
    let mut ahead = vec![folder.to_owned()];
    while let Some(path) = ahead.pop() {
        if path.ends_with(".git") || hidden.binary_search(&path).is_ok() {
            continue;
        }
        hash.update(path.strip_prefix(folder).unwrap_or(&path).as_os_str().as_encoded_bytes());
        hash.update([0]);
        if let Ok(target) = path.read_link() {
            hash.update(Sha256::digest(target.as_os_str().as_encoded_bytes()));
        } else if let Some(file) = open_regular(&path) {
            hash.update(hash_contents(file, Sha256::new(), |_| {})?);
        } else if let Ok(entries) = path.read_dir() {
            let mut entries: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
            entries.sort();
            ahead.extend(entries);
        }
    }
    Ok(hash.finalize().into())
}

/// The agent may have put a link to a secret there, or a named pipe, whose writer would notice
/// being opened.
pub fn open_regular(path: &Path) -> Option<File> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let found =
        File::from(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?);
    if !found.metadata().ok()?.is_file() {
        return None;
    }
    File::open(format!("/proc/self/fd/{}", found.as_raw_fd())).ok()
}

/// Shows `see` each piece that it hashes.
fn hash_contents(
    mut file: File,
    mut hash: Sha256,
    mut see: impl FnMut(&[u8]),
) -> io::Result<[u8; 32]> {
    let mut buffer = [0; 1 << 16];
    while let length @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..length]);
        see(&buffer[..length]);
    }
    Ok(hash.finalize().into())
}

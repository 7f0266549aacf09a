//! What makes two writes the same.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use sha2::{Digest, Sha256};

/// The most of one file that a person is shown.
const MAX_SHOWN: usize = 256 << 10;

/// All that makes a write what it is, but for its stdin. How much of that counts is known only
/// when the program has read it.
#[derive(Default)]
pub struct Subject {
    /// The tool, its variables, the place and the arguments.
    pub identity: Vec<OsString>,
    /// What came through the pipes that the arguments name.
    pub pipes: Vec<Vec<u8>>,
    pub files: Vec<Hashed>,
    /// The checked-out branch, and a hash of each folder that the call names. Another value makes
    /// another write, but does not lift the block of an unknown outcome.
    pub context: Vec<u8>,
}

/// SHA-256 hashes in hex. Each covers all that the one before it does.
#[derive(Clone)]
pub struct Key {
    /// Of the identity and the named pipes.
    pub words: String,
    /// And of stdin.
    pub call: String,
    /// And of the contents of the files that the call names.
    pub any_context: String,
    /// And of the context.
    pub whole: String,
}

/// A file as the key covers it.
pub struct Hashed {
    pub name: PathBuf,
    pub size: usize,
    /// The very bytes that were hashed, if they are a short text.
    pub text: Option<String>,
    digest: [u8; 32],
}

impl Subject {
    pub fn key(&self, stdin: &[u8]) -> Key {
        let call = self.call(stdin);
        let mut with_files = Sha256::new_with_prefix(&call);
        for file in &self.files {
            with_files.update(file.digest);
        }
        let any_context = hex::encode(with_files.finalize());
        let whole = match &self.context[..] {
            [] => any_context.clone(),
            context => {
                hex::encode(Sha256::new_with_prefix(&any_context).chain_update(context).finalize())
            }
        };
        Key { words: self.words(), call, any_context, whole }
    }

    pub fn words(&self) -> String {
        self.call(&[])
    }

    /// Each part goes in after its length, so that `ab c` and `a bc` differ.
    fn call(&self, stdin: &[u8]) -> String {
        let mut parts: Vec<&[u8]> =
            self.identity.iter().map(|part| part.as_encoded_bytes()).collect();
        if !self.pipes.is_empty() || !stdin.is_empty() {
            parts.extend(self.pipes.iter().map(Vec::as_slice));
            parts.push(stdin);
        }
        let mut hash = Sha256::new_with_prefix(b"wardsh write 1");
        hash.update((self.identity.len() as u64).to_le_bytes());
        for part in parts {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        hex::encode(hash.finalize())
    }
}

/// `paths` have no symlink in them. One that is missing or no regular file counts as absent.
/// Those in `private`, a folder whose path differs between machines, go by their name in it.
pub fn hash_files(paths: &[PathBuf], private: Option<&Path>) -> io::Result<Vec<Hashed>> {
    let mut hashed = Vec::new();
    for path in paths {
        let Some(file) = open_regular(path) else { continue };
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
fn open_regular(path: &Path) -> Option<File> {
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

//! What makes two writes the same.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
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
    /// The checked-out branch.
    pub branch: Option<Vec<u8>>,
}

/// SHA-256 hashes in hex. Each covers all that the one before it does.
#[derive(Clone)]
pub struct Key {
    /// Of the identity and the named pipes.
    pub words: String,
    /// And of stdin.
    pub call: String,
    /// And of the contents of the files that the call names.
    pub any_branch: String,
    /// And of the branch.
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
        let any_branch = hex::encode(with_files.finalize());
        let whole = match &self.branch {
            Some(branch) => {
                hex::encode(Sha256::new_with_prefix(&any_branch).chain_update(branch).finalize())
            }
            None => any_branch.clone(),
        };
        Key { words: self.words(), call, any_branch, whole }
    }

    pub fn words(&self) -> String {
        self.call(&[])
    }

    /// Each part goes in after its length, so that `ab c` and `a bc` differ.
    fn call(&self, stdin: &[u8]) -> String {
        let mut parts: Vec<&[u8]> = self.identity.iter().map(|part| part.as_encoded_bytes()).collect();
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
    let mut buffer = vec![0; 1 << 16];
    for path in paths {
        let flags = OFlags::NONBLOCK | OFlags::CLOEXEC;
        let opened = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        let Ok(mut file) = opened.map(File::from) else { continue };
        if !file.metadata()?.is_file() {
            continue;
        }
        let inside = private.and_then(|folder| path.strip_prefix(folder).ok());
        let name = inside.map_or(path.clone(), |inside| Path::new("/").join(inside));
        let mut contents =
            Sha256::new_with_prefix(name.as_os_str().as_encoded_bytes()).chain_update([0]);
        let mut size = 0;
        let mut start = Vec::new();
        while let length @ 1.. = file.read(&mut buffer)? {
            contents.update(&buffer[..length]);
            size += length;
            if size <= MAX_SHOWN {
                start.extend(&buffer[..length]);
            }
        }
        let text = String::from_utf8(start).ok().filter(|_| size <= MAX_SHOWN);
        hashed.push(Hashed { name, size, text, digest: contents.finalize().into() });
    }
    Ok(hashed)
}

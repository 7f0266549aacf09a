//! What makes two writes the same.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use sha2::{Digest, Sha256};

/// The most of one file that a person is shown.
const MAX_SHOWN: usize = 256 << 10;

/// Both hashes are SHA-256 in hex.
pub struct Key {
    /// Of the call and its inputs.
    pub call: String,
    /// Of those and the contents of the files that the call names.
    pub whole: String,
    pub files: Vec<Hashed>,
}

/// A file as the key covers it.
pub struct Hashed {
    pub name: PathBuf,
    pub size: usize,
    /// The very bytes that were hashed, if they are a short text.
    pub text: Option<String>,
}

impl Key {
    /// Each part goes in after its length, so that `ab c` and `a bc` differ.
    pub fn call(identity: &[OsString], inputs: &[(i32, Vec<u8>)]) -> String {
        let mut hash = Sha256::new_with_prefix(b"wardsh write 1")
            .chain_update((identity.len() as u64).to_le_bytes());
        // No input and an empty one are the same to the program.
        let inputs = inputs
            .iter()
            .map(|(_, bytes)| &bytes[..])
            .filter(|bytes| !bytes.is_empty() || inputs.len() > 1);
        for part in identity.iter().map(|part| part.as_encoded_bytes()).chain(inputs) {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        hex::encode(hash.finalize())
    }

    /// `files` have no symlink in them. One that is missing or no regular file counts as absent.
    /// Those in `private`, a folder whose path differs between machines, go by their name in it.
    pub fn with_files(call: &str, files: &[PathBuf], private: Option<&Path>) -> io::Result<Self> {
        let mut hashed = Vec::new();
        let (mut hash, mut buffer) = (Sha256::new_with_prefix(call), vec![0; 1 << 16]);
        for path in files {
            let opened = openat2(
                CWD,
                path,
                OFlags::NONBLOCK | OFlags::CLOEXEC,
                Mode::empty(),
                ResolveFlags::NO_SYMLINKS,
            );
            let Some(mut file) = opened
                .ok()
                .map(File::from)
                .filter(|file| file.metadata().is_ok_and(|file| file.is_file()))
            else {
                continue;
            };
            let inside = private.and_then(|folder| path.strip_prefix(folder).ok());
            let name = inside.map_or(path.clone(), |inside| Path::new("/").join(inside));
            let mut contents =
                Sha256::new_with_prefix(name.as_os_str().as_encoded_bytes()).chain_update([0]);
            let (mut size, mut start) = (0, Vec::new());
            while let length @ 1.. = file.read(&mut buffer)? {
                contents.update(&buffer[..length]);
                size += length;
                if size <= MAX_SHOWN {
                    start.extend(&buffer[..length]);
                }
            }
            hash.update(contents.finalize());
            let text = String::from_utf8(start).ok().filter(|_| size <= MAX_SHOWN);
            hashed.push(Hashed { name, size, text });
        }
        Ok(Self { call: call.to_owned(), whole: hex::encode(hash.finalize()), files: hashed })
    }
}

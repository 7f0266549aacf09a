//! What makes two writes the same.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use sha2::{Digest, Sha256};

/// Both are SHA-256 in hex.
#[derive(Clone)]
pub struct Key {
    /// Of the call and its inputs.
    pub call: String,
    /// Of those and the contents of the files that the call names.
    pub whole: String,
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
    pub fn with_files(call: &str, files: &[PathBuf]) -> io::Result<Self> {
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
            let mut contents =
                Sha256::new_with_prefix(path.as_os_str().as_encoded_bytes()).chain_update([0]);
            while let length @ 1.. = file.read(&mut buffer)? {
                contents.update(&buffer[..length]);
            }
            hash.update(contents.finalize());
        }
        Ok(Self { call: call.to_owned(), whole: hex::encode(hash.finalize()) })
    }
}

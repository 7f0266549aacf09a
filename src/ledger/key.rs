//! What makes two writes the same.

use std::ffi::OsString;

use rustix::rand::{GetRandomFlags, getrandom};
use sha2::{Digest, Sha256};

use super::files::Hashed;
use crate::failure::{Cannot, Result};
use crate::policy::RUN_ID_LENGTH;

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

/// In hex. Each part goes in after its length.
pub fn hash_of(parts: &[&str]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hex::encode(hash.finalize())
}

/// The key of a write that repeats the runs `again`, which is a write of its own to an action's
/// program and to the person who approves it.
pub fn key_of_repeat(key: &str, again: &str) -> String {
    if again.is_empty() { key.to_owned() } else { hash_of(&[key, again]) }
}

pub(super) fn random_id() -> Result<String> {
    let mut id = [0; RUN_ID_LENGTH / 2];
    getrandom(&mut id, GetRandomFlags::empty()).cannot("make a random id")?;
    Ok(hex::encode(id))
}

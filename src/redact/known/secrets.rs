//! The set of secrets that a redactor knows.

use std::collections::HashSet;
use std::ffi::OsString;
use std::sync::{Arc, OnceLock};

use sha2::{Digest, Sha256};

use super::index::{Index, Indexed};
use super::needle::Forms;
use super::part::Part;
use super::sensitive_file::{self, Hint};
use super::{key_file, parts};
use crate::credential::{Value, fields};
use crate::redact::text::appearance::{is_ordinary_name, is_random};
use crate::redact::text::bytes::ends_with_one_of;

/// To bound memory, only this many bytes of one origin's values are looked for in hex and base64.
const MAX_ENCODED: usize = 128 << 10;
const MAX_LABEL: usize = 64;
/// A setting whose name ends so has a name for its value.
const NAMING_SETTINGS: &[&str] = &["name", "user", "db", "database", "schema", "host", "project"];

#[derive(Clone, Default)]
pub struct KnownSecrets {
    entries: Vec<Entry>,
    /// A digest of each part that came from a file, since many files may have the same one.
    file_digests: HashSet<[u8; 32]>,
    /// The lines of certificates. About one certificate in fifty happens to share a whole line with
    /// its private key, and that line must stay readable.
    public_lines: HashSet<Vec<u8>>,
    /// Built when the first output comes, so a call that prints nothing never pays for it.
    index: OnceLock<Arc<Index>>,
}

#[derive(Clone)]
struct Entry {
    label: String,
    part: Arc<Part>,
    origin: Origin,
    /// Whether its file is in UTF-16, and so prints with a NUL between its characters.
    is_utf16: bool,
}

/// Each has `MAX_ENCODED` to itself, so that no number of files weakens a credential's masking.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Credential,
    Dotenv,
    /// A dotenv file's password that is a word, or a name in the project. To mask that in paths and
    /// prose would spoil them, and give the password away.
    WeakDotenv,
    SensitiveFile,
}

impl KnownSecrets {
    /// Adds a credential. Returns false if its value is too short or too common to be masked.
    #[must_use]
    pub fn add(&mut self, name: &str, value: &Value) -> bool {
        let parts = parts::of_value(value.expose());
        let is_masked = !parts.is_empty();
        self.add_parts(name, parts, Origin::Credential, false);
        is_masked
    }

    /// Adds those values of a dotenv file that look secret. `text` is in UTF-8, and `is_utf16`
    /// says whether the file is not. `neighbours` are the names of the files and folders near it.
    pub fn add_dotenv(&mut self, text: &Value, is_utf16: bool, neighbours: &[OsString]) {
        let settings = fields::parse(text.expose());
        let mut names: HashSet<&[u8]> =
            neighbours.iter().map(|name| name.as_encoded_bytes()).collect();
        for (setting, value) in &settings {
            if ends_with_one_of(setting.as_bytes(), NAMING_SETTINGS) {
                names.insert(value.expose());
            }
        }
        let is_weak = |part: &Part| {
            is_ordinary_name(part.value())
                || names.contains(part.value()) && !is_random(part.value())
        };
        for (setting, value) in &settings {
            let parts = parts::of_setting(setting.as_bytes(), value.expose());
            let (weak, strong) = parts.into_iter().partition(is_weak);
            self.add_parts(setting, weak, Origin::WeakDotenv, is_utf16);
            self.add_parts(setting, strong, Origin::Dotenv, is_utf16);
        }
    }

    /// The same for a file that the agent can read, whose name is `file`.
    pub fn add_sensitive(&mut self, file: &str, text: &Value, hint: Hint, is_utf16: bool) {
        let lines = key_file::sort_lines(text.expose());
        self.public_lines.extend(lines.public.iter().map(|line| line.to_vec()));
        self.add_parts("private-key", lines.private, Origin::SensitiveFile, is_utf16);
        // The label is the file's name: what looks like a setting's name may be part of a password.
        let parts = sensitive_file::secrets(file, text.expose(), &lines.other, hint);
        self.add_parts(file, parts, Origin::SensitiveFile, is_utf16);
    }

    fn add_parts(&mut self, name: &str, parts: Vec<Part>, origin: Origin, is_utf16: bool) {
        // The label goes into masks, which must keep JSON valid.
        let is_safe = |c: &char| c.is_alphanumeric() || "_-.".contains(*c);
        let label: String = name.chars().filter(is_safe).take(MAX_LABEL).collect();
        for part in parts {
            if origin == Origin::Credential
                || self.file_digests.insert(digest(&part, origin, is_utf16))
            {
                self.entries.push(Entry {
                    label: label.clone(),
                    part: part.into(),
                    origin,
                    is_utf16,
                });
            }
        }
        self.index = OnceLock::new();
    }

    /// `None` if there is nothing to look for.
    pub(super) fn index(&self) -> Option<&Index> {
        if self.entries.is_empty() {
            return None;
        }
        Some(self.index.get_or_init(|| Arc::new(self.build_index())))
    }

    fn build_index(&self) -> Index {
        let mut values = Vec::new();
        let mut size_by_origin = [0; 4];
        for Entry { label, part, origin, is_utf16 } in &self.entries {
            let size = &mut size_by_origin[*origin as usize];
            if !part.is_whole_line() {
                *size += part.value().len();
            } else if self.public_lines.contains(part.value()) {
                continue;
            }
            let forms = Forms {
                encoded: *size <= MAX_ENCODED,
                utf16: *is_utf16,
                raw_anywhere: *origin != Origin::WeakDotenv,
            };
            values.push(Indexed { label, part, forms });
        }
        Index::new(&values)
    }
}

fn digest(part: &Part, origin: Origin, is_utf16: bool) -> [u8; 32] {
    let forms = [u8::from(is_utf16), u8::from(origin == Origin::WeakDotenv)];
    Sha256::new_with_prefix(forms).chain_update(part.value()).finalize().into()
}

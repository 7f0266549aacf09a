//! Decides which values of a sensitive file are secret, apart from private keys.
//!
//! A known value is masked in all output, so a mistake here damages text far from the file. The
//! less a name proves, the more the value has to look like a secret.

use super::part::{MIN_BLOCK, Part};
use super::parts;
use super::settings::{self, Setting};
use crate::credential::fields;
use crate::redact::text::appearance::{
    self, is_hex_or_uuid, is_passphrase, is_path_or_url, is_random, is_version,
};
use crate::redact::text::bytes::{
    has_any, has_digit, has_letter, has_lowercase, has_uppercase, is_one_of, is_word, mentions,
    mentions_any,
};
use crate::redact::text::logins::{pgpass_password, url_password};
use crate::redact::text::names::{self, NameKind, is_secret_name};

/// What a file's name suggests that it has. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    PrivateKey,
    /// Values with a secret's name.
    Settings,
    /// Whatever looks random.
    Random,
    /// A token on a line of its own.
    Token,
    /// A password on a line of its own.
    Password,
}

/// The last words of names whose values may look random, but are printed in the course of work.
const PUBLIC_NAMES: &[&str] = &[
    "id",
    "ids",
    "uid",
    "uuid",
    "guid",
    "name",
    "user",
    "username",
    "login",
    "email",
    "host",
    "hostname",
    "domain",
    "address",
    "port",
    "region",
    "zone",
    "bucket",
    "project",
    "tenant",
    "version",
    "image",
    "tag",
    "file",
    "path",
    "arn",
    "hash",
    "sha",
    "digest",
    "checksum",
    "integrity",
    "commit",
    "head",
    "rev",
    "revision",
    "fingerprint",
];

/// A host, a user and a password. A longer list of words is data.
const MAX_LOGIN_LINES: usize = 3;
/// The base64 of `-----BEGIN`.
const ENCODED_PEM: &[u8] = b"LS0tLS1CRUdJT";
/// How much at each end of an encoded PEM file it shares with certificates.
const ENCODED_PEM_ENDS: usize = 64;

/// The secret parts of the file named `file`. `lines` are those of its `text` that are in no key or
/// certificate.
pub fn secrets(file: &str, text: &[u8], lines: &[&[u8]], hint: Hint) -> Vec<Part> {
    if hint == Hint::PrivateKey {
        return Vec::new();
    }
    if text.trim_ascii_start().starts_with(b"{") {
        let fields = fields::parse(text);
        if !fields.is_empty() {
            let settings = fields
                .iter()
                .map(|(name, value)| Setting { name: name.as_bytes(), value: value.expose() });
            return of_settings(settings, hint);
        }
    }
    let lines: Vec<&[u8]> = lines.iter().copied().filter(|line| !line.is_empty()).collect();
    if mentions_any(file.as_bytes(), &[".csv", ".tsv"])
        && let Some(cells) = settings::in_table(&lines)
    {
        return of_settings(cells, hint);
    }
    let file = PlainFile {
        hint,
        has_public_name: is_public_name(file.strip_suffix(".txt").unwrap_or(file).as_bytes()),
        line_count: lines.iter().filter(|line| !is_comment(line)).count(),
    };
    lines.into_iter().flat_map(|line| file.of_line(line)).collect()
}

/// A file that is read line by line.
struct PlainFile {
    hint: Hint,
    has_public_name: bool,
    /// Without comments and empty lines.
    line_count: usize,
}

impl PlainFile {
    fn of_line(&self, line: &[u8]) -> Vec<Part> {
        let members = settings::json_members(line);
        if !members.is_empty() {
            return of_settings(members, self.hint);
        }
        let Some(setting) = settings::in_line(line, is_generated) else {
            return self.of_bare_line(line);
        };
        let mut parts = of_setting(&setting, self.hint);
        // The file's only line may as well be a password that has `=` in it.
        let is_only_line = self.line_count == 1 && !is_comment(line);
        if is_only_line && !line.contains(&b' ') && !is_secret_name(setting.name) {
            parts.extend(self.of_bare_line(line));
        }
        parts
    }

    /// For a line that has no name.
    fn of_bare_line(&self, line: &[u8]) -> Vec<Part> {
        let line = settings::unquote(line.strip_prefix(b"- ").unwrap_or(line));
        if has_password(line) {
            return of_value(line);
        }
        if self.has_public_name || is_comment(line) {
            return Vec::new();
        }
        if self.is_secret_line(line) {
            return of_value(line);
        }
        if self.hint < Hint::Token {
            return Vec::new();
        }
        let words = line.split(|&byte| !is_word(byte) && !b"+/=.~".contains(&byte));
        words.filter(|word| is_generated(word)).flat_map(of_value).collect()
    }

    fn is_secret_line(&self, line: &[u8]) -> bool {
        if self.hint < Hint::Random {
            return false;
        }
        if is_generated(line) {
            return true;
        }
        if self.line_count > MAX_LOGIN_LINES || is_placeholder(line) || is_version(line) {
            return false;
        }
        if is_path_or_url(line) {
            // A webhook's address is its secret. Only its random words are masked.
            return mentions(line, "://");
        }
        let is_one_word = !line.iter().any(u8::is_ascii_whitespace);
        match (self.hint, self.line_count) {
            (Hint::Password, 1) => true,
            (Hint::Token, 1) => {
                is_one_word && (has_digit(line) || line.len() >= 16 || is_random(line))
            }
            _ => is_one_word && is_chosen_password(line),
        }
    }
}

fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"# ")
}

fn of_settings<'a>(settings: impl IntoIterator<Item = Setting<'a>>, hint: Hint) -> Vec<Part> {
    settings.into_iter().flat_map(|setting| of_setting(&setting, hint)).collect()
}

fn of_setting(setting: &Setting, hint: Hint) -> Vec<Part> {
    if !is_secret_setting(setting, hint) {
        return Vec::new();
    }
    parts::of_login(setting.name, setting.value).unwrap_or_else(|| of_value(setting.value))
}

fn of_value(value: &[u8]) -> Vec<Part> {
    if value.starts_with(ENCODED_PEM) && value.len() > 2 * ENCODED_PEM_ENDS + MIN_BLOCK {
        vec![Part::with_secret(value, ENCODED_PEM_ENDS..value.len() - ENCODED_PEM_ENDS)]
    } else if mentions(value, "://") {
        parts::of_url(value).unwrap_or_default()
    } else {
        parts::of_value(value)
    }
}

fn is_secret_setting(&Setting { name, value }: &Setting, hint: Hint) -> bool {
    // `key_file` deals with a key in PEM, line by line.
    let is_pem = value.contains(&b'\n') || mentions(value, "-----");
    if value.len() < MIN_BLOCK || is_pem {
        return false;
    }
    if has_password(value) {
        return true;
    }
    if is_placeholder(value) || is_version(value) {
        return false;
    }
    if is_path_or_url(value) {
        return mentions_any(name, &["hook", "dsn"]);
    }
    match names::classify(name) {
        Some(NameKind::Password | NameKind::Passphrase) => !is_about_a_password(value),
        Some(NameKind::Token) if value.contains(&b' ') => false,
        Some(NameKind::Token) => {
            is_generated(value) || is_random(value) || is_chosen_password(value)
        }
        Some(NameKind::Vague | NameKind::Credential) => is_generated(value),
        None => hint >= Hint::Random && is_generated(value) && !is_public_name(name),
    }
}

/// Whether `value` is a URL with a password, or a line of a PostgreSQL password file.
fn has_password(value: &[u8]) -> bool {
    let scheme_end = memchr::memmem::find(value, b"://").filter(|&at| at < 29);
    let in_url = scheme_end.and_then(|at| url_password(value, at + 3));
    let password = in_url.or_else(|| pgpass_password(value));
    password.is_some_and(|password| !is_placeholder(&value[password]))
}

fn is_public_name(name: &[u8]) -> bool {
    let last = names::words_backwards(name).next().unwrap_or_default();
    // AWS's and Vault's ids are half of a login.
    let is_half_of_login = is_one_of(last, &["id"]) && mentions_any(name, &["secret", "access"]);
    is_one_of(last, PUBLIC_NAMES) && !is_half_of_login
        || mentions_any(name, &["public", "cert", "encrypted"])
}

/// `$NAME` and `@name@` are placeholders, but in such a file `@Summer2024` is a password.
fn is_placeholder(value: &[u8]) -> bool {
    if let [first, rest @ ..] = value
        && first.is_ascii_punctuation()
        && rest.iter().all(u8::is_ascii_alphanumeric)
        && has_digit(rest)
        && has_lowercase(rest)
    {
        return false;
    }
    appearance::is_placeholder(value)
}

/// A stricter `is_random`, which a path or a name such as `x86_64-linux-gnu` does not pass.
fn is_generated(value: &[u8]) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"<>".contains(byte);
    if value.len() < 16
        || !value.iter().all(is_plain)
        || is_path_or_url(value)
        || is_placeholder(value)
    {
        return false;
    }
    let runs = value.split(|byte| !byte.is_ascii_alphanumeric());
    let longest = runs.max_by_key(|run| run.len()).unwrap_or_default();
    if is_random(value) {
        let is_mixed = has_digit(value) && has_lowercase(value) && has_uppercase(value);
        is_mixed || is_hex_or_uuid(value) || longest.len() >= 12 && is_random(longest)
    } else {
        longest.len() >= 16 && longest.len() * 2 >= value.len() && is_random(longest)
    }
}

/// Whether `value` looks like a password that a person chose, and not like the name of something.
fn is_chosen_password(value: &[u8]) -> bool {
    let is_mixed = |run: &[u8]| run.len() >= 6 && has_digit(run) && has_letter(run);
    has_any(value, b"!#$%&*+?@^") && has_digit(value)
        || value.split(|byte| !byte.is_ascii_alphanumeric()).any(is_mixed)
}

/// Whether `value` is the label of a password field, or the name of a variable with the password.
fn is_about_a_password(value: &[u8]) -> bool {
    if value.contains(&b' ') {
        return !is_passphrase(value);
    }
    let Some((first, rest)) = value.split_first() else { return false };
    let is_label = !first.is_ascii_lowercase()
        && rest.iter().all(|byte| byte.is_ascii_lowercase() || *byte == b':' || !byte.is_ascii());
    let is_reference = has_any(value, b"_.") && is_secret_name(value);
    is_label || is_reference && !is_chosen_password(value)
}

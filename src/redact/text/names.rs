//! What the name of a setting or a variable says about its value.

use super::bytes::{ends_with_one_of, has_lowercase, is_one_of, is_word, suffix_len};

/// In the order of how little the value has to look like a secret.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum NameKind {
    /// `key`, `SECRET_X`: only a long, random value is a secret.
    Vague,
    Token,
    /// People choose these, so they need not look random.
    Password,
    /// This may have spaces too.
    Passphrase,
}

/// Last words that say nothing, as in `token_value` and `SECRET_KEY_PROD`.
const FILLERS: &[&str] = &[
    "data",
    "base",
    "b",
    "value",
    "string",
    "str",
    "hex",
    "raw",
    "prod",
    "production",
    "dev",
    "staging",
    "live",
    "old",
];
/// Words that make a following `key` a secret.
const SECRET_KEYS: &[&str] = &[
    "api",
    "secret",
    "private",
    "priv",
    "access",
    "signing",
    "encryption",
    "master",
    "account",
    "client",
    "license",
    "auth",
    "app",
    "application",
    "shared",
    "subscription",
    "session",
    "hmac",
    "service",
    "admin",
    "deploy",
];
/// Words that make a following `key` no secret.
const PUBLIC_KEYS: &[&str] = &[
    "public",
    "pub",
    "publishable",
    "cache",
    "primary",
    "foreign",
    "partition",
    "sort",
    "idempotency",
    "host",
    "gpg",
    "site",
    "object",
    "row",
    "websocket",
];
/// Words that make a following `token` no secret.
const PUBLIC_TOKENS: &[&str] =
    &["page", "next", "continuation", "pagination", "sync", "key", "cancellation", "idempotency"];
const TOKEN_ENDINGS: &[&str] =
    &["token", "secret", "apikey", "secretkey", "accesskey", "privatekey", "authkey"];
const VAGUE_WORDS: &[&str] =
    &["key", "auth", "pass", "credential", "credentials", "creds", "secrets"];
/// Last words for something about a secret, as in `TOKEN_FILE`.
const ATTRIBUTES: &[&str] = &[
    "id", "ids", "name", "file", "path", "url", "uri", "arn", "type", "hash", "sha", "digest",
    "version", "ref", "regex", "re", "pattern", "format", "chars", "alphabet",
];

pub fn is_name_byte(byte: u8) -> bool {
    is_word(byte) || byte == b'.'
}

pub fn is_secret_name(name: &[u8]) -> bool {
    classify(name).is_some_and(|kind| kind > NameKind::Vague)
}

/// The words of a name such as `aws_secretAccessKey2`, last first, without numbers.
pub fn words_backwards(mut name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = name.iter().rposition(u8::is_ascii_alphabetic)? + 1;
        let lowercase = end - suffix_len(&name[..end], |byte| byte.is_ascii_lowercase());
        let start = lowercase - suffix_len(&name[..lowercase], |byte| byte.is_ascii_uppercase());
        let word = &name[start..end];
        name = &name[..start];
        Some(word)
    })
}

/// Goes by the last two words of `name`. `None` if they suggest no secret.
pub fn classify(name: &[u8]) -> Option<NameKind> {
    let mut words = words_backwards(name).skip_while(|word| is_one_of(word, FILLERS));
    let last = words.next()?;
    let previous = words.next().unwrap_or_default();

    if ends_with_one_of(last, &["passphrase"]) {
        return Some(NameKind::Passphrase);
    }
    if is_password(previous, last) {
        return Some(NameKind::Password);
    }
    if ends_with_one_of(last, &["token"]) && is_one_of(previous, PUBLIC_TOKENS)
        || ends_with_one_of(last, &["key"]) && is_one_of(previous, PUBLIC_KEYS)
    {
        return None;
    }
    if ends_with_one_of(last, TOKEN_ENDINGS)
        || is_one_of(last, &["key"]) && is_one_of(previous, SECRET_KEYS)
    {
        return Some(NameKind::Token);
    }
    let is_personal_access_token = last == b"PAT" && !previous.is_empty();
    // As in `SECRET_STRIPE`.
    let is_secret_for_something = is_one_of(previous, &["secret", "password", "token"])
        && !has_lowercase(name)
        && !is_one_of(last, ATTRIBUTES);
    if is_one_of(last, VAGUE_WORDS) || is_personal_access_token || is_secret_for_something {
        return Some(NameKind::Vague);
    }
    None
}

fn is_password(previous: &[u8], last: &[u8]) -> bool {
    if ends_with_one_of(last, &["password", "passwd"])
        || is_one_of(last, &["psk", "requirepass", "storepass", "keypass"])
    {
        return true;
    }
    match last {
        // On its own, `PWD` is the working directory.
        b"pwd" | b"Pwd" => true,
        // `dbPass` is a password, and `renderPass` is not.
        b"Pass" => (1..=5).contains(&previous.len()),
        _ => is_one_of(last, &["pass", "pwd", "pw"]) && !previous.is_empty(),
    }
}

//! Which parts of a credential are secret, and the blocks by which each is recognised.
//!
//! If any stretch of a value were recognised, someone who knows its start could extend that one
//! guess at a time. So blocks are fixed and never overlap, and each takes about 2^47 guesses.

use std::ops::Range;

use super::assignment::is_secret_name;
use super::looks::{self, is_common, is_random, is_word, run};
use super::url;
use crate::credential::{Value, fields};

/// Shorter text turns up by chance.
pub const SHORTEST: usize = 8;
const BLOCK_BITS: f32 = 47.0;

/// How the base64 of a private key starts, and how much of that is format that public keys share.
const KEY_FORMATS: [(&str, usize); 6] =
    [("MIG", 48), ("MII", 52), ("MC4C", 21), ("MHc", 9), ("MHQ", 9), ("b3BlbnNzaC1rZXk", 70)];

pub struct Part {
    pub value: Value,
    /// The stretch that it is recognised by, which leaves out a start such as `ghp_`. `None` for a
    /// line that is recognised only as a whole.
    secret: Option<Range<usize>>,
}

/// A value's secret parts: of JSON or a file of settings the secret fields, of a URL or a login
/// the password, of a key each line. None if it is too short or too common.
pub fn of(value: &[u8]) -> Vec<Part> {
    let value = value.trim_ascii();
    let mut parts = Vec::new();
    if value.starts_with(b"{") {
        for (name, field) in fields::parse(value) {
            parts.extend(of_setting(name.as_bytes(), field.expose()));
        }
    }
    if parts.is_empty() && value.contains(&b'\n') {
        parts
            .extend(value.split(|&byte| byte == b'\n').flat_map(|line| of_line(line.trim_ascii())));
    }
    if parts.is_empty() && !value.contains(&b'\n') {
        parts = of_url(value).or_else(|| of_pgpass(value)).unwrap_or_else(|| {
            whole(value)
                .into_iter()
                .chain(random_words(value).filter(|_| value.contains(&b' ')))
                .collect()
        });
    }
    parts
}

/// The parts of a named setting that may well be no secret.
pub fn of_setting(name: &[u8], value: &[u8]) -> Vec<Part> {
    let is_named =
        is_secret_name(name) && !looks::is_placeholder(value) && !looks::is_path_or_url(value);
    let is_public = looks::contains(name, "public")
        || looks::contains(name, "cert")
        || looks::contains(value, "BEGIN CERT");
    let is_opaque = value.len() >= 16
        && is_random(value)
        && !is_public
        && !looks::is_path_or_url(value)
        && !value.contains(&b'@');
    match of_url(value).or_else(|| of_login(name, value)) {
        Some(parts) => parts,
        None if is_named || is_opaque || looks::contains(value, "PRIVATE KEY") => of(value),
        None => Vec::new(),
    }
}

fn of_line(line: &[u8]) -> Vec<Part> {
    let name = run(line, |byte| is_word(byte) || byte == b'.' || byte == b'"');
    match line[name..].trim_ascii_start() {
        _ if url::pgpass(line).is_some() => of_pgpass(line).unwrap_or_default(),
        _ if line.starts_with(b"-----") || line.starts_with(b"[") && line.ends_with(b"]") => {
            Vec::new()
        }
        [b'=' | b':', value @ ..]
            if value.iter().any(|&byte| byte != b'=') && !value.starts_with(b"//") =>
        {
            let value = value.trim_ascii();
            let quotes = |byte| b"\"',".contains(&byte);
            let value = &value[run(value, quotes)..];
            of_setting(&line[..name], &value[..value.len() - looks::run_back(value, quotes)])
        }
        // A heading, or a list's item, in YAML.
        _ if line.ends_with(b":") || line.starts_with(b"- ") => random_words(line).collect(),
        _ => of(line),
    }
}

/// `None` if `value` is no URL with a secret part.
pub fn of_url(value: &[u8]) -> Option<Vec<Part>> {
    let at = value.windows(3).take(32).position(|three| three == b"://")?;
    let mut parts: Vec<Part> = Vec::new();
    let mut rest = &value[at..];
    if let Some(password) = url::password(value, at + 3) {
        rest = &value[password.end..];
        let decoded =
            Value::new(percent_encoding::percent_decode(&value[password.clone()]).collect());
        parts.extend(whole(decoded.expose()));
    }
    parts.extend(random_words(rest));
    (!parts.is_empty()).then_some(parts)
}

/// `None` if `line` is no line of a PostgreSQL password file with a secret part.
fn of_pgpass(line: &[u8]) -> Option<Vec<Part>> {
    let (open, written) = line.split_at(url::pgpass(line)?.start);
    let mut bytes = written.iter().copied();
    let mut password = Vec::with_capacity(written.len());
    while let Some(byte) = bytes.next() {
        password.push(if byte == b'\\' { bytes.next().unwrap_or(byte) } else { byte });
    }
    let password = whole(Value::new(password).expose())?;
    Some(random_words(open).chain([password]).collect())
}

/// `None` unless the setting is Docker's or npm's `auth`, with a secret password.
pub fn of_login(name: &[u8], value: &[u8]) -> Option<Vec<Part>> {
    let login = looks::login(value).filter(|_| name.ends_with(b"auth"))?;
    let (user, password) = login.split_at(memchr::memchr(b':', &login)?);
    let parts = Some(of(&password[1..])).filter(|parts| !parts.is_empty())?;
    Some(random_words(user).chain(parts).collect())
}

fn random_words(text: &[u8]) -> impl Iterator<Item = Part> {
    text.split(|&byte| !is_word(byte))
        .filter(|word| word.len() >= 16 && is_random(word))
        .filter_map(whole)
}

fn whole(value: &[u8]) -> Option<Part> {
    if value.len() < SHORTEST || is_common(value) || looks::distinct(value) < 3 {
        return None;
    }
    let format = KEY_FORMATS
        .iter()
        .find(|(start, _)| value.len() >= 64 && value.starts_with(start.as_bytes()));
    let mut public = format.map_or(0, |(_, length)| value.len().min(*length));
    // Leading words, as in `sk-ant-api03-`, for as long as a full block is left.
    while let Some(word) =
        value[public..].iter().take(12).position(|&byte| matches!(byte, b'_' | b'-' | b'.'))
        && is_wordy(&value[public..public + word])
        && bits(&value[public + word + 1..]).iter().sum::<f32>() >= 1.5 * BLOCK_BITS
    {
        public += word + 1;
    }
    (value.len() - public >= SHORTEST).then(|| Part::with_secret(value, public..value.len()))
}

fn is_wordy(word: &[u8]) -> bool {
    let letters = run(word, |byte| byte.is_ascii_alphabetic());
    let is_plain = word[..letters].iter().skip(1).all(u8::is_ascii_lowercase)
        || word[..letters].iter().all(u8::is_ascii_uppercase);
    let is_numbered =
        letters >= 1 && word.len() - letters <= 2 && word[letters..].iter().all(u8::is_ascii_digit);
    is_numbered && (is_plain || word.len() >= SHORTEST) && !is_random(word)
}

/// A guess at how hard each byte is to guess.
fn bits(text: &[u8]) -> Vec<f32> {
    let is_hex = text.iter().all(|byte| byte.is_ascii_hexdigit() || !byte.is_ascii_alphanumeric());
    let has_both_cases =
        text.iter().any(u8::is_ascii_lowercase) && text.iter().any(u8::is_ascii_uppercase);
    let is_mixed = has_both_cases && is_random(text);
    let of_run = |run: &[u8]| match run[0] {
        _ if is_mixed && (run.len() < 6 || !is_wordy(run)) => 6.0,
        first if !first.is_ascii_alphanumeric() => 2.0,
        _ if run.iter().all(u8::is_ascii_digit) => 3.3,
        _ if is_hex || run.len() >= 8 && run.iter().all(u8::is_ascii_hexdigit) => 4.0,
        _ if is_wordy(run) => 2.5,
        _ => 5.0,
    };
    let runs = text.chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric());
    runs.flat_map(|run| std::iter::repeat_n(of_run(run), run.len())).collect()
}

impl Part {
    pub fn with_secret(value: &[u8], secret: Range<usize>) -> Self {
        Self { value: Value::new(value.to_vec()), secret: Some(secret) }
    }

    pub fn line(line: &[u8]) -> Self {
        Self { value: Value::new(line.to_vec()), secret: None }
    }

    pub fn is_line(&self) -> bool {
        self.secret.is_none()
    }

    /// The first and the last block are as short as they may be, for values that are cut short.
    pub fn blocks(&self) -> Vec<Range<usize>> {
        let Some(secret) = &self.secret else { return Vec::new() };
        let value = &self.value.expose()[..secret.end];
        let public = secret.start;
        // Quotes and backslashes are dropped when escapes are undone, so they do not count.
        let counts = |byte: &u8| !b"\\'\"".contains(byte);
        let units: Vec<(f32, bool)> =
            bits(&value[public..]).into_iter().zip(value[public..].iter().map(counts)).collect();
        let shortest = |mut units: &mut dyn Iterator<Item = &(f32, bool)>| {
            let (mut sum, mut length) = (0.0, 0);
            (&mut units)
                .position(|&(bits, counts)| {
                    (sum, length) = (sum + bits, length + usize::from(counts));
                    sum >= BLOCK_BITS && length >= SHORTEST
                })
                .map(|last| last + 1)
        };
        let last = units.len() - shortest(&mut units.iter().rev()).unwrap_or(units.len());
        let mut cuts = vec![0];
        while let Some(&cut) = cuts.last()
            && let Some(length) = shortest(&mut units[cut..last].iter())
        {
            cuts.push(cut + length);
        }
        let mut blocks: Vec<_> = cuts.windows(2).map(|pair| pair[0]..pair[1]).collect();
        blocks.push(last..units.len());
        // What is left over before the last is in no block, unless it may be printed with escapes.
        let left = cuts[cuts.len() - 1]..last;
        if !value[public + left.start..public + left.end].iter().all(|&byte| is_word(byte)) {
            let wider = blocks.len().saturating_sub(2);
            blocks[wider] = blocks[wider].start.min(left.start)..blocks[wider].end.max(left.end);
        }
        blocks.into_iter().map(|block| public + block.start..public + block.end).collect()
    }
}

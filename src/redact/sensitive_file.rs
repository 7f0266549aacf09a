//! Which values of a sensitive file are secret, apart from private keys.
//!
//! A held value is masked in all output, so a mistake here damages text far from the file. The less
//! a name proves, the more the value has to look like a secret.

use super::assignment::{self, Name};
use super::looks::{self, has_digit, is_among, is_random, is_word};
use super::parts::{self, Part};
use super::url;
use crate::credential::fields;

/// What a file's name suggests. Each takes in those before it.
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

/// The last words of names whose values may look random, and are printed in the course of work.
const OPEN_NAMES: [&str; 36] = [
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
/// The base64 of `-----BEGIN`, and how much at each end of such a text it shares with certificates.
const ENCODED_PEM: &[u8] = b"LS0tLS1CRUdJT";
const ENCODED_PEM_ENDS: usize = 64;

/// `lines` are those of `text` that are in no key or certificate.
pub fn secrets(file: &str, text: &[u8], lines: &[&[u8]], hint: Hint) -> Vec<Part> {
    if hint == Hint::PrivateKey {
        return Vec::new();
    }
    if text.trim_ascii_start().starts_with(b"{") {
        let fields = fields::parse(text);
        if !fields.is_empty() {
            let parts = fields
                .iter()
                .map(|(name, value)| of_setting(name.as_bytes(), value.expose(), hint));
            return parts.flatten().collect();
        }
    }
    let lines: Vec<&[u8]> = lines.iter().copied().filter(|line| !line.is_empty()).collect();
    let is_table =
        [".csv", ".tsv"].iter().any(|extension| looks::contains(file.as_bytes(), extension));
    if is_table && let Some(parts) = of_table(&lines, hint) {
        return parts;
    }
    let is_comment = |line: &[u8]| line.starts_with(b"# ");
    let count = lines.iter().filter(|line| !is_comment(line)).count();
    let is_open = is_open(file.strip_suffix(".txt").unwrap_or(file).as_bytes());
    let mut parts = Vec::new();
    for line in lines {
        let is_alone = count == 1 && !is_comment(line);
        let members = members(line);
        if !members.is_empty() {
            parts.extend(
                members.into_iter().flat_map(|(name, value)| of_setting(name, value, hint)),
            );
            continue;
        }
        if let Some((name, value)) = setting(line) {
            parts.extend(of_setting(name, value, hint));
            // A password that stands alone may have `=` in it.
            if !is_alone || line.contains(&b' ') || assignment::is_secret_name(name) {
                continue;
            }
        }
        let line = unquote(line.strip_prefix(b"- ").unwrap_or(line));
        if has_password(line) || !is_open && !is_comment(line) && is_lone_secret(line, hint, count)
        {
            parts.extend(of_value(line));
        } else if !is_open && hint >= Hint::Token && !is_comment(line) {
            let words = line.split(|&byte| !is_token(byte));
            parts.extend(words.filter(|word| is_opaque(word)).flat_map(of_value));
        }
    }
    parts
}

/// `None` if there is only one column.
fn of_table(lines: &[&[u8]], hint: Hint) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    let separator_in = |line: &[u8]| line.iter().copied().find(|byte| b",;\t".contains(byte));
    // A title may stand above the header.
    let header = lines.iter().position(|line| separator_in(line).is_some())?;
    let separator = separator_in(lines[header])?;
    let names = cells(lines[header], separator);
    for (number, row) in lines.iter().enumerate().skip(header) {
        for (column, value) in cells(row, separator).into_iter().enumerate() {
            // The first row may be no header.
            let name = names.get(column).copied().filter(|_| number > header);
            parts.extend(of_setting(name.unwrap_or_default(), value, hint));
        }
    }
    Some(parts)
}

fn of_value(value: &[u8]) -> Vec<Part> {
    if value.starts_with(ENCODED_PEM) && value.len() > 2 * ENCODED_PEM_ENDS + parts::SHORTEST {
        return vec![Part::with_secret(value, ENCODED_PEM_ENDS..value.len() - ENCODED_PEM_ENDS)];
    }
    match looks::contains(value, "://") {
        true => parts::of_url(value).unwrap_or_default(),
        false => parts::of(value),
    }
}

/// `count` is the number of lines in its file.
fn is_lone_secret(line: &[u8], hint: Hint, count: usize) -> bool {
    let is_one_word = !line.iter().any(u8::is_ascii_whitespace);
    match hint {
        _ if hint >= Hint::Random && is_opaque(line) => true,
        _ if count > MAX_LOGIN_LINES || is_placeholder(line) || looks::is_version(line) => false,
        // A webhook's address is its secret, and only its random words are held.
        _ if looks::is_path_or_url(line) => hint >= Hint::Random && looks::contains(line, "://"),
        Hint::PrivateKey | Hint::Settings => false,
        Hint::Password if count == 1 => true,
        Hint::Token if count == 1 => {
            is_one_word && (has_digit(line) || line.len() >= 16 || is_random(line))
        }
        _ => is_one_word && is_chosen(line),
    }
}

fn of_setting(name: &[u8], value: &[u8], hint: Hint) -> Vec<Part> {
    let is_secret = match assignment::classify(name) {
        _ if value.len() < parts::SHORTEST => false,
        // A key in PEM is held line by line.
        _ if value.contains(&b'\n') || looks::contains(value, "-----") => false,
        _ if has_password(value) => true,
        _ if is_placeholder(value) || looks::is_version(value) => false,
        _ if looks::is_path_or_url(value) => {
            looks::contains(name, "hook") || looks::contains(name, "dsn")
        }
        Some(Name::Password | Name::Passphrase) => !is_prose(value),
        Some(Name::Token) if value.contains(&b' ') => false,
        Some(Name::Token) => is_opaque(value) || is_random(value) || is_chosen(value),
        Some(Name::Vague) => is_opaque(value),
        None => hint >= Hint::Random && is_opaque(value) && !is_open(name),
    };
    match is_secret {
        true => parts::of_login(name, value).unwrap_or_else(|| of_value(value)),
        false => Vec::new(),
    }
}

/// Whether it is a URL with a password, or a line of a PostgreSQL password file.
fn has_password(value: &[u8]) -> bool {
    let scheme = memchr::memmem::find(value, b"://").filter(|&at| at < 29);
    let password =
        scheme.and_then(|at| url::password(value, at + 3)).or_else(|| url::pgpass(value));
    password.is_some_and(|password| !is_placeholder(&value[password]))
}

fn is_open(name: &[u8]) -> bool {
    let has = |part| looks::contains(name, part);
    let last = assignment::words(name).next().unwrap_or_default();
    // AWS's and Vault's ids are half of a login.
    let is_half = is_among(last, &["id"]) && (has("secret") || has("access"));
    is_among(last, &OPEN_NAMES) && !is_half || has("public") || has("cert") || has("encrypted")
}

fn is_token(byte: u8) -> bool {
    is_word(byte) || b"+/=.~".contains(&byte)
}

/// `$NAME` and `@name@` stand for a value, but `@Summer2024` is one.
fn is_placeholder(value: &[u8]) -> bool {
    let is_password = |rest: &[u8]| {
        rest.iter().all(u8::is_ascii_alphanumeric)
            && has_digit(rest)
            && rest.iter().any(u8::is_ascii_lowercase)
    };
    match value {
        [first, rest @ ..] if first.is_ascii_punctuation() && is_password(rest) => false,
        _ => looks::is_placeholder(value),
    }
}

/// Whether a machine made it up. A path or a name such as `x86_64-linux-gnu` only looks a little so.
fn is_opaque(value: &[u8]) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"<>".contains(byte);
    if value.len() < 16 || !value.iter().all(is_plain) || looks::is_path_or_url(value) {
        return false;
    }
    let runs = value.split(|byte| !byte.is_ascii_alphanumeric());
    let longest = runs.max_by_key(|run| run.len()).unwrap_or_default();
    let is_mixed = has_digit(value)
        && value.iter().any(u8::is_ascii_lowercase)
        && value.iter().any(u8::is_ascii_uppercase);
    let is_hex = value.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    let is_made_up = match is_random(value) {
        true => is_mixed || is_hex || longest.len() >= 12 && is_random(longest),
        false => longest.len() >= 16 && longest.len() * 2 >= value.len() && is_random(longest),
    };
    is_made_up && !is_placeholder(value)
}

/// Whether it looks like a password that a person chose, and not like the name of something.
fn is_chosen(value: &[u8]) -> bool {
    let is_mixed =
        |run: &[u8]| run.len() >= 6 && has_digit(run) && run.iter().any(u8::is_ascii_alphabetic);
    let has_symbol = value.iter().any(|byte| b"!#$%&*+?@^".contains(byte));
    has_symbol && has_digit(value)
        || value.split(|byte| !byte.is_ascii_alphanumeric()).any(is_mixed)
}

/// Whether it is the label of a password field, or the name of a variable that has the password.
fn is_prose(value: &[u8]) -> bool {
    if value.contains(&b' ') {
        return !looks::is_phrase(value);
    }
    let is_label = value.first().is_some_and(|first| !first.is_ascii_lowercase())
        && value[1..]
            .iter()
            .all(|byte| byte.is_ascii_lowercase() || *byte == b':' || !byte.is_ascii());
    let is_reference =
        value.iter().any(|byte| b"_.".contains(byte)) && assignment::is_secret_name(value);
    is_label || is_reference && !is_chosen(value)
}

/// Each `"name": "value"` in a line, for JSON that is a list or that a strict parser rejects.
fn members(line: &[u8]) -> Vec<(&[u8], &[u8])> {
    let pieces: Vec<&[u8]> = line.split(|&byte| byte == b'"').collect();
    let members = pieces.array_windows().filter(|[_, between, _]| between.trim_ascii() == b":");
    members.map(|[name, _, value]| (*name, *value)).collect()
}

/// The name and value of a line of dotenv, INI, TOML, YAML, `.npmrc` or XML.
fn setting(line: &[u8]) -> Option<(&[u8], &[u8])> {
    if let Some(element) = line.strip_prefix(b"<") {
        let (name, rest) = element.split_at(memchr::memchr(b'>', element)?);
        return Some((name, &rest[1..memchr::memchr(b'<', rest)?]));
    }
    let starts = ["export ", "- ", "# ", "#"].map(str::as_bytes);
    let line = starts.iter().find_map(|start| line.strip_prefix(*start)).unwrap_or(line);
    // `.npmrc` has `//host/:_authToken=…`, and a URL has a colon too.
    let is_separator = |&at: &usize| match line[at..] {
        [b'=', ..] => true,
        [b':', next, ..] => next == b' ' || next == b'\t',
        _ => false,
    };
    let at = (0..line.len()).find(is_separator)?;
    let name = unquote(line[..at].trim_ascii());
    let value = line[at + 1..].trim_ascii();
    // base64 ends in `=`.
    if value.iter().all(|&byte| byte == b'=') && !name.is_empty() && is_opaque(line)
        || looks::contains(name, "://")
    {
        return None;
    }
    Some((name, unquote(value)))
}

/// What is between the quotes, or else before a comment.
fn unquote(value: &[u8]) -> &[u8] {
    if let [quote @ (b'"' | b'\''), rest @ ..] = value {
        let is_end = |&at: &usize| rest[at] == *quote && !rest[..at].ends_with(b"\\");
        return (0..rest.len()).find(is_end).map_or(value, |end| &rest[..end]);
    }
    value[..memchr::memmem::find(value, b" #").unwrap_or(value.len())].trim_ascii()
}

fn cells(row: &[u8], separator: u8) -> Vec<&[u8]> {
    // A line break inside a cell leaves a quote open.
    let has_pairs = memchr::memchr_iter(b'"', row).count().is_multiple_of(2);
    let mut is_quoted = false;
    let cells = row.split(|&byte| {
        is_quoted ^= has_pairs && byte == b'"';
        byte == separator && !is_quoted
    });
    cells.map(|cell| unquote(cell.trim_ascii())).collect()
}

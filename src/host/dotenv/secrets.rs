//! Says which parts of a dotenv file are secret: all but what is plainly harmless.

use std::ops::Range;

use super::syntax::{Item, Role};
use crate::redact::is_random;

/// A name with one of these words has a secret for its value, however that looks.
const SECRET_WORDS: &str = "auth cookie cred credential credentials creds key mnemonic otp pass pat pepper pin \
    private psk pw pwd salt secrets seed signature";
/// So has one with a word that ends in one of these.
const SECRET_ENDINGS: &str = "apikey passphrase passwd password secret token";
/// Unless its last word is one of these, as in `TOKEN_TTL`.
const ATTRIBUTES: &str = "age algorithm days dir domain driver enabled endpoint expiration expires expiry file header \
    host hours issuer length lifetime limit method minutes mode name path port prefix provider rounds seconds size \
    timeout ttl type uri url user username version";
const FLAGS: [&str; 8] = ["true", "false", "yes", "no", "on", "off", "null", "none"];

/// The secret parts of `item`, as places in `text`.
pub fn find(text: &str, item: &Item) -> Vec<Range<usize>> {
    let part = &text[item.range.clone()];
    let parts = match item.role {
        Role::Value => in_value(item.key, part),
        // It may as well be a sentence, as in "Note: see the wiki!".
        Role::CommentedValue if !is_secret_name(item.key) && part.contains(' ') => in_prose(part),
        Role::CommentedValue => in_value(item.key, part),
        Role::Comment => in_prose(part),
        Role::Stray => vec![part],
    };
    // Each is a slice of `text`.
    let start = |part: &str| part.as_ptr() as usize - text.as_ptr() as usize;
    let mut ranges: Vec<_> =
        parts.into_iter().map(|part| start(part)..start(part) + part.len()).collect();
    ranges.sort_by_key(|range| range.start);
    ranges
}

fn in_value<'a>(key: &str, value: &'a str) -> Vec<&'a str> {
    if let Some(url) = Url::parse(value) {
        return url.secrets();
    }
    if let Some(secrets) = in_json(key, value) {
        return secrets;
    }
    if is_harmless(key, value) { Vec::new() } else { vec![value] }
}

fn is_harmless(key: &str, value: &str) -> bool {
    let own_text = without_references(value);
    own_text.is_empty()
        || FLAGS.contains(&&*value.to_lowercase())
        || !is_secret_name(key) && is_wordy(&own_text)
}

/// `None` unless `value` is an object of plain strings, such as a service account.
fn in_json<'a>(key: &str, value: &'a str) -> Option<Vec<&'a str>> {
    let is_object = serde_json::from_str::<serde_json::Value>(value).ok()?.is_object();
    let pieces: Vec<_> = value.split('"').collect();
    if !is_object
        || value.contains("\\\"")
        || !pieces.iter().step_by(2).all(|between| is_wordy(between))
    {
        return None;
    }
    let mut secrets = Vec::new();
    let mut name = key;
    for pair in pieces[1..].chunks(2) {
        if pair.get(1).is_some_and(|after| after.trim_start().starts_with(':')) && is_wordy(pair[0])
        {
            name = pair[0];
        } else {
            secrets.extend(in_value(
                if is_secret_name(key) && name != "type" { key } else { name },
                pair[0],
            ));
        }
    }
    Some(secrets)
}

fn in_prose(text: &str) -> Vec<&str> {
    let mut secrets = Vec::new();
    let mut is_about_secret = false;
    let mut announces_secret = false;
    for word in text.split_whitespace() {
        let bare = word.trim_matches(|c| ".,;:()\"'`".contains(c));
        let has_digit_or_symbol =
            bare.contains(|c: char| c.is_ascii_digit() || "!$%&*@^".contains(c));
        let may_be_password =
            bare.len() >= 6 && has_digit_or_symbol && bare.contains(char::is_alphabetic);
        if let Some(url) = Url::parse(bare) {
            secrets.extend(url.secrets());
        } else if let Some((name, value)) =
            bare.split_once(['=', ':']).filter(|(name, _)| is_secret_name(name))
        {
            secrets.extend(in_value(name, value));
        } else if !bare.is_empty()
            && (announces_secret
                || is_about_secret && may_be_password
                || is_random(bare.as_bytes()))
        {
            secrets.push(bare);
        }
        announces_secret =
            is_secret_name(bare) && word.ends_with([':', '=']) || is_about_secret && word == "=";
        is_about_secret |= is_secret_name(bare);
    }
    secrets
}

fn is_secret_name(name: &str) -> bool {
    let runs = name.as_bytes().chunk_by(|before, after| {
        before.is_ascii_alphabetic() && after.is_ascii_lowercase()
            || before.is_ascii_uppercase() && after.is_ascii_uppercase()
    });
    let runs = runs.filter(|run| run[0].is_ascii_alphabetic());
    let words: Vec<_> = runs.map(|run| String::from_utf8_lossy(run).to_lowercase()).collect();
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
    let is_secret = |word: &String| {
        is_in(SECRET_WORDS, word)
            || SECRET_ENDINGS.split(' ').any(|ending| word.ends_with(ending))
            || word.ends_with("pass") && !["bypass", "compass"].contains(&word.as_str())
            || word.ends_with("pwd")
    };
    words.iter().any(is_secret) && !words.last().is_some_and(|word| is_in(ATTRIBUTES, word))
}

/// Whether it is made of words and short numbers, as names, paths and settings are.
fn is_wordy(text: &str) -> bool {
    let is_word = |piece: &str| {
        let stem = piece.trim_end_matches(|c: char| c.is_ascii_digit());
        let unit = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_letters = |word: &str| word.chars().all(char::is_alphabetic) && word.len() <= 24;
        piece.len() <= 3
            || piece.len() <= 6 && unit.len() <= 2 && is_letters(unit)
            || is_letters(stem) && piece.len() - stem.len() <= 2 && !is_random(stem.as_bytes())
    };
    let is_separator = |c: char| c.is_whitespace() || "_-./:,@+=*[]{}()<>|~%;'\"".contains(c);
    let has_only_words = text
        .split(is_separator)
        .all(|piece| piece.chars().all(char::is_alphanumeric) && is_word(piece));
    let has_secret_setting = text
        .split([';', ' ', ','])
        .filter_map(|pair| pair.split_once('='))
        .any(|(name, _)| is_secret_name(name));
    has_only_words && !has_secret_setting && (text.len() < 16 || !is_random(text.as_bytes()))
}

/// `text` without each `${NAME}`, or nothing if all of it is `$NAME`.
fn without_references(text: &str) -> String {
    let is_name = |name: &str| {
        !name.is_empty()
            && name.chars().all(|c| c.is_ascii_uppercase() || c == '_' || c.is_ascii_digit())
    };
    if text.strip_prefix('$').is_some_and(|name| is_name(name) && name.contains('_')) {
        return String::new();
    }
    let mut pieces = text.split("${");
    let mut own = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}') {
            Some((name, rest)) if is_name(name) => own += rest,
            _ => own += &format!("${piece}"),
        }
    }
    own
}

pub struct Url<'a> {
    /// From the scheme to the port, with any login.
    pub origin: &'a str,
    login: Option<&'a str>,
    rest: &'a str,
}

impl<'a> Url<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (scheme, after) = text.split_once("://")?;
        let is_scheme = scheme.len() <= 32
            && scheme
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "+-.:".contains(c));
        if !is_scheme || text.contains(char::is_whitespace) {
            return None;
        }
        let end_of = |text: &str| text.find(['/', '?', '#', ';']).unwrap_or(text.len());
        // People do not escape their passwords, so one may hold anything. But a port is no password.
        let authority = &after[..end_of(after)];
        let has_password =
            authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
        let login =
            if has_password { after } else { authority }.rsplit_once('@').map(|(login, _)| login);
        let host = &after[login.map_or(0, |login| login.len() + 1)..];
        let (origin, rest) = text.split_at(text.len() - host.len() + end_of(host));
        Some(Self { origin, login, rest })
    }

    /// Each name with its value.
    pub fn parameters(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.rest
            .split(['?', '&', ';', '#'])
            .skip(1)
            .map(|pair| pair.split_once('=').unwrap_or(("", pair)))
    }

    fn secrets(&self) -> Vec<&'a str> {
        let mut named = Vec::from_iter(self.parameters());
        if let Some(login) = self.login {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            named.extend([("", user), ("password", password)]);
        }
        let path = self.rest.split(['?', '&', ';', '#']).next().unwrap_or_default();
        named.extend(path.split('/').map(|segment| ("", segment)));
        named
            .into_iter()
            .filter(|(name, value)| !is_harmless(name, value))
            .map(|(_, value)| value)
            .collect()
    }
}

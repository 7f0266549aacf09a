//! Says which parts of a dotenv file are secret: all but what is plainly harmless.

use std::ops::Range;
use std::path::Path;

use super::names::is_secret_name;
use super::syntax::{Item, Role};
use super::url::Url;
use crate::redact::is_random;

const FLAGS: [&str; 10] = ["true", "false", "yes", "no", "on", "off", "null", "none", "0", "1"];
/// A file that a shell reads may have lines that begin so.
const SHELL_WORDS: [&str; 10] =
    [".", "source", "export", "unset", "set", "if", "then", "elif", "else", "fi"];
/// A longer number may be a key.
const MAX_DIGITS: usize = 12;

/// The secret parts of `item`, as places in `text`.
pub fn find(text: &str, item: &Item) -> Vec<Range<usize>> {
    let part = &text[item.range.clone()];
    let parts = match item.role {
        Role::Value => in_value(item.key, part),
        // It may as well be a sentence, as in "Note: see the wiki!".
        Role::CommentedValue if !is_secret_name(item.key) && part.contains(' ') => in_prose(part),
        Role::CommentedValue => in_value(item.key, part),
        Role::Comment => in_prose(part),
        Role::Stray if is_shell_line(part) => Vec::new(),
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
        return in_url(&url);
    }
    if let Some(secrets) = in_json(key, value) {
        return secrets;
    }
    if is_harmless(key, value) { Vec::new() } else { vec![value] }
}

fn is_harmless(key: &str, value: &str) -> bool {
    let own_text = without_references(value);
    let is_colour = value
        .strip_prefix('#')
        .is_some_and(|hex| hex.len() <= 8 && hex.chars().all(|c| c.is_ascii_hexdigit()));
    let is_file = value.starts_with(['.', '/', '~'])
        && value.contains('/')
        && Path::new(value).extension().is_some();
    if own_text.is_empty() || FLAGS.contains(&&*own_text.to_lowercase()) {
        true
    } else if is_secret_name(key) {
        is_file && is_wordy(&own_text)
    } else {
        is_colour || is_wordy(&own_text)
    }
}

fn is_shell_line(line: &str) -> bool {
    line.split(' ').next().is_some_and(|word| SHELL_WORDS.contains(&word))
        && is_wordy(&line.replace('$', ""))
}

fn in_url<'a>(url: &Url<'a>) -> Vec<&'a str> {
    let mut named = Vec::new();
    if let Some(login) = url.login {
        // For these, a login with one part is the password or the token.
        let has_no_users =
            ["redis", "http"].iter().any(|scheme| url.scheme.to_lowercase().starts_with(scheme));
        let alone = if has_no_users { ("", login) } else { (login, "") };
        let (user, password) = login.split_once(':').unwrap_or(alone);
        named.extend([("", user), ("password", password)]);
    }
    named.extend(url.host.split('.').filter(|label| label.len() >= 24).map(|label| ("", label)));
    named.extend(url.path().split('/').map(|segment| ("", segment)));
    named.extend(url.parameters().flat_map(|(name, value)| [("", name), (name, value)]));
    named
        .into_iter()
        .filter(|(name, value)| !is_harmless(name, value))
        .map(|(_, value)| value)
        .collect()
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
            if is_secret_name(name) && pair[1].contains(|c: char| c.is_ascii_digit()) {
                return Some(vec![value]);
            }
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
            secrets.extend(in_url(&url));
        } else if let Some((name, value)) =
            bare.split_once(['=', ':']).filter(|(name, _)| is_secret_name(name))
        {
            secrets.extend(in_value(name, value));
        } else if !bare.is_empty()
            && (announces_secret
                || has_login(bare)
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

/// As in `root:password@tcp(db)`, but not in `Team: <a@b>`.
fn has_login(text: &str) -> bool {
    let before_at = text.rsplit_once('@').map_or("", |(before, _)| before);
    before_at.split_once(':').is_some_and(|(_, password)| !password.contains('<'))
}

/// Whether it is made of words and short numbers, as names, paths and settings are.
fn is_wordy(text: &str) -> bool {
    let is_word = |piece: &str| {
        let stem = piece.trim_end_matches(|c: char| c.is_ascii_digit());
        let unit = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_letters = |word: &str| word.chars().all(char::is_alphabetic) && word.len() <= 24;
        // As `s3bucket` and `ec2host` are.
        let is_product =
            piece.split_once(|c: char| c.is_ascii_digit()).is_some_and(|(start, end)| {
                (1..=2).contains(&start.len())
                    && [start, end].concat().chars().all(|c| c.is_ascii_lowercase())
                    && end.len() <= 10
            });
        piece.len() <= 3
            || is_product
            || stem.is_empty() && piece.len() <= MAX_DIGITS
            || piece.len() <= 6 && unit.len() <= 2 && is_letters(unit)
            || is_letters(stem) && piece.len() - stem.len() <= 2 && !is_random(stem.as_bytes())
    };
    let is_sentence = text.contains(' ');
    let is_separator = |c: char| {
        c.is_whitespace()
            || "_-./:,@+=*[]{}()<>|~%;'\"".contains(c)
            || is_sentence && "!?&".contains(c)
    };
    let has_only_words = text
        .split(is_separator)
        .all(|piece| piece.chars().all(char::is_alphanumeric) && is_word(piece));
    let is_header = ["bearer ", "basic ", "token "]
        .iter()
        .any(|scheme| text.to_lowercase().starts_with(scheme));
    let has_secret_setting = text
        .split([';', ' ', ','])
        .filter_map(|pair| pair.split_once('='))
        .any(|(name, _)| is_secret_name(name));
    // Short pieces can make up a key, as they do a licence's. A name has a real word among them.
    let has_real_word = text
        .split(is_separator)
        .any(|piece| piece.len() >= 5 && piece.chars().all(|c| c.is_ascii_lowercase()));
    let is_key = text.len() >= 16 && !has_real_word && is_random(text.as_bytes());
    has_only_words && !has_secret_setting && !is_key && !is_header && !has_login(text)
}

/// `text` without each `${NAME}` but for its default, or nothing if all of it is `$NAME`.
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
        let (inside, rest) = piece.split_once('}').unwrap_or_default();
        let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
        own += &if is_name(name) { format!("{default}{rest}") } else { format!("${piece}") };
    }
    own
}

//! What a piece of text looks like: random, a placeholder, a common word, a version, a path.

use super::bytes::{
    after, distinct_bytes, has_letter, is_one_of, is_word, mentions, mentions_any, prefix,
    prefix_len,
};

/// For each letter, those that often follow it in English words and in names in code.
const FOLLOWERS: [&[u8]; 26] = [
    b"bcdfgiklmnprstuvwxy",
    b"aeijlorsuy",
    b"acehikloprstuy",
    b"adegilorsuy",
    b"abcdefgilmnpqrstvwxy",
    b"aefilorstuy",
    b"aeghilnorsu",
    b"aeimortuy",
    b"abcdefglmnoprstvxz",
    b"aeosuw",
    b"aeinsw",
    b"adefilostuy",
    b"abdeilmopsuy",
    b"acdefgiklnopstuvy",
    b"abcdfgiklmnoprstuvwx",
    b"aehiloprstuy",
    b"lu",
    b"acdegiklmnorstuvy",
    b"acehikloprstuwy",
    b"acefhiloprstuy",
    b"abcdefgilmnprst",
    b"aeio",
    b"aehinors",
    b"aceimpt",
    b"elmnopst",
    b"aeio",
];

/// Text that marks a value as a sample, or as still to be filled in.
const PLACEHOLDER_MARKS: &[&str] = &[
    "${",
    "{{",
    "$(",
    "{}",
    "***",
    "...",
    "xxxx",
    "redacted",
    "your",
    "placeholder",
    "changeme",
    "change-me",
    "change_me",
    "example",
    "dummy",
    "-here",
    "_here",
    "replace",
    "\u{2026}",
];

const COMMON_WORDS: &[&str] = &[
    "true",
    "false",
    "none",
    "null",
    "nil",
    "undefined",
    "unknown",
    "required",
    "optional",
    "string",
    "default",
    "enabled",
    "disabled",
    "hidden",
    "password",
    "passwd",
    "pass",
    "pwd",
    "passphrase",
    "secret",
    "token",
    "test",
    "testing",
    "admin",
    "administrator",
    "root",
    "user",
    "username",
    "guest",
    "postgres",
    "localhost",
    "changeme",
    "development",
    "production",
    "staging",
    "foo",
    "bar",
    "baz",
    "foobar",
    "123456",
    "12345678",
    "123456789",
    "1234567890",
    "abcdefgh",
];

/// Words that a sentence has, and a passphrase does not.
const SENTENCE_WORDS: &str = "the and for not are was has can may any all new use that this with \
    from must will when used your should cannot none required invalid enter please string";

/// Whether a machine generated `text`, as opposed to a person naming something.
pub fn is_random(text: &[u8]) -> bool {
    let text = after(text, 0, 96);
    if text.len() < 8 || !has_letter(text) || distinct_bytes(text) < 5 {
        return false;
    }
    if text.len() >= 16 && is_hex_or_uuid(text) {
        return true;
    }
    let mut pairs = 0;
    let mut odd_pairs = 0;
    for &[first, second] in text.array_windows() {
        if !is_separator(first) && !is_separator(second) {
            pairs += 1;
            odd_pairs += usize::from(!is_natural_pair(first, second));
        }
    }
    // A name with abbreviations has odd pairs too, but most of it is still words.
    odd_pairs >= 3 && odd_pairs * 10 > pairs * 3 && bytes_in_words(text) * 10 < text.len() * 6
}

pub fn is_hex_or_uuid(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
}

fn is_separator(byte: u8) -> bool {
    b"_-./: ".contains(&byte)
}

/// How many bytes of `text` are in pronounceable runs of four letters or more.
fn bytes_in_words(text: &[u8]) -> usize {
    let runs = text.chunk_by(|&a, &b| a.is_ascii_alphabetic() && is_natural_pair(a, b));
    runs.map(<[u8]>::len).filter(|&length| length >= 4).sum()
}

/// Whether `second` often follows `first` in what people write.
fn is_natural_pair(first: u8, second: u8) -> bool {
    match (first, second) {
        (b'a'..=b'z' | b'A'..=b'Z', b'a'..=b'z') | (b'A'..=b'Z', b'A'..=b'Z') => {
            let followers = FOLLOWERS[usize::from(first.to_ascii_lowercase() - b'a')];
            followers.contains(&second.to_ascii_lowercase())
        }
        (b'0'..=b'9', b'0'..=b'9') | (0x80.., 0x80..) => true,
        _ => false,
    }
}

/// Whether `text` is plainly not the real value: `${TOKEN}`, `<password>`, `****`.
pub fn is_placeholder(text: &[u8]) -> bool {
    let text = after(text, 0, 128);
    is_template(text)
        || is_marked_as_sample(text)
        || distinct_bytes(text) < 3
        || text.starts_with(b"ENC[")
}

fn is_template(text: &[u8]) -> bool {
    match text {
        [] | [b'$' | b'#' | b'%' | b'{', b'{' | b'(', ..] | [b'<', b'%' | b'<', ..] => true,
        [b'<', .., b'>'] | [b'{', .., b'}'] | [b'[', .., b']'] | [b'%', .., b'%'] => true,
        [b'_', b'_', .., b'_', b'_'] => true,
        [sigil, name @ ..] => b"$<{%:@*&!".contains(sigil) && is_variable_name(name),
    }
}

fn is_variable_name(name: &[u8]) -> bool {
    let is_constant = name.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_');
    name.iter().all(|&byte| is_word(byte) || b".:/@%".contains(&byte))
        && (is_constant || !is_random(name))
}

/// A random value may have a short mark in it by chance, and vendors' samples end in EXAMPLE. So
/// only the plainest marks count in random text.
fn is_marked_as_sample(text: &[u8]) -> bool {
    mentions_any(text, PLACEHOLDER_MARKS)
        && (mentions(text, "redacted") || mentions(text, "xxxxxx") || !is_random(text))
}

/// Whether `text` is so common a word that masking it would hide nothing.
pub fn is_common(text: &[u8]) -> bool {
    is_one_of(text, COMMON_WORDS)
}

/// `1.2.3-rc1`, `^4.0.0`, `npm:4.0.0`: what a manifest gives for a package such as `auth-token`.
pub fn is_version(text: &[u8]) -> bool {
    let text = text.strip_prefix(b"npm:").or(text.strip_prefix(b"workspace:")).unwrap_or(text);
    let text = &text[prefix_len(text, |byte| b"^~<>=v".contains(&byte))..];
    let dotted = prefix(text, |byte| byte.is_ascii_digit() || byte == b'.');
    let mut numbers = dotted.split(|&byte| byte == b'.');
    text.len() < 32
        && numbers.clone().count() == 3
        && numbers.all(|number| (1..=4).contains(&number.len()))
}

/// Whether `text` is four or more plain words that do not make a sentence.
pub fn is_passphrase(text: &[u8]) -> bool {
    let is_plain = |word: &[u8]| {
        word.len() >= 3
            && word.iter().all(u8::is_ascii_lowercase)
            && !word.starts_with(b"pass")
            && !SENTENCE_WORDS.split(' ').any(|listed| listed.as_bytes() == word)
    };
    let mut words = text.trim_ascii_end().split(|&byte| byte == b' ');
    words.clone().nth(3).is_some() && words.all(is_plain)
}

pub fn is_path_or_url(text: &[u8]) -> bool {
    let starts_as_path =
        matches!(text, [b'/', ..] | [b'.' | b'~', b'/', ..] | [b'.', b'.', b'/', ..]);
    let is_windows_path = matches!(text, [_, b':', b'\\', ..]);
    let has_scheme = text.windows(3).take(16).any(|three| three == b"://");
    starts_as_path && !is_random(text) || is_windows_path || has_scheme
}

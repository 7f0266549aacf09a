//! What a piece of text looks like: random, a placeholder, a common word, a version, a path.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::bytes::{
    after, distinct_bytes, has_letter, is_one_of, is_word, mentions_any, prefix, prefix_len,
    suffix, suffix_len,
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

/// How identifiers start that their vendors mean to be published.
const PUBLIC_PREFIXES: &[&str] = &[
    "pk_live_",
    "pk_test_",
    "pk.eyJ",
    "pk-lf-",
    "phc_",
    "sb_publishable_",
    "age1",
    "ssh-",
    "AAAAC3Nza",
    "AAAAB3Nza",
    "AAAAE2Vj",
    "MIIBIjAN",
    "MIICIjAN",
    "MIGfMA0G",
    "MFkwEwYH",
    "MCowBQYD",
    "sha256-",
    "sha384-",
    "sha512-",
    "sha256:",
];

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

/// Whether `text` could be a word of a sentence or the name of a folder: `bookstore`, `my_shop`,
/// `password1`. A passphrase is too long for that, and `Tangerine42` too unusual.
pub fn is_ordinary_name(text: &[u8]) -> bool {
    let (stem, number) = text.split_at(text.len() - suffix_len(text, |byte| byte.is_ascii_digit()));
    if text.len() > 20 || !number.is_empty() {
        return number.len() == 1 && is_common(stem);
    }
    let words = stem.split(|byte| b"_-".contains(byte));
    let is_plain = |word: &[u8]| match word {
        [first, rest @ ..] => {
            first.is_ascii_alphabetic() && rest.iter().all(u8::is_ascii_lowercase)
        }
        [] => false,
    };
    let odd_pairs =
        words.clone().flat_map(<[u8]>::array_windows).filter(|&&[a, b]| !is_natural_pair(a, b));
    words.clone().count() <= 3
        && words.clone().all(is_plain)
        && odd_pairs.count() <= text.len() / 10 + 1
}

/// Such as a publishable key, a public key or a checksum.
pub fn is_public_identifier(text: &[u8]) -> bool {
    PUBLIC_PREFIXES.iter().any(|prefix| text.starts_with(prefix.as_bytes()))
        || text.ends_with(b".apps.googleusercontent.com")
}

pub fn is_hex_or_uuid(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
}

fn is_separator(byte: u8) -> bool {
    matches!(byte, b'_' | b'-' | b'.' | b'/' | b':' | b' ')
}

/// How many bytes of `text` are in pronounceable runs of four letters or more.
fn bytes_in_words(text: &[u8]) -> usize {
    let runs = text.chunk_by(|&a, &b| a.is_ascii_alphabetic() && is_natural_pair(a, b));
    runs.map(<[u8]>::len).filter(|&length| length >= 4).sum()
}

/// For each letter, a bit for each of its `FOLLOWERS`.
static FOLLOWER_BITS: LazyLock<[u32; 26]> = LazyLock::new(|| {
    FOLLOWERS.map(|letters| letters.iter().fold(0, |bits, letter| bits | 1 << (letter - b'a')))
});

/// Whether `second` often follows `first` in what people write.
fn is_natural_pair(first: u8, second: u8) -> bool {
    let index = |letter: u8| (letter | 0x20) - b'a';
    match (first, second) {
        (b'a'..=b'z' | b'A'..=b'Z', b'a'..=b'z') | (b'A'..=b'Z', b'A'..=b'Z') => {
            FOLLOWER_BITS[usize::from(index(first))] >> index(second) & 1 == 1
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
    static MARKS: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let mut builder = AhoCorasick::builder();
        builder.ascii_case_insensitive(true).prefilter(false);
        builder.build(PLACEHOLDER_MARKS).expect("the marks are few and short")
    });
    MARKS.is_match(text)
        && (mentions_any(text, &["redacted", "xxxxxx", "***"])
            || has_interpolation(text)
            || !is_random(text))
}

/// Whether `text` has a `${name}` in it.
fn has_interpolation(text: &[u8]) -> bool {
    memchr::memmem::find(text, b"${").is_some_and(|at| text[at..].contains(&b'}'))
}

/// Whether `text` is so common a word that masking it would hide nothing.
pub fn is_common(text: &[u8]) -> bool {
    is_one_of(text, COMMON_WORDS)
}

/// `1.2.3-rc1`, `^4.0.0`, `npm:other@4`: what a manifest gives for a package such as `auth-token`.
pub fn is_version(text: &[u8]) -> bool {
    const PROTOCOLS: [&str; 8] =
        ["npm:", "jsr:", "workspace:", "catalog:", "file:", "link:", "patch:", "github:"];
    if PROTOCOLS.iter().any(|protocol| text.starts_with(protocol.as_bytes())) {
        return true;
    }
    let text = suffix(text, |byte| byte != b'@');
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
    // base64 may start with a slash, but has no dot.
    starts_as_path && (text.contains(&b'.') || !is_random(text)) || is_windows_path || has_scheme
}

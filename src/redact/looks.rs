//! What a piece of text looks like: random, a placeholder, a common word.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use zeroize::Zeroizing;

/// How many bytes at the start of `text` pass `test`.
pub fn run(text: &[u8], test: impl Fn(u8) -> bool) -> usize {
    text.iter().position(|&byte| !test(byte)).unwrap_or(text.len())
}

/// How many bytes at the end of `text` pass `test`.
pub fn run_back(text: &[u8], test: impl Fn(u8) -> bool) -> usize {
    text.iter().rev().position(|&byte| !test(byte)).unwrap_or(text.len())
}

/// At most `most` bytes from `at` on, within the line.
pub fn ahead(text: &[u8], at: usize, most: usize) -> &[u8] {
    let part = &text[at..text.len().min(at + most)];
    &part[..memchr::memchr(b'\n', part).unwrap_or(part.len())]
}

/// At most `most` bytes before `at`, within the line.
pub fn behind(text: &[u8], at: usize, most: usize) -> &[u8] {
    let part = &text[at.saturating_sub(most)..at];
    &part[memchr::memrchr(b'\n', part).map_or(0, |newline| newline + 1)..]
}

pub fn contains(text: &[u8], part: &str) -> bool {
    let part = part.as_bytes();
    let is_part =
        |window: &[u8]| window[0] | 0x20 == part[0] | 0x20 && window.eq_ignore_ascii_case(part);
    text.windows(part.len()).any(is_part)
}

/// Whether `word` is one of the words in `list`, in any case.
#[inline(always)]
pub fn is_among(word: &[u8], list: &[&str]) -> bool {
    list.iter().any(|listed| word.eq_ignore_ascii_case(listed.as_bytes()))
}

/// Asked with one look-up, where comparisons would branch on every byte.
pub struct ByteSet([bool; 256]);

impl ByteSet {
    pub const fn of(bytes: &[u8]) -> Self {
        Self([false; 256]).and(bytes)
    }

    pub const fn and_alphanumeric(self) -> Self {
        self.and(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")
    }

    const fn and(mut self, mut bytes: &[u8]) -> Self {
        while let [byte, rest @ ..] = bytes {
            (self.0[*byte as usize], bytes) = (true, rest);
        }
        self
    }

    pub fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }
}

pub fn is_word(byte: u8) -> bool {
    static WORD: ByteSet = ByteSet::of(b"_-").and_alphanumeric();
    WORD.has(byte)
}

pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

pub fn has_digit(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit)
}

/// The length of the escape that ends `text`, such as `\n`, `%3D` or a colour code written out.
pub fn escape_at_end(text: &[u8]) -> Option<usize> {
    match text {
        [.., b'\\', b'n' | b'r' | b't'] => Some(2),
        [.., b'%', a, b] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit() => Some(3),
        [.., b'\\', b'u', b'0', b'0', b'0'..=b'9', b] if b.is_ascii_hexdigit() => Some(6),
        [.., b'[' | b';', b'0'..=b'9', b'm'] => Some(3),
        [.., b'[' | b';', b'0'..=b'9', b'0'..=b'9', b'm'] => Some(4),
        _ => None,
    }
}

/// Whether a machine made `text` up, as opposed to a person naming something.
pub fn is_random(text: &[u8]) -> bool {
    let text = &text[..text.len().min(96)];
    if text.len() < 8 || !text.iter().any(u8::is_ascii_alphabetic) || distinct(text) < 5 {
        return false;
    }
    if text.len() >= 16 && text.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-') {
        return true;
    }
    let pairs = text.windows(2).filter(|pair| !pair.iter().any(|byte| b"_-./: ".contains(byte)));
    let (all, odd) = pairs.fold((0, 0), |(all, odd), pair| {
        (all + 1, odd + usize::from(!is_natural(pair[0], pair[1])))
    });
    // A name with abbreviations has odd pairs too, but most of it is still words.
    let words = text
        .chunk_by(|a, b| a.is_ascii_alphabetic() && is_natural(*a, *b))
        .filter(|word| word.len() >= 4);
    odd >= 3 && odd * 10 > all * 3 && words.map(<[u8]>::len).sum::<usize>() * 10 < text.len() * 6
}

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

fn is_natural(first: u8, second: u8) -> bool {
    let follows = || {
        FOLLOWERS[usize::from(first.to_ascii_lowercase() - b'a')]
            .contains(&second.to_ascii_lowercase())
    };
    match (first, second) {
        (b'a'..=b'z' | b'A'..=b'Z', b'a'..=b'z') | (b'A'..=b'Z', b'A'..=b'Z') => follows(),
        (b'0'..=b'9', b'0'..=b'9') | (0x80.., 0x80..) => true,
        _ => false,
    }
}

pub fn distinct(text: &[u8]) -> u32 {
    text.iter().fold(0u128, |seen, byte| seen | 1 << (byte & 127)).count_ones()
}

/// Whether `text` stands where a secret would, and says so: `${TOKEN}`, `<password>`, `****`.
pub fn is_placeholder(text: &[u8]) -> bool {
    let text = &text[..text.len().min(128)];
    let is_name = |name: &[u8]| {
        name.iter().all(|&byte| is_word(byte) || b".:/@%".contains(&byte))
            && (!is_random(name)
                || name.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_'))
    };
    let is_template = match text {
        [] | [b'$' | b'#' | b'%' | b'{', b'{' | b'(', ..] | [b'<', b'%' | b'<', ..] => true,
        [b'<', .., b'>']
        | [b'{', .., b'}']
        | [b'[', .., b']']
        | [b'%', .., b'%']
        | [b'_', b'_', .., b'_', b'_'] => true,
        [b'$' | b'<' | b'{' | b'%' | b':' | b'@' | b'*' | b'&' | b'!', name @ ..] => is_name(name),
        _ => false,
    };
    let marks = [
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
    // A random value may hold a short mark by chance, and vendors' samples end in EXAMPLE.
    let is_marked = marks.iter().any(|mark| contains(text, mark))
        && (contains(text, "redacted") || contains(text, "xxxxxx") || !is_random(text));
    is_template || is_marked || distinct(text) < 3 || text.starts_with(b"ENC[")
}

/// Whether `text` is too common a word for hiding it to hide anything.
pub fn is_common(text: &[u8]) -> bool {
    let words = [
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
    is_among(text, &words)
}

/// `1.2.3-rc1`, `^4.0.0`, `npm:4.0.0`: what a manifest gives for a package such as `auth-token`.
pub fn is_version(text: &[u8]) -> bool {
    let protocols = [&b"npm:"[..], b"workspace:"];
    let text = protocols.iter().find_map(|start| text.strip_prefix(*start)).unwrap_or(text);
    let text = &text[run(text, |byte| b"^~<>=v".contains(&byte))..];
    let numbers = &text[..run(text, |byte| byte.is_ascii_digit() || byte == b'.')];
    let mut parts = numbers.split(|&byte| byte == b'.');
    text.len() < 32 && parts.clone().count() == 3 && parts.all(|part| (1..=4).contains(&part.len()))
}

/// Four or more plain words with no grammar between them, as a passphrase has and a sentence not.
pub fn is_phrase(text: &[u8]) -> bool {
    const GRAMMAR: &str = "the and for not are was has can may any all new use that this with from \
        must will when used your should cannot none required invalid enter please string";
    let mut words = text.trim_ascii_end().split(|&byte| byte == b' ');
    let is_plain = |word: &[u8]| {
        word.len() >= 3
            && word.iter().all(u8::is_ascii_lowercase)
            && !word.starts_with(b"pass")
            && !GRAMMAR.split(' ').any(|listed| listed.as_bytes() == word)
    };
    words.clone().nth(3).is_some() && words.all(is_plain)
}

/// The `user:password` of which `text` is the base64.
pub fn login(text: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let login = Zeroizing::new(STANDARD.decode(text).ok()?);
    let user = run(&login, |byte| is_word(byte) || b".@$+".contains(&byte));
    let is_text = login.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    (user > 0 && login.get(user) == Some(&b':') && is_text).then_some(login)
}

pub fn is_path_or_url(text: &[u8]) -> bool {
    let is_path = [&b"/"[..], b"./", b"../", b"~/"].iter().any(|start| text.starts_with(start))
        && !is_random(text);
    is_path
        || text.get(1..3) == Some(b":\\")
        || text.windows(3).take(16).any(|three| three == b"://")
}

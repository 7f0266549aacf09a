//! What the name of a setting or a variable says about its value. The words are in `names.txt`.

use std::sync::LazyLock;

use super::bytes::{before, is_word, suffix_len};

/// In the order of how little the value has to look like a secret.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum NameKind {
    /// `key`, `salt`: only a long, random value is a secret.
    Vague,
    /// `credentials`, `SECRET_STRIPE`: a value is a secret if it is no word or name.
    Credential,
    Token,
    /// People choose these, so they need not look random.
    Password,
    /// This may have spaces too.
    Passphrase,
}

/// The roles of `names.txt`.
#[derive(Clone, Copy)]
enum Role {
    Passphrase,
    Password,
    Token,
    Credential,
    Key,
    Vague,
    Webhook,
    Filler,
    Attribute,
    SecretKey,
    PublicKey,
    PublicToken,
    OtherPass,
}

/// In the order of `Role`.
const ROLE_NAMES: &str = "passphrase password token credential key vague webhook filler attribute secret-key \
    public-key public-token other-pass";
/// Of a longer word, only the end is looked at.
const MAX_WORD: usize = 16;

/// A set of roles, with a bit for each.
#[derive(Clone, Copy, Default)]
struct Roles(u16);

impl Roles {
    fn has(self, role: Role) -> bool {
        self.0 & 1 << role as u16 != 0
    }
}

/// Each word is packed into a number, so that comparing two takes one step.
struct Words {
    /// In order.
    whole: Vec<(u128, Roles)>,
    /// Those that may be joined to others, each with a mask for its length.
    endings: Vec<(u128, u128, Roles)>,
}

static WORDS: LazyLock<Words> = LazyLock::new(|| {
    let mut whole = std::collections::BTreeMap::<u128, Roles>::new();
    let mut endings = Vec::new();
    for line in include_str!("names.txt").lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split_whitespace();
        let Some(role) = words.next() else { continue };
        let bit = 1 << ROLE_NAMES.split(' ').position(|name| name == role).expect("it is a role");
        for word in words {
            let plain = word.trim_start_matches('*').as_bytes();
            whole.entry(pack(plain)).or_default().0 |= bit;
            if word.starts_with('*') {
                endings.push((pack(plain), (1 << (8 * plain.len())) - 1, Roles(bit)));
            }
        }
    }
    Words { whole: whole.into_iter().collect(), endings }
});

fn pack(word: &[u8]) -> u128 {
    let end = before(word, word.len(), MAX_WORD);
    end.iter().fold(0, |packed, letter| packed << 8 | u128::from(letter | 0x20))
}

fn roles(word: &[u8]) -> Roles {
    let packed = pack(word);
    if let Ok(index) = WORDS.whole.binary_search_by_key(&packed, |(word, _)| *word) {
        return WORDS.whole[index].1;
    }
    let ending = WORDS.endings.iter().find(|(ending, mask, _)| packed & mask == *ending);
    ending.map_or(Roles::default(), |(.., roles)| *roles)
}

pub fn is_name_byte(byte: u8) -> bool {
    is_word(byte) || byte == b'.'
}

pub fn is_secret_name(name: &[u8]) -> bool {
    classify(name) >= Some(NameKind::Token)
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

/// Goes by the last words of `name`. `None` if they suggest no secret.
pub fn classify(name: &[u8]) -> Option<NameKind> {
    let mut words = words_backwards(name)
        .map(|word| (word, roles(word)))
        .skip_while(|(_, roles)| roles.has(Role::Filler));
    let (last_word, last) = words.next()?;
    let (previous_word, previous) = words.next().unwrap_or_default();

    if last.has(Role::Passphrase) {
        Some(NameKind::Passphrase)
    } else if last.has(Role::Password) {
        kind_of_password(previous_word, last_word)
    } else if last.has(Role::Token) {
        let is_public = previous.has(Role::PublicToken) && last_word.len() == "token".len();
        (!is_public).then_some(NameKind::Token)
    } else if last.has(Role::Key) {
        let is_plural = last_word.last().is_some_and(|letter| letter.eq_ignore_ascii_case(&b's'));
        let owner = roles(owner(previous_word, last_word, if is_plural { "keys" } else { "key" }));
        if owner.has(Role::SecretKey) && !is_plural {
            return Some(NameKind::Token);
        }
        (!owner.has(Role::PublicKey)).then_some(NameKind::Vague)
    } else if last.has(Role::Credential) {
        Some(NameKind::Credential)
    } else if last.has(Role::Vague) || last_word == b"PAT" && !previous_word.is_empty() {
        Some(NameKind::Vague)
    } else if last.has(Role::Attribute) || previous.has(Role::Attribute) {
        None
    } else {
        // The name says what the secret is for: `SECRET_STRIPE`, `passwordForAdmin`, `API_KEY_EU`.
        let earlier = words.next().unwrap_or_default().1;
        let is_secret = |word: Roles| word.has(Role::Password) || word.has(Role::Token);
        let is_key = previous.has(Role::Key) && earlier.has(Role::SecretKey);
        (is_secret(previous) || is_secret(earlier) || is_key).then_some(NameKind::Credential)
    }
}

fn kind_of_password(previous: &[u8], last: &[u8]) -> Option<NameKind> {
    if !before(last, last.len(), 4).eq_ignore_ascii_case(b"pass") {
        // On its own, `PWD` is mostly the working directory.
        let is_directory = previous.is_empty() && matches!(last, b"PWD" | b"OLDPWD");
        return Some(if is_directory { NameKind::Credential } else { NameKind::Password });
    }
    // `dbPass` and `MYSQLPASS` are passwords, `renderPass` and `bypass` are not, and `pass` may be.
    match owner(previous, last, "pass") {
        [] => Some(NameKind::Credential),
        owner => (!roles(owner).has(Role::OtherPass)).then_some(NameKind::Password),
    }
}

/// The word before `ending`, whether that is joined to it in `last` or is the `previous` one.
fn owner<'a>(previous: &'a [u8], last: &'a [u8], ending: &str) -> &'a [u8] {
    if last.len() > ending.len() { &last[..last.len() - ending.len()] } else { previous }
}

/// Such as `SLACK_WEBHOOK_URL`.
pub fn names_secret_url(name: &[u8]) -> bool {
    words_backwards(name).take(2).any(|word| roles(word).has(Role::Webhook))
}

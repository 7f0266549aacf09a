//! Knows the words that announce a secret, and hands each one in a text to its finder.

use super::sieve::{FINGERPRINT, Fingerprints, Sieve};
use super::{Findings, Rules, assignment, command_line, header, private_key, shapes, url};
use crate::registry::Class;

/// A finder takes the text and where the word starts. It returns where its finding ends, so that
/// nothing in that is looked at again; or 0.
type Finder = fn(&[u8], usize, &Rules, &mut Findings) -> usize;

/// A word in either case, its group in the sieve, the class that it needs, and its finder.
///
/// The sieve lets through any mixture of the first letters of a group's words, so a group holds
/// words that do not mix into common ones: these let the least through in source code and logs.
/// Groups bear on speed only.
const WORDS: [(&str, u8, Option<Class>, Finder); 30] = [
    // Which class a name belongs to is known only once it has been read whole.
    ("key", 2, None, key),
    ("pwd", 7, None, assignment::find),
    ("psk", 7, None, assignment::find),
    ("_pw", 5, None, assignment::find),
    ("pass", 0, None, assignment::find),
    ("_pat", 5, None, assignment::find),
    ("secret", 0, None, assignment::find),
    ("cred", 6, None, assignment::find),
    ("oken", 4, None, assignment::find),
    ("auth", 6, None, assignment::find),
    ("sig=", 0, None, assignment::find),
    ("ure=", 1, None, assignment::find),
    ("ode=", 1, None, assignment::find),
    ("earer ", 4, Some(Class::Header), header::bearer),
    ("ookie", 1, Some(Class::Header), header::cookies),
    ("://", 2, Some(Class::Url), url::find),
    (":\\/\\/", 2, Some(Class::Url), url::find),
    ("@tcp(", 0, Some(Class::Url), url::find_without_scheme),
    (":thin:", 1, Some(Class::Url), url::find_oracle),
    (":543", 7, Some(Class::Url), url::find_pgpass),
    (":6432:", 7, Some(Class::Url), url::find_pgpass),
    (":*:", 2, Some(Class::Url), url::find_pgpass),
    ("-lines:", 4, Some(Class::PrivateKey), private_key::find),
    ("by '", 6, Some(Class::Assignment), command_line::sql),
    (" -u", 3, Some(Class::Assignment), command_line::find),
    (" -p", 3, Some(Class::Assignment), command_line::find),
    (" -a", 3, Some(Class::Assignment), command_line::find),
    ("curl ", 6, None, command_line::curl),
    ("7q~", 5, None, shapes::find_inner),
    ("8q~", 5, None, shapes::find_inner),
];

fn key(text: &[u8], at: usize, rules: &Rules, found: &mut Findings) -> usize {
    match rules.has(Class::PrivateKey) && text[..at].ends_with(b"PRIVATE ") {
        true => private_key::find(text, at, rules, found),
        false => assignment::find(text, at, rules, found),
    }
}

/// For each of a word's first bytes, by its value, the words that have it there.
static STARTS: [[u32; 256]; FINGERPRINT] = {
    let (mut starts, mut each) = ([[0; 256]; FINGERPRINT], 0);
    while each < WORDS.len() * FINGERPRINT * 256 {
        let (index, offset, byte) =
            (each / 256 / FINGERPRINT, each / 256 % FINGERPRINT, each as u8);
        let word = WORDS[index].0.as_bytes();
        if offset >= word.len() || word[offset] == byte.to_ascii_lowercase() {
            starts[offset][byte as usize] |= 1 << index;
        }
        each += 1;
    }
    starts
};

pub static FINGERPRINTS: Fingerprints = {
    let (mut fingerprints, mut each) = ([[[0; 16]; 2]; FINGERPRINT], 0);
    while each < WORDS.len() * FINGERPRINT * 256 {
        let (index, offset, byte) =
            (each / 256 / FINGERPRINT, each / 256 % FINGERPRINT, each % 256);
        if STARTS[offset][byte] & 1 << index != 0 {
            fingerprints[offset][0][byte & 15] |= 1 << WORDS[index].1;
            fingerprints[offset][1][byte >> 4] |= 1 << WORDS[index].1;
        }
        each += 1;
    }
    fingerprints
};

pub fn find(text: &[u8], sieve: &Sieve, rules: &Rules, found: &mut Findings) {
    // No two words have the same start.
    let words = |at: usize| {
        text.get(at..).and_then(<[u8]>::first_chunk::<FINGERPRINT>).map_or(0, |start| {
            STARTS.iter().zip(start).fold(!0u32, |all, (by, &byte)| all & by[byte as usize])
        })
    };
    let mut done = 0;
    for at in sieve.places(sieve.keyword.iter().copied(), |at| words(at) != 0) {
        let at = at as usize;
        if let Some((word, _, class, finder)) = WORDS.get(words(at).trailing_zeros() as usize)
            && at >= done
            && text
                .get(at..at + word.len())
                .is_some_and(|is| is.eq_ignore_ascii_case(word.as_bytes()))
            && class.is_none_or(|class| rules.has(class))
        {
            done = finder(text, at, rules, found);
        }
    }
}

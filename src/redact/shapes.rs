//! Finds the tokens that `shapes.txt` describes.
//!
//! Every token is a long run of a few kinds of character, and ordinary text has few such runs.
//! Only there are the shapes' literals looked up.

use std::ops::Range;
use std::sync::LazyLock;

use super::looks::{self, ByteSet, escape_at_end, is_word, run, run_back};
use super::sieve::{self, Sieve};
use super::{Findings, Rules};
use crate::registry::Class;

/// Alibaba's and Stripe's shortest tokens are this long.
const SHORTEST_RUN: u32 = 16;
const LONGEST_RUN: usize = 16 << 10;

#[derive(Clone)]
enum Piece {
    Text(String),
    Run { has: fn(u8) -> bool, least: usize, most: usize },
}

struct Shape {
    name: &'static str,
    pieces: Vec<Piece>,
    /// The piece that is looked up.
    anchor: usize,
    /// The length of the start that stays.
    kept: usize,
}

/// A line of the file is parsed only when its literal turns up.
struct Entry {
    /// The `key` of its literal.
    start: u32,
    name: &'static str,
    text: String,
    shape: std::sync::OnceLock<Shape>,
}

struct Table {
    /// In the order of `start`, and for each in the order of the file.
    entries: Vec<Entry>,
    /// By the hash of four bytes, whether a literal may start with them.
    marks: Box<[u8; 1 << 15]>,
}

/// The literal starts its token, or lies further in.
const LEADING: u8 = 1;
const INNER: u8 = 2;

/// A word after one of these may start with the rest of an escape, as in `\n` and `%20`.
static GLUE: ByteSet = ByteSet::of(b"\\%[;");

fn key(literal: &[u8]) -> u32 {
    u32::from_le_bytes([literal[0], literal[1], literal[2], 0])
}

fn slot(four: [u8; 4]) -> usize {
    (u32::from_le_bytes(four).wrapping_mul(0x9e37_79b1) >> 17) as usize
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table { entries: Vec::new(), marks: Box::new([0; 1 << 15]) };
    for (name, shape) in include_str!("shapes.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once(' '))
    {
        for text in alternatives(shape.trim_start()) {
            let mut literals =
                text.trim_start_matches('<').split('}').filter_map(|piece| piece.split('{').next());
            let literal = literals
                .find(|literal| literal.len() >= 3)
                .expect("a shape has a literal")
                .as_bytes();
            let (start, [a, b, c]) = (key(literal), [literal[0], literal[1], literal[2]]);
            for fourth in literal.get(3).map_or(b'+'..=b'z', |&known| known..=known) {
                table.marks[slot([a, b, c, fourth])] |=
                    if text.starts_with('{') { INNER } else { LEADING };
            }
            table.entries.push(Entry { start, name, text, shape: Default::default() });
        }
    }
    table.entries.sort_by_key(|entry| entry.start);
    table
});

fn alternatives(shape: &str) -> Vec<String> {
    let Some((before, (choices, after))) =
        shape.split_once('(').and_then(|(before, rest)| Some((before, rest.split_once(')')?)))
    else {
        return vec![shape.to_owned()];
    };
    choices.split('|').flat_map(|choice| alternatives(&[before, choice, after].concat())).collect()
}

impl Shape {
    fn parse(name: &'static str, text: &str) -> Self {
        let kept = text.find('>').map_or(0, |end| end - 1);
        let mut pieces = Vec::new();
        for part in text.replace(['<', '>'], "").split_terminator('}') {
            let (literal, run) = part.split_once('{').unwrap_or((part, ""));
            pieces.extend((!literal.is_empty()).then(|| Piece::Text(literal.to_owned())));
            if let Some((alphabet, length)) = run.split_once(':') {
                let number = |digits: &str| digits.parse().expect("a length is a number");
                let (least, most) = match (length.strip_suffix('+'), length.split_once('-')) {
                    (Some(least), _) => (number(least), LONGEST_RUN),
                    (_, Some((least, most))) => (number(least), number(most)),
                    _ => (number(length), number(length)),
                };
                pieces.push(Piece::Run { has: alphabet_named(alphabet), least, most });
            }
        }
        let anchor = pieces
            .iter()
            .position(|piece| matches!(piece, Piece::Text(text) if text.len() >= 3))
            .unwrap_or(0);
        Self { name, pieces, anchor, kept }
    }

    /// The token whose anchor is at `at`.
    fn matches(&self, text: &[u8], at: usize) -> Option<Range<usize>> {
        let (mut start, mut end) = (at, at);
        for piece in self.pieces[..self.anchor].iter().rev() {
            start -= match piece {
                Piece::Text(literal) => {
                    text[..start].ends_with(literal.as_bytes()).then_some(literal.len())?
                }
                Piece::Run { has, least, most } => {
                    Some(run_back(&text[start.saturating_sub(*most)..start], has))
                        .filter(|n| n >= least)?
                }
            };
        }
        let before = &text[..start];
        // Telegram's URLs have `bot` right before the token.
        let starts_word = !before.last().is_some_and(u8::is_ascii_alphanumeric)
            || escape_at_end(before).is_some()
            || self.anchor > 0 && before.ends_with(b"/bot");
        if !starts_word
            || before.ends_with(b"\\")
                && !text[start].is_ascii_uppercase()
                && b"bfnrtu".contains(&text[start])
        {
            return None;
        }
        for piece in &self.pieces[self.anchor..] {
            end += match piece {
                Piece::Text(literal) => {
                    text[end..].starts_with(literal.as_bytes()).then_some(literal.len())?
                }
                Piece::Run { has, least, most } => {
                    Some(run(&text[end..text.len().min(end + most)], has)).filter(|n| n >= least)?
                }
            };
        }
        // A full stop ends the sentence, not the token, and padding is part of it.
        end -= run_back(&text[at..end], |byte| byte == b'.');
        let padding = run(looks::ahead(text, end, 2), |byte| byte == b'=');
        let next = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
        let is_in_base64 = || {
            before.last().is_some_and(|byte| b"+/".contains(byte))
                && run_back(&before[start.saturating_sub(24)..], looks::is_base64) == 24
                && looks::is_random(&before[start - 24..])
        };
        let whole = start + self.kept..if next(end + padding) { end } else { end + padding };
        (!next(end) && !is_in_base64() && self.is_plausible(&text[start..end])).then_some(whole)
    }

    /// Not `ghp_xxxx…`, and not a long name such as `sk-proj-notes-for-the-new-planning-page`.
    fn is_plausible(&self, token: &[u8]) -> bool {
        let literal = |piece: &Piece| if let Piece::Text(text) = piece { text.len() } else { 0 };
        let (lead, body) = token.split_at(literal(&self.pieces[0]).min(token.len()));
        let is_distinctive = lead.len() >= 4
            && lead.iter().any(|byte| b"_-".contains(byte))
            && lead != b"key-"
            && lead != b"API-"
            && lead != b"api-"
            && lead != b"secret_";
        let is_blank = body.iter().all(|byte| b"xX0_-.".contains(byte));
        let is_name = !looks::has_digit(body)
            && body.iter().filter(|byte| b"_-./".contains(byte)).count() >= 2
            && !looks::is_random(body);
        let dense =
            body.iter().filter(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit()).count();
        let is_constant = body.contains(&b'_') && !body.iter().any(u8::is_ascii_lowercase);
        let is_made_up = looks::distinct(body) >= 8
            && (looks::is_random(body) || dense * 4 >= body.len() && !is_constant);
        !is_blank
            && !is_name
            && (is_distinctive
                || is_made_up
                || ["private-key", "jwt"].contains(&self.name)
                || lead == b"AKIA")
    }
}

fn alphabet_named(name: &str) -> fn(u8) -> bool {
    match name {
        "digit" => |byte| byte.is_ascii_digit(),
        "hex" => |byte| byte.is_ascii_hexdigit(),
        "alpha" => |byte| byte.is_ascii_alphabetic(),
        "upper" => |byte| byte.is_ascii_uppercase() || byte.is_ascii_digit(),
        "lower" => |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(),
        "alnum" => |byte| byte.is_ascii_alphanumeric(),
        "word" => |byte| byte.is_ascii_alphanumeric() || byte == b'_',
        "url" => is_word,
        "dots" => |byte| is_word(byte) || byte == b'.' || byte == b'~',
        "b64" => |byte| is_word(byte) || byte == b'+' || byte == b'/',
        _ => unreachable!("shapes.txt names no other alphabet"),
    }
}

pub fn find(text: &[u8], sieve: &Sieve, rules: &Rules, found: &mut Findings) {
    let both = || sieve.alphanumeric.array_windows().zip(sieve.token.array_windows());
    // Every 64th byte counts as a start, which saves a carry. `matches` looks at the byte before.
    let starts = both()
        .map(|([here, _], token)| here & !(here << 1) & sieve::starts_run(token, SHORTEST_RUN));
    // Short, plain output never builds the table.
    if starts.clone().all(|word| word == 0) {
        return;
    }
    // Literals that failed in a very long word. Trying each again in it would take quadratic time.
    let (table, mut done, mut missed) = (&*TABLE, 0, Vec::new());
    let is_glued = |at: usize| text.get(at.wrapping_sub(1)).is_some_and(|&byte| GLUE.has(byte));
    for at in sieve.places(starts, |at| table.probe(text, at, LEADING) | is_glued(at)) {
        let at = at as usize;
        for start in at..at + if is_glued(at) { 6 } else { 1 } {
            if start >= done && table.probe(text, start, LEADING) {
                missed.retain(|(_, until)| start < *until);
                if missed.iter().any(|(literal, _)| *literal == key(&text[start..])) {
                    continue;
                }
                done = table.token(text, start, rules, found);
                let length = if done == 0 {
                    run(&text[start..text.len().min(start + LONGEST_RUN)], is_word)
                } else {
                    0
                };
                missed.extend((length > 256).then(|| (key(&text[start..]), start + length)));
            }
        }
    }

    // A few shapes start with random text. Their literal ends a word, or lies deep in base64.
    let before_ends = both().map(|(word @ [here, next], [token, next_token])| {
        sieve::starts_run(word, 8) & ((token & !here) >> 8 | (next_token & !next) << 56)
    });
    let before_depths = sieve.base64.array_windows().map(|words| sieve::starts_run(words, 32));
    let is_after = |lead: usize| move |start: usize| table.probe(text, start + lead, INNER);
    for (places, lead) in [
        (sieve.places(before_ends, is_after(8)), 8),
        (sieve.places(before_depths, is_after(32)), 32),
    ] {
        let mut done = 0;
        for at in places.into_iter().map(|start| start as usize + lead) {
            if at >= done {
                done = table.token(text, at, rules, found);
            }
        }
    }
}

/// For a literal that has too little before it for the sieve, and so is a keyword.
pub fn find_inner(text: &[u8], at: usize, rules: &Rules, found: &mut Findings) -> usize {
    TABLE.token(text, at, rules, found)
}

impl Table {
    #[inline(always)]
    fn probe(&self, text: &[u8], at: usize, mark: u8) -> bool {
        text.get(at..)
            .and_then(<[u8]>::first_chunk)
            .is_some_and(|four| self.marks[slot(*four)] & mark != 0)
    }

    /// Masks the token whose literal is at `at`, and returns its end; or 0.
    #[cold]
    fn token(&self, text: &[u8], at: usize, rules: &Rules, found: &mut Findings) -> usize {
        let start = key(&text[at..]);
        let first = self.entries.partition_point(|entry| entry.start < start);
        for entry in self.entries[first..].iter().take_while(|entry| entry.start == start) {
            let class = match entry.name {
                "jwt" => Class::Jwt,
                "private-key" => Class::PrivateKey,
                _ => Class::Vendor,
            };
            let shape = entry.shape.get_or_init(|| Shape::parse(entry.name, &entry.text));
            if let Some(token) = shape.matches(text, at).filter(|_| rules.has(class)) {
                found.add(token.clone(), shape.name);
                return token.end;
            }
        }
        0
    }
}

#[cfg(test)]
/// For each shape, its name and a token that `pick` fills in.
pub fn samples(mut pick: impl FnMut(&[u8]) -> u8) -> Vec<(&'static str, Vec<u8>)> {
    let mut fill = |piece: &Piece| match piece {
        Piece::Text(text) => text.clone().into_bytes(),
        Piece::Run { has, least, most } => {
            let alphabet: Vec<u8> =
                (0..128).filter(|&byte| has(byte) && byte.is_ascii_alphanumeric()).collect();
            (0..(least + 8).min(*most)).map(|_| pick(&alphabet)).collect()
        }
    };
    TABLE
        .entries
        .iter()
        .map(|entry| {
            (
                entry.name,
                Shape::parse(entry.name, &entry.text).pieces.iter().flat_map(&mut fill).collect(),
            )
        })
        .collect()
}

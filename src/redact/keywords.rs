//! Finds the words that announce a secret, in one vectorised pass, and hands each to its finder.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::{Findings, Rules, assignment, command_line, header, private_key, url};
use crate::registry::Class;

/// A finder takes the text and where the word starts. It returns where its finding ends, so that
/// nothing in that is looked at again; or 0.
type Finder = fn(&[u8], usize, &Rules, &mut Findings) -> usize;

const FINDERS: [(&[&str], Option<Class>, Finder); 9] = [
    (&["Private-Lines"], Some(Class::PrivateKey), private_key::find),
    (&["KEY"], None, key),
    (&["://"], Some(Class::Url), url::find),
    (&["@tcp("], Some(Class::Url), url::find_without_scheme),
    (&["earer "], Some(Class::Header), header::bearer),
    (&["ookie", "OOKIE"], Some(Class::Header), header::cookies),
    (
        &["curl ", "mysql", "login ", "redis-cli", "sshpass "],
        Some(Class::Assignment),
        command_line::find,
    ),
    (&["IDENTIFIED BY", "identified by"], Some(Class::Assignment), command_line::sql),
    // Which class a name belongs to is known only once it has been read whole.
    (
        &[
            "pass",
            "Pass",
            "PASS",
            "pwd",
            "Pwd",
            "PWD",
            "ecret",
            "ECRET",
            "oken",
            "OKEN",
            "key",
            "Key",
            "auth",
            "Auth",
            "AUTH",
            "redential",
            "REDENTIAL",
            "sig=",
            "ignature=",
        ],
        None,
        assignment::find,
    ),
];

fn key(text: &[u8], at: usize, rules: &Rules, found: &mut Findings) -> usize {
    match rules.has(Class::PrivateKey) && text[..at].ends_with(b"PRIVATE ") {
        true => private_key::find(text, at, rules, found),
        false => assignment::find(text, at, rules, found),
    }
}

static SEARCHER: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let words = FINDERS
        .iter()
        .enumerate()
        .flat_map(|(index, (words, ..))| words.iter().map(move |word| (*word, index)));
    let (words, finders): (Vec<_>, Vec<_>) = words.unzip();
    // The vectorised prefilter does the searching, so the automaton may be the quickest to build.
    let mut builder = AhoCorasick::builder();
    builder.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::NoncontiguousNFA));
    (builder.build(words).expect("these few words fit"), finders)
});

pub fn find(text: &[u8], rules: &Rules, found: &mut Findings) {
    let (searcher, finders) = &*SEARCHER;
    let mut done = 0;
    for word in searcher.find_iter(text) {
        let (_, class, finder) = FINDERS[finders[word.pattern().as_usize()]];
        if word.start() >= done && class.is_none_or(|class| rules.has(class)) {
            done = finder(text, word.start(), rules, found);
        }
    }
}

//! Finds the words that announce a secret, and shows each one to its finder.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input, MatchKind};

use super::{assignment, command_line, header, private_key, tokens, url};
use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::registry::Class;

/// Takes the text and where the keyword starts. It may return how far it has dealt with the text,
/// and keywords before that are then skipped.
type Finder = fn(&[u8], usize, &Rules, &mut Findings) -> Option<usize>;

/// A keyword in lower case, the class that must be on for it, and its finder. A finder with no
/// class checks for itself, since a name has to be read whole to tell which class it is in.
///
/// Some are only the end of a word, such as `oken` for `token`, since the search is the quicker
/// the rarer a keyword's first letters are.
const KEYWORDS: &[(&str, Option<Class>, Finder)] = &[
    ("key", None, key),
    ("pwd", None, assignment::find),
    ("psk", None, assignment::find),
    ("_pw", None, assignment::find),
    ("pass", None, assignment::find),
    ("_pat", None, assignment::find),
    ("secret", None, assignment::find),
    ("cred", None, assignment::find),
    ("oken", None, assignment::find),
    ("auth", None, assignment::find),
    // The parameters `sig`, `signature` and `code` of a URL.
    ("sig=", None, assignment::find),
    ("ure=", None, assignment::find),
    ("ode=", None, assignment::find),
    ("earer ", Some(Class::Header), header::find_bearer),
    ("ookie", Some(Class::Header), header::find_cookies),
    ("://", Some(Class::Url), url::find),
    (":\\/\\/", Some(Class::Url), url::find),
    ("@tcp(", Some(Class::Url), url::find_go_dsn),
    (":thin:", Some(Class::Url), url::find_oracle),
    // The usual ports in a line of `.pgpass`.
    (":543", Some(Class::Url), url::find_pgpass),
    (":6432:", Some(Class::Url), url::find_pgpass),
    (":*:", Some(Class::Url), url::find_pgpass),
    // PuTTY's `Private-Lines:`.
    ("-lines:", Some(Class::PrivateKey), private_key::find),
    ("by '", Some(Class::Assignment), command_line::find_in_sql),
    (" -u", Some(Class::Assignment), command_line::find_after_option),
    (" -p", Some(Class::Assignment), command_line::find_after_option),
    (" -a", Some(Class::Assignment), command_line::find_after_option),
    ("curl ", None, command_line::find_in_curl),
    // The literal of Azure's client secrets.
    ("7q~", None, tokens::find_at_keyword),
    ("8q~", None, tokens::find_at_keyword),
];

/// aho-corasick chooses its wider vector search only for this many patterns or more. On our
/// keywords that is over twice as fast, so a shorter list is filled up with repeats.
const MIN_PATTERNS_FOR_WIDE_SEARCH: usize = 33;

static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let count = KEYWORDS.len().max(MIN_PATTERNS_FOR_WIDE_SEARCH);
    let patterns = KEYWORDS.iter().map(|(keyword, ..)| keyword).cycle().take(count);
    let searcher = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(patterns);
    searcher.expect("the built-in keywords are few and short")
});

pub fn find(text: &[u8], rules: &Rules, found: &mut Findings) {
    // The searcher can ignore case too, but then it does without vector instructions.
    let lowercase = text.to_ascii_lowercase();
    let mut from = 0;
    while from < text.len()
        && let Some(keyword) = SEARCHER.find(Input::new(&lowercase).range(from..))
    {
        let (_, class, finder) = KEYWORDS[keyword.pattern().as_usize() % KEYWORDS.len()];
        // Keywords may overlap, as in `pskey`.
        from = keyword.start() + 1;
        if class.is_none_or(|class| rules.is_on(class))
            && let Some(done) = finder(text, keyword.start(), rules, found)
        {
            from = from.max(done);
        }
    }
}

/// `key` ends a setting's name, or the first line of a private key.
fn key(text: &[u8], at: usize, rules: &Rules, found: &mut Findings) -> Option<usize> {
    if rules.is_on(Class::PrivateKey) && text[..at].ends_with(b"PRIVATE ") {
        private_key::find(text, at, rules, found)
    } else {
        assignment::find(text, at, rules, found)
    }
}

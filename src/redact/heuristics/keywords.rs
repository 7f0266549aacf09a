//! Finds the words that announce a secret, and shows each one to its finder.

use std::sync::LazyLock;

use super::{assignment, command_line, dotenv_diff, header, kubernetes, private_key, tokens, url};
use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::redact::text::bytes::after;
use crate::registry::Class;

/// Takes the text and where the keyword starts. It may return how far it has dealt with the text,
/// and keywords before that are then skipped.
type Finder = fn(&[u8], usize, &Rules, &mut Findings) -> Option<usize>;

/// A keyword in lower case, the class that must be on for it, and its finder. A finder with no
/// class checks for itself, since a name has to be read whole to tell which class it is in.
const KEYWORDS: &[(&str, Option<Class>, Finder)] = &[
    ("key", None, key),
    ("pwd", None, assignment::find),
    ("psk", None, assignment::find),
    ("psw", None, assignment::find),
    ("_pw", None, assignment::find),
    ("pw:", None, assignment::find),
    ("pw=", None, assignment::find),
    ("pw ", None, assignment::find),
    ("pw\"", None, assignment::find),
    ("pw'", None, assignment::find),
    ("salt", None, assignment::find),
    ("pepper", None, assignment::find),
    ("_api", None, assignment::find),
    ("api=", None, assignment::find),
    ("hook", None, assignment::find),
    ("pass", None, assignment::find),
    ("_pat", None, assignment::find),
    ("secret", None, assignment::find),
    ("cred", None, assignment::find),
    ("token", None, assignment::find),
    ("auth", None, assignment::find),
    // The parameters `sig`, `signature` and `code` of a URL.
    ("sig=", None, assignment::find),
    ("ture=", None, assignment::find),
    ("code=", None, assignment::find),
    ("apiversion", Some(Class::Assignment), kubernetes::find),
    ("kind: secret", Some(Class::Assignment), kubernetes::find),
    (".env", Some(Class::Assignment), dotenv_diff::find),
    ("bearer ", Some(Class::Header), header::find_bearer),
    ("cookie", Some(Class::Header), header::find_cookies),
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

/// The indices of the keywords, by their first byte.
static BY_FIRST_BYTE: LazyLock<Vec<Vec<usize>>> = LazyLock::new(|| {
    let mut table = vec![Vec::new(); 256];
    for (index, (keyword, ..)) in KEYWORDS.iter().enumerate() {
        table[usize::from(keyword.as_bytes()[0])].push(index);
    }
    table
});

/// The first four bytes of each keyword. Anything may follow one of three.
pub fn keys() -> impl Iterator<Item = [u8; 4]> {
    KEYWORDS.iter().flat_map(|(keyword, ..)| {
        let bytes = keyword.as_bytes();
        let fourth_bytes = bytes.get(3).map_or(0..=0x7f, |&fourth| fourth..=fourth);
        fourth_bytes.map(|fourth| [bytes[0], bytes[1], bytes[2], fourth])
    })
}

pub fn find(text: &[u8], candidates: &[usize], rules: &Rules, found: &mut Findings) {
    let mut done = 0;
    for &at in candidates {
        for &index in &BY_FIRST_BYTE[usize::from(text[at].to_ascii_lowercase())] {
            let (keyword, class, finder) = KEYWORDS[index];
            if at >= done
                && after(text, at, keyword.len()).eq_ignore_ascii_case(keyword.as_bytes())
                && class.is_none_or(|class| rules.is_on(class))
            {
                done = finder(text, at, rules, found).unwrap_or(done);
            }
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

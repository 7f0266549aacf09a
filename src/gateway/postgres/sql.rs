//! Splits SQL into statements, and says by a statement's first words what kind it is.
//!
//! Where a string ends depends on the session's settings, so a split may be wrong. That is harmless,
//! because the server is given each piece as one statement, and refuses one that is two. The first
//! words come before any string, and so are read as the server reads them.

use std::sync::LazyLock;

use regex::bytes::Regex;

static SET_CONFIG: LazyLock<Regex> = LazyLock::new(|| {
    let text = r"\s*('[ -&(-\[\]-~]*'|\$\d+)(::text)?\s*";
    let pattern = format!(
        r"(?i-u)^\s*select\s+(pg_catalog\.)?set_config\({text},{text},\s*false\s*\)[\s;]*$"
    );
    Regex::new(&pattern).expect("valid")
});

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    /// It may run in a read-only transaction that is rolled back.
    #[default]
    Query,
    /// It sets something for the rest of the session, and does nothing else.
    Setting,
    Begin,
    Commit,
    Rollback,
    Savepoint,
    Release,
    RollbackTo,
    /// Or anything else that is not known to be one of the others.
    Change,
}

pub fn kind(statement: &[u8]) -> Kind {
    let words = first_words(statement);
    let words = words.each_ref().map(String::as_str);
    let has = |word: &str| {
        memchr::memmem::find(&statement.to_ascii_lowercase(), word.as_bytes()).is_some()
    };
    match words {
        ["select", ..] if SET_CONFIG.is_match(statement) => Kind::Setting,
        ["" | "(" | "select" | "with" | "values" | "table" | "show" | "explain", ..] => Kind::Query,
        ["declare" | "fetch" | "move" | "close" | "execute" | "deallocate" | "lock", ..] => {
            Kind::Query
        }
        ["savepoint", ..] => Kind::Savepoint,
        ["release", ..] => Kind::Release,
        ["rollback", "to", ..] | ["rollback", _, "to"] => Kind::RollbackTo,
        ["prepare", "transaction", _] | [_, "prepared", _] => Kind::Change,
        ["prepare", ..] => Kind::Query,
        ["copy", ..] if copies_out(statement) => Kind::Query,
        // What such a transaction changed would be rolled back without a word.
        ["begin" | "start", ..] | ["set", "transaction" | "session", _] if has("read write") => {
            Kind::Change
        }
        ["set", "local" | "transaction" | "constraints", _] => Kind::Query,
        ["set" | "reset", ..] => Kind::Setting,
        ["begin" | "start", ..] => Kind::Begin,
        ["commit" | "end" | "rollback" | "abort", ..] if has("chain") => Kind::Change,
        ["commit" | "end", ..] => Kind::Commit,
        ["rollback" | "abort", ..] => Kind::Rollback,
        _ => Kind::Change,
    }
}

/// Whether it ends `TO STDOUT`, and not in a file or a program of the server's.
fn copies_out(mut rest: &[u8]) -> bool {
    // With a backslash, a string could end elsewhere for the server.
    let mut is_certain = true;
    let mut depth = 0usize;
    while is_certain && !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        rest = after;
        match &token.to_ascii_lowercase()[..] {
            b"(" => depth += 1,
            b")" => depth = depth.saturating_sub(1),
            b"from" if depth == 0 => return false,
            b"to" if depth == 0 => return first_words(rest)[0] == "stdout",
            _ => is_certain = !token.contains(&b'\\'),
        }
    }
    false
}

/// In lower case. Any other token is its first character, and past the end they are empty.
pub fn first_words(mut rest: &[u8]) -> [String; 3] {
    let mut is_first = true;
    std::array::from_fn(|_| {
        loop {
            let (token, after) = rest.split_at(token_length(rest));
            rest = after;
            // The server ignores empty statements.
            if token.is_empty() || !(is_blank(token) || is_first && token == b";") {
                is_first = false;
                let word = if token.first().is_some_and(is_in_word) {
                    token
                } else {
                    &token[..token.len().min(1)]
                };
                return String::from_utf8_lossy(&word[..word.len().min(64)]).to_ascii_lowercase();
            }
        }
    })
}

/// The savepoint that a statement names, which is its last word.
pub fn savepoint(mut rest: &[u8]) -> Vec<u8> {
    let mut name = Vec::new();
    while !rest.is_empty() {
        let (token, after) = rest.split_at(token_length(rest));
        rest = after;
        match token {
            [b'"', quoted @ .., b'"'] => name = quoted.to_vec(),
            [first, ..] if is_in_word(first) => name = token.to_ascii_lowercase(),
            _ => {}
        }
    }
    name
}

/// Whether a query may make a setting that is meant to outlast its transaction.
pub fn may_set_for_session(query: &[u8]) -> bool {
    let query = query.to_ascii_lowercase();
    let has = |word: &[u8]| memchr::memmem::find(&query, word).is_some();
    has(b"set_config") && !has(b"true")
}

/// Those that have only white space and comments are left out.
pub fn statements(text: &[u8]) -> Vec<&[u8]> {
    let mut statements = Vec::new();
    let mut start = 0;
    let mut at = 0;
    let mut has_token = false;
    while at < text.len() {
        let token = &text[at..at + token_length(&text[at..])];
        at += token.len();
        if token == b";" {
            statements.extend(has_token.then(|| &text[start..at - 1]));
            start = at;
            has_token = false;
        } else {
            has_token |= !is_blank(token);
        }
    }
    statements.extend(has_token.then(|| &text[start..]));
    statements
}

fn is_blank(token: &[u8]) -> bool {
    matches!(
        token,
        [b' ' | b'\t' | b'\n' | b'\r' | 0x0b | 0x0c] | [b'-', b'-', ..] | [b'/', b'*', ..]
    )
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// That of the comment, string, word or other byte at the start of `text`. One with no end takes all.
fn token_length(text: &[u8]) -> usize {
    let after = |from: usize, end: &[u8]| {
        memchr::memmem::find(&text[from..], end).map(|at| from + at + end.len())
    };
    let length = match text {
        [] => Some(0),
        [b'-', b'-', ..] => memchr::memchr2(b'\n', b'\r', text),
        [b'/', b'*', ..] => comment_length(text),
        [quote @ (b'\'' | b'"'), ..] => after(1, &[*quote]),
        [b'e' | b'E', b'\'', ..] => escaped_string_length(text),
        [b'$', rest @ ..] => {
            let name = rest.iter().take_while(|byte| is_in_word(byte) && **byte != b'$').count();
            let is_quote = rest.get(name) == Some(&b'$') && !rest[0].is_ascii_digit();
            if is_quote { after(name + 2, &text[..name + 2]) } else { Some(1 + name) }
        }
        [first, ..] if is_in_word(first) => text.iter().position(|byte| !is_in_word(byte)),
        _ => Some(1),
    };
    length.unwrap_or(text.len())
}

/// These comments nest.
fn comment_length(text: &[u8]) -> Option<usize> {
    let mut depth = 0;
    let mut at = 0;
    loop {
        match text.get(at..at + 2)? {
            b"/*" => depth += 1,
            b"*/" if depth == 1 => return Some(at + 2),
            b"*/" => depth -= 1,
            _ => {
                at += 1;
                continue;
            }
        }
        at += 2;
    }
}

fn escaped_string_length(text: &[u8]) -> Option<usize> {
    let mut at = 2;
    loop {
        match text.get(at..)? {
            [b'\\', ..] | [b'\'', b'\'', ..] => at += 2,
            [b'\'', ..] => return Some(at + 1),
            _ => at += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_semicolon_ends_a_statement_only_outside_strings_and_comments() {
        for (text, count) in [
            ("select ';'; select \";\"; ; -- ;\n", 2),
            ("select $a$ ; $$ ; $a$, $1; select e'\\';' /* /* ; */ ; */", 2),
            ("select a$b$ ; select '\\'; end", 3),
            ("/* only */ -- comments", 0),
            ("select 'open; end", 1),
        ] {
            assert_eq!(statements(text.as_bytes()).len(), count, "{text}");
        }
    }

    #[test]
    fn only_what_is_known_to_commit_nothing_is_no_change() {
        use Kind::*;
        for (kind_of_all, statements) in [
            (Query, &["-- c\r SELECT 1", "(values (1))", "", "prepare p as table t"][..]),
            (
                Query,
                &[
                    "copy t to stdout",
                    "COPY (select 'a') TO STDOUT WITH (format csv, null '')",
                    "set local a = 1",
                ],
            ),
            (
                Setting,
                &[
                    "set search_path = a",
                    "reset all",
                    "SELECT set_config('TimeZone', 'Etc/UTC', false)",
                ],
            ),
            (
                Query,
                &["select set_config('a', f(), false)", "select set_config('a', 'b', false), f()"],
            ),
            (Setting, &["select set_config($1, $2::text, false)", "set a = 'read write'"]),
            (RollbackTo, &["rollback work to s"]),
            (Begin, &["begin", "start transaction read only"]),
            (Commit, &["commit", ";/* /* */ */ End work"]),
            (Rollback, &["abort", "rollback"]),
            (
                Change,
                &[
                    "delete from t",
                    "do $$ $$",
                    "call p()",
                    "vacuum",
                    "discard all",
                    "'x'",
                    "selectx",
                ],
            ),
            (
                Change,
                &[
                    "prepare/**/transaction 'x'",
                    "commit prepared 'x'",
                    "commit and chain",
                    "begin read write",
                ],
            ),
            (Change, &["copy t from stdin", "copy t to program 'x'", "copy t to '/to stdout'"]),
        ] {
            for statement in statements {
                assert_eq!(kind(statement.as_bytes()), kind_of_all, "{statement}");
            }
        }
    }
}

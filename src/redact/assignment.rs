//! Finds values that are given to a secret's name, in settings, markup, code and query strings.
//!
//! The name alone proves little: `token = get_token()` is code. So the less the syntax looks like
//! a setting, the more the value has to look like a secret.

use std::ops::Range;

use super::looks::{
    self, ByteSet, ahead, behind, has_digit, is_among, is_random, is_word, run, run_back,
};
use super::{Findings, Rules, Sequel, header};
use crate::registry::Class;

const LONGEST_NAME: usize = 64;
/// A value is judged by this much of it, so that a line of near misses takes linear time.
const JUDGED: usize = 256;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Name {
    /// `key`, `secret_x`: only a long, random value is a secret.
    Vague,
    Token,
    /// People choose these, so they need not look random.
    Password,
    Passphrase,
}

pub fn is_secret_name(name: &[u8]) -> bool {
    classify(name).is_some_and(|kind| kind > Name::Vague)
}

fn is_name(byte: u8) -> bool {
    static NAME: ByteSet = ByteSet::of(b"_-.").and_alphanumeric();
    NAME.has(byte)
}

/// The words of `aws_secretAccessKey2`, last first, without numbers.
pub fn words(mut name: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = name.iter().rposition(u8::is_ascii_alphabetic)? + 1;
        let lower = end - run_back(&name[..end], |byte| byte.is_ascii_lowercase());
        let start = lower - run_back(&name[..lower], |byte| byte.is_ascii_uppercase());
        let word = &name[start..end];
        name = &name[..start];
        Some(word)
    })
}

pub fn classify(name: &[u8]) -> Option<Name> {
    const FILLERS: [&str; 14] = [
        "data",
        "base",
        "b",
        "value",
        "string",
        "str",
        "hex",
        "raw",
        "prod",
        "production",
        "dev",
        "staging",
        "live",
        "old",
    ];
    const KINDS_OF_KEY: [&str; 21] = [
        "api",
        "secret",
        "private",
        "priv",
        "access",
        "signing",
        "encryption",
        "master",
        "account",
        "client",
        "license",
        "auth",
        "app",
        "application",
        "shared",
        "subscription",
        "session",
        "hmac",
        "service",
        "admin",
        "deploy",
    ];
    const OPEN_KEYS: [&str; 15] = [
        "public",
        "pub",
        "publishable",
        "cache",
        "primary",
        "foreign",
        "partition",
        "sort",
        "idempotency",
        "host",
        "gpg",
        "site",
        "object",
        "row",
        "websocket",
    ];
    const OPEN_TOKENS: [&str; 8] = [
        "page",
        "next",
        "continuation",
        "pagination",
        "sync",
        "key",
        "cancellation",
        "idempotency",
    ];
    let mut words = words(name).skip_while(|word| is_among(word, &FILLERS));
    let (last, before) = (words.next()?, words.next().unwrap_or_default());
    let ends = |endings: &[&str]| {
        endings.iter().any(|ending| {
            last.len().checked_sub(ending.len()).is_some_and(|at| is_among(&last[at..], &[ending]))
        })
    };
    Some(match () {
        () if ends(&["passphrase"]) => Name::Passphrase,
        () if ends(&["password", "passwd"])
            || is_among(last, &["psk", "requirepass", "storepass", "keypass"])
            || is_among(last, &["pass", "pwd", "pw"])
                && !before.is_empty()
                && (last != b"Pass" || before.len() <= 5)
            || last == b"Pwd"
            || last == b"pwd" =>
        {
            Name::Password
        }
        () if ends(&["token"]) && is_among(before, &OPEN_TOKENS)
            || ends(&["key"]) && is_among(before, &OPEN_KEYS) =>
        {
            return None;
        }
        () if ends(&[
            "token",
            "secret",
            "apikey",
            "secretkey",
            "accesskey",
            "privatekey",
            "authkey",
        ]) =>
        {
            Name::Token
        }
        () if is_among(last, &["key"]) && is_among(before, &KINDS_OF_KEY) => Name::Token,
        () if is_among(
            last,
            &["key", "auth", "pass", "credential", "credentials", "creds", "secrets"],
        ) || last == b"PAT" && !before.is_empty() =>
        {
            Name::Vague
        }
        () if is_among(
            last,
            &[
                "id", "ids", "name", "file", "path", "url", "uri", "arn", "type", "hash", "sha",
                "digest", "version", "ref", "regex", "re", "pattern", "format", "chars",
                "alphabet",
            ],
        ) =>
        {
            return None;
        }
        () if is_among(before, &["secret", "password", "token"])
            && !name.iter().any(u8::is_ascii_lowercase) =>
        {
            Name::Vague
        }
        () => return None,
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// `NAME=value` or `--name=value`, as in an environment, a command line or a properties file.
    Setting,
    /// In a URL or a form.
    Query,
    /// `name: value` or `name = value`, which may as well be code.
    Loose,
    /// `name value` or `"name", "value"`, which may as well be prose or a list.
    Adjacent,
    /// `<name>value<`.
    Element,
}

pub fn find(text: &[u8], at: usize, rules: &Rules, found: &mut Findings) -> usize {
    let end = at + run(&text[at..text.len().min(at + LONGEST_NAME)], is_name);
    if !matches!(
        text.get(end),
        Some(
            b'=' | b':'
                | b' '
                | b'\t'
                | b'"'
                | b'\''
                | b'\\'
                | b'>'
                | b'<'
                | b'\r'
                | b'\n'
                | b']'
                | b'['
                | b'('
        )
    ) {
        return 0;
    }
    let mut start = at - run_back(&text[at.saturating_sub(LONGEST_NAME)..at], is_name);
    if text[..start].ends_with(b"\\") {
        start = at.min(start + if text[start..].starts_with(b"u00") { 5 } else { 1 });
    }
    // `API key`, as a person writes it.
    if is_among(&text[start..end], &["key"]) && text[..start].ends_with(b" ") {
        let first = start - 1 - run_back(behind(text, start - 1, 16), is_word);
        start = if classify(&text[first..end]) == Some(Name::Token) { first } else { start };
    }
    let Some((syntax, value)) = separator(text, start..end) else { return 0 };
    let name = &text[start..end];
    if name.len() >= 13 && is_among(&name[name.len() - 13..], &["authorization"]) {
        return if rules.has(Class::Header) && syntax != Syntax::Element {
            header::authorization(text, value, found)
        } else {
            0
        };
    }
    // A bare `key` names entries of maps and caches far more often than secrets.
    if syntax != Syntax::Query && is_among(name, &["key"]) {
        return 0;
    }
    let is_signature = syntax == Syntax::Query
        && words(name)
            .next()
            .is_some_and(|last| is_among(last, &["sig", "signature"]) || name == b"code");
    let Some(kind) = classify(name).or(is_signature.then_some(Name::Vague)) else { return 0 };
    if !rules.has(if syntax == Syntax::Query { Class::Url } else { Class::Assignment }) {
        return 0;
    }
    let before = behind(text, start, 16).trim_ascii_end();
    let labels = ["name:", "name: \"", "ame\": \"", "ey\": \"", "<name>", "<key>"];
    let is_labelled = labels.iter().any(|label| before.ends_with(label.as_bytes()));
    match ahead(text, value, 8).trim_ascii_end() {
        [] if syntax == Syntax::Adjacent && is_labelled => {
            found.expect(text, value, Sequel::Value(Expected::Field(kind)))
        }
        [] if syntax == Syntax::Loose => {
            found.expect(text, value, Sequel::Value(Expected::Quoted(kind)))
        }
        [] if syntax == Syntax::Element => {
            found.expect(text, value, Sequel::Value(Expected::Block(kind)))
        }
        [b'|' | b'>'] | [b'|' | b'>', b'-' | b'+'] if syntax == Syntax::Loose => {
            found.expect(
                text,
                value + ahead(text, value, 8).trim_ascii_end().len(),
                Sequel::Value(Expected::Block(kind)),
            );
        }
        _ => return mask(text, value, kind, syntax, found),
    }
    0
}

/// How the name is joined to its value, and where that starts.
fn separator(text: &[u8], name: Range<usize>) -> Option<(Syntax, usize)> {
    let (line, before) = (ahead(text, name.end, 96), text[..name.start].last().copied());
    let closing = run(line, |byte| b"\"'\\]".contains(&byte)).min(3);
    let gap = |at: usize| at + run(&line[at..], |byte| byte == b' ' || byte == b'\t');
    let (at, whole) = (gap(closing), &text[name.clone()]);
    let is_setting = || {
        whole.starts_with(b"-")
            || !whole.iter().any(u8::is_ascii_lowercase)
            || matches!(before, None | Some(b'\n' | b';' | b':'))
    };
    let is_in_query = || {
        matches!(before, Some(b'?' | b'&' | b'#'))
            || [&b"&amp;"[..], b"\\u0026"].iter().any(|and| text[..name.start].ends_with(and))
    };
    // Past a type, as in `api_key: &'static str = "…"` and `var apiKey string = "…"`.
    let past_type = |start: usize| {
        let mut end = start + if line[start..].starts_with(b"&'static ") { 9 } else { 0 };
        end += run(&line[end..], |byte| is_word(byte) || b"&[]".contains(&byte));
        line[end..].starts_with(b" = ").then_some(end + 3)
    };
    let (syntax, value) = match &line[at..] {
        // As make assigns.
        [b':', b':', b'=', ..] => (Syntax::Loose, gap(at + 3)),
        [b':', b':', b':', b'=', ..] => (Syntax::Loose, gap(at + 4)),
        [b'=', b'=', ..] | [b':', b':', ..] => return None,
        // Part of a path or an ARN, as in grep's `auth/password:12:`.
        [b':', b'0'..=b'z', ..] if at == 0 && matches!(before, Some(b'/' | b':')) => return None,
        [b'=', next, ..] if at == 0 && !b" >".contains(next) && is_in_query() => (Syntax::Query, 1),
        [b'=', next, ..] if at == 0 && !b" >".contains(next) && is_setting() => {
            (Syntax::Setting, 1)
        }
        [b'=', b'>', ..] | [b':' | b'?', b'=', ..] => (Syntax::Loose, gap(at + 2)),
        [b'=', ..] => (Syntax::Loose, gap(at + 1)),
        [b':', ..] => (Syntax::Loose, past_type(gap(at + 1)).unwrap_or(gap(at + 1))),
        [b'[' | b's', ..] if closing == 0 && past_type(at).is_some() => {
            (Syntax::Loose, past_type(at)?)
        }
        [b'(', b'"' | b'\'', ..] if at == 0 && is_setter(whole) => (Syntax::Loose, 1),
        // A table's next cell.
        [b'|', b' ', ..] if at > closing => (Syntax::Adjacent, gap(at + 1)),
        [b'<', b'/', ..] if at == 0 => {
            (Syntax::Adjacent, run(line, |byte| byte != b'>').min(line.len() - 1) + 1)
        }
        [b'>', ..] if at == 0 && matches!(before, Some(b'<' | b':')) => (Syntax::Element, 1),
        [b'>', ..] if closing == 1 => (Syntax::Element, at + 1),
        // `<add key="Password" value="…"/>` and `{"name": "PASSWORD", "value": "…"}`.
        _ if closing > 0 && !line[at..].trim_ascii().is_empty() => {
            let next = gap(at + usize::from(line[at] == b','));
            let labels = [&b"value="[..], b"\"value\":", b"\"Value\":", b"value:", b"'value':"];
            match labels.iter().find(|label| line[next..].starts_with(label)) {
                Some(label) => (Syntax::Loose, gap(next + label.len())),
                None if line[at] == b',' && matches!(line.get(next), Some(b'"' | b'\'')) => {
                    (if whole.starts_with(b"--") { Syntax::Loose } else { Syntax::Adjacent }, next)
                }
                None if line[at..].trim_ascii() == b"," => (Syntax::Adjacent, at + 1),
                None => return None,
            }
        }
        _ if (whole.starts_with(b"--") || whole.starts_with(b"-") && before == Some(b' '))
            && at == 1
            && line.get(1).is_some_and(|&next| next != b'-') =>
        {
            (Syntax::Loose, at)
        }
        // `The password is …`, `password for admin: …`.
        [b'i', b's', b' ' | b':', ..] if at > 0 => (Syntax::Adjacent, gap(at + 3)),
        [b'f', b'o', b'r', b' ', rest @ ..] if at > 0 => {
            let colon = at + 4 + run(rest, |byte| byte > b' ' && byte != b':');
            (Syntax::Adjacent, line[colon..].starts_with(b": ").then(|| gap(colon + 1))?)
        }
        rest if at > 0 || rest.trim_ascii().is_empty() => (Syntax::Adjacent, at),
        _ => return None,
    };
    Some((syntax, name.end + value))
}

/// `client.setPassword`, `with_token`.
fn is_setter(name: &[u8]) -> bool {
    let method = &name[name.len() - run_back(name, is_word)..];
    method.starts_with(b"set") || method.starts_with(b"with")
}

/// Masks the value at `at` if it looks like a secret, and returns its end; or 0.
fn mask(text: &[u8], at: usize, kind: Name, syntax: Syntax, found: &mut Findings) -> usize {
    let (start, is_quoted) = match &text[at..] {
        rest if rest.starts_with(b"<![CDATA[") => (at + 9, true),
        // As ODBC quotes.
        [b'{', ..] if syntax == Syntax::Setting && looks::is_random(ahead(text, at + 1, 12)) => {
            (at + 1, true)
        }
        _ => opening_quote(text, at),
    };
    let syntax = if is_quoted && syntax == Syntax::Element { Syntax::Loose } else { syntax };
    let length = |most: usize| match is_quoted {
        true => quoted_length(ahead(text, start, most), &text[at..start]),
        false if kind >= Name::Password && looks::is_phrase(ahead(text, start, 128)) => {
            ahead(text, start, 128).trim_ascii_end().len()
        }
        false => bare_length(ahead(text, start, most), kind, syntax),
    };
    let value = &text[start..start + length(JUDGED)];
    if !is_secret(value, kind, syntax, is_quoted, &text[start + value.len()..]) {
        // Of a long value that is no secret, only the end is looked at again.
        return if value.len() > 2 * LONGEST_NAME && !is_quoted {
            start + value.len() - LONGEST_NAME
        } else {
            0
        };
    }
    let end = start + if value.len() + 8 < JUDGED { value.len() } else { length(text.len()) };
    found.add(start..end, if kind >= Name::Password { "password" } else { "secret" });
    end
}

/// Where the value starts, past an opening quote, and whether there is one.
pub fn opening_quote(text: &[u8], at: usize) -> (usize, bool) {
    match text[at..] {
        [b'"' | b'\'' | b'`', ..] => (at + 1, true),
        [b'\\' | b'b' | b'r' | b'u' | b'@', b'"' | b'\'', ..] => (at + 2, true),
        _ => (at, false),
    }
}

/// Up to the closing quote, or to the end of a line that was cut short.
pub fn quoted_length(rest: &[u8], opening: &[u8]) -> usize {
    let closing: &[u8] = match opening {
        [b'\\', ..] => opening,
        [b'{'] => b"}",
        [b'<', ..] => b"]]>",
        _ => &opening[opening.len() - 1..],
    };
    let mut at = 0;
    while at < rest.len() && !rest[at..].starts_with(closing) && rest[at] != b'\r' {
        at += if rest[at] == b'\\' { 2 } else { 1 };
    }
    at.min(rest.len())
}

fn bare_length(rest: &[u8], kind: Name, syntax: Syntax) -> usize {
    let ends = |at: usize| match rest[at] {
        b' ' => {
            kind != Name::Passphrase
                || syntax != Syntax::Setting
                || rest.get(at + 1).is_none_or(|next| !next.is_ascii_alphanumeric())
        }
        ..b' ' | b'"' | b'\'' | b'`' => true,
        b'\\' => matches!(rest.get(at + 1), None | Some(b'n' | b'r' | b't' | b'"' | b'u')),
        b'<' => syntax != Syntax::Setting || rest.get(at + 1) == Some(&b'/'),
        b'&' | b'#' | b')' | b'>' if syntax == Syntax::Query => true,
        // The next of several settings on one line.
        b';' | b'&' | b',' => {
            let next = &rest[at + 1..rest.len().min(at + 32)];
            let name = run(next, |byte| is_word(byte) || byte == b' ');
            name >= 2 && next.get(name) == Some(&b'=')
        }
        _ => false,
    };
    let length = (0..rest.len()).find(|&at| ends(at)).unwrap_or(rest.len());
    let closes = |byte| {
        b",;".contains(&byte)
            || b")]}".contains(&byte) && !rest[..length].iter().any(|byte| b"([{".contains(byte))
    };
    length - run_back(&rest[..length], closes)
}

fn is_secret(value: &[u8], kind: Name, syntax: Syntax, is_quoted: bool, after: &[u8]) -> bool {
    // Docker's and npm's `auth`.
    if kind == Name::Vague && value.len() >= 12 && looks::login(value).is_some() {
        return true;
    }
    let least = match (kind, syntax) {
        (Name::Vague, _) | (Name::Token, Syntax::Adjacent) => 16,
        (Name::Token, _) | (_, Syntax::Adjacent) => 8,
        _ => 6,
    };
    let is_text = |value: &[u8]| {
        std::str::from_utf8(value).err().is_none_or(|error| error.error_len().is_none())
    };
    if value.len() < least
        || looks::is_common(value)
        || looks::is_placeholder(value)
        || looks::is_path_or_url(value)
        || looks::is_version(value)
        || !is_text(value)
        || value.starts_with(b"-----")
    {
        return false;
    }
    let has = |bytes: &[u8]| value.iter().any(|byte| bytes.contains(byte));
    let is_data = is_quoted || syntax == Syntax::Element;
    // A call, an index, a generic type or a path of names.
    let callee = run(value, |byte| is_name(byte) || b":$&*!?>#".contains(&byte));
    let is_call = matches!(value.get(callee), Some(b'(' | b'[' | b'<' | b'{'))
        && (syntax != Syntax::Setting || !is_random(&value[..callee]) && has(b")]}"));
    if !is_data
        && (is_call
            || syntax != Syntax::Setting
                && (looks::contains(value, "->")
                    || looks::contains(value, "::")
                    || matches!(after, [b'(' | b'<', ..])))
    {
        return false;
    }
    // A reference to a type or a variable, or YAML's anchor or alias.
    let is_reference = matches!(value, [b'&' | b'*', name @ ..]
        if name.iter().all(|&byte| is_name(byte))
            && (!has_digit(name) || matches!(after, [b',' | b';' | b')', ..])));
    let is_expression = !is_data
        && syntax != Syntax::Setting
        && (has(b"(),") && (kind < Name::Password || syntax == Syntax::Adjacent)
            || value[0] == b'\\'
            || is_reference);
    if is_expression
        || syntax == Syntax::Element && !after.starts_with(b"</")
        || !is_data && syntax != Syntax::Setting && is_number(value)
    {
        return false;
    }
    if has(b" ") {
        return kind >= Name::Password && syntax != Syntax::Adjacent && looks::is_phrase(value)
            || kind == Name::Passphrase
                && (is_data || syntax == Syntax::Setting)
                && !looks::contains(value, "passphrase")
            || kind == Name::Password
                && syntax == Syntax::Setting
                && !looks::contains(value, "password");
    }
    let is_name_like = value.iter().all(|&byte| is_name(byte));
    let is_member = !is_data
        && is_name_like
        && has(b".")
        && value.split(|&byte| byte == b'.').all(|part| part.len() < 16 || !is_random(part));
    let is_escaped_bytes = value.windows(2).any(|pair| pair == b"\\x" || pair == b"\\0");
    if is_member && (syntax != Syntax::Setting || !has_digit(value)) || is_escaped_bytes {
        return false;
    }
    if is_random(value) && (value.len() >= 16 || has_digit(value) || !is_name_like) {
        return true;
    }
    // The digits of `Ed25519PrivateKey` and `base64-encoded` do not make them secrets.
    let terms = ["25519", "base64", "sha256", "sha512", "utf8", "utf-8", "oauth2", "x509"];
    if syntax != Syntax::Setting && terms.iter().any(|term| looks::contains(value, term)) {
        return false;
    }
    let digits = value.iter().filter(|byte| byte.is_ascii_digit()).count();
    let has_letters = value.iter().any(u8::is_ascii_alphabetic);
    let is_last =
        !matches!(after, [b',' | b';' | b')', ..] | [b' ', b'=' | b'|' | b'+' | b'?' | b'{', ..]);
    let names_itself =
        ["pass", "token", "secret", "key"].iter().any(|word| looks::contains(value, word))
            && digits == 0;
    match (kind, syntax) {
        (Name::Vague, _) | (Name::Token, Syntax::Adjacent) => false,
        (_, Syntax::Adjacent) => {
            digits >= 2 && has_letters && !has(b"_") && ahead(after, 0, 8).trim_ascii().len() <= 2
        }
        // `NAME=word`, unless it passes on a variable in a call.
        (_, Syntax::Setting | Syntax::Query) => {
            let is_constant =
                is_name_like && !value.iter().any(u8::is_ascii_lowercase) && has(b"_");
            (has_letters || kind >= Name::Password)
                && !is_constant
                && (is_last || digits > 0 || is_quoted && !names_itself)
        }
        (Name::Token, _) => {
            has_letters
                && (digits >= 3 || digits >= 1 && is_data && value.len() >= 12)
                && (is_data || is_last && !has(b"_"))
        }
        _ if is_data => {
            digits > 0
                || !is_name_like && value.is_ascii() && !has(b":%{\\/")
                || !names_itself && value.is_ascii() && value.len() >= 12 && !has(b"_.")
        }
        _ => {
            // A form's second field, as in `password = password2`.
            let fields = ["password", "passwd", "passphrase", "newpassword", "oldpassword"];
            let is_field = digits == 1 && is_among(&value[..value.len() - 1], &fields);
            has_letters && digits > 0 && (is_last || digits >= 3) && !has(b"_") && !is_field
        }
    }
}

/// `42`, `-7i32`, `0xffUL`.
fn is_number(value: &[u8]) -> bool {
    let value = value.strip_prefix(b"-").unwrap_or(value);
    let digits = match value.strip_prefix(b"0x") {
        Some(hex) => 2 + run(hex, |byte| byte.is_ascii_hexdigit() || byte == b'_').min(19),
        None => run(value, |byte| byte.is_ascii_digit() || b"_.".contains(&byte)),
    };
    digits > 0
        && is_among(
            &value[digits..],
            &[
                "", "u", "l", "ul", "ull", "f", "u8", "u16", "u32", "u64", "i16", "i32", "i64",
                "usize",
            ],
        )
}

#[derive(Clone, Copy, PartialEq)]
pub enum Expected {
    /// `value: …`, under `name: PASSWORD`, and the like in JSON and XML.
    Field(Name),
    /// The text under `password: |` or `<password>`.
    Block(Name),
    /// A string that a formatter has moved under `password =`.
    Quoted(Name),
}

pub fn follow(text: &[u8], line: Range<usize>, expected: Expected, found: &mut Findings) {
    let indent = run(&text[line.clone()], |byte| b" \t+".contains(&byte));
    let start = line.start + indent;
    let (rest, labels) =
        (&text[start..line.end], ["value: ", "\"value\": ", "<value>", "<string>"]);
    let label = labels.iter().find(|label| {
        rest.get(..label.len()).is_some_and(|first| first.eq_ignore_ascii_case(label.as_bytes()))
    });
    // Not `"key": …` under a heading, nor the docstring under `if token:`.
    let is_string = matches!(
        rest,
        [b'"' | b'\'', .., b'"' | b'\''] | [b'"' | b'\'', .., b'"' | b'\'', b',' | b';']
    ) && !rest.contains(&b' ');
    match expected {
        Expected::Field(kind) => label.map_or(0, |label| {
            let syntax = if label.starts_with('<') { Syntax::Element } else { Syntax::Setting };
            mask(text, start + label.len(), kind, syntax, found)
        }),
        Expected::Quoted(kind) if is_string => mask(text, start, kind, Syntax::Loose, found),
        Expected::Block(kind) if indent > 0 => mask(text, start, kind, Syntax::Loose, found),
        _ => 0,
    };
}

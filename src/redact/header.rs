//! Finds the credentials in HTTP's `Authorization` and cookie headers.

use super::assignment::opening_quote;
use super::looks::{
    self, ahead, has_digit, is_among, is_base64, is_placeholder, is_random, is_word, run,
};
use super::{Findings, Rules};

fn is_token(byte: u8) -> bool {
    is_word(byte) || is_base64(byte) || b".~%:|".contains(&byte)
}

/// Masks the token at `start` if it is at least `least` long and no mere word.
fn token(
    text: &[u8],
    start: usize,
    least: usize,
    label: &'static str,
    found: &mut Findings,
) -> usize {
    let judged = ahead(text, start, 128);
    let value = &judged[..run(judged, is_token)];
    let is_call = judged.get(value.len()) == Some(&b'(');
    let is_made_up = is_random(value)
        || has_digit(value) && value.iter().any(u8::is_ascii_alphabetic)
        || value.ends_with(b"=") && value.len().is_multiple_of(4) && !value.contains(&b'_');
    if value.len() < least
        || is_call
        || !is_made_up
        || is_placeholder(value)
        || looks::is_path_or_url(value)
    {
        return 0;
    }
    let whole = &text[start..start + run(&text[start..], is_token)];
    let end = start + whole.len() - looks::run_back(whole, |byte| b".:".contains(&byte));
    found.add(start..end, label);
    end
}

/// The header's value starts at `at`. Its scheme stays.
pub fn authorization(text: &[u8], at: usize, found: &mut Findings) -> usize {
    let (start, _) = opening_quote(text, at + usize::from(text.get(at) == Some(&b'[')));
    let line = ahead(text, start, 24);
    let scheme = run(line, is_word);
    // These go on with named fields, of which the secret ones are assignments.
    if line.starts_with(b"AWS4") || is_among(&line[..scheme], &["digest", "oauth"]) {
        let fields = ahead(text, start, 1024);
        let secret = ["ignature=", "response="]
            .iter()
            .find_map(|name| Some(memchr::memmem::find(fields, name.as_bytes())? + name.len()));
        if let Some(at) = secret {
            return token(text, opening_quote(text, start + at).0, 16, "authorization", found);
        }
    }
    let schemes = [
        "bearer",
        "basic",
        "token",
        "bot",
        "negotiate",
        "ntlm",
        "apikey",
        "api-key",
        "key",
        "oauth",
        "ssws",
        "splunk",
        "sharedkey",
        "jwt",
        "dpop",
    ];
    match line.get(scheme) {
        Some(b' ') if is_among(&line[..scheme], &schemes) => {
            token(text, start + scheme + 1, 8, "authorization", found)
        }
        Some(b' ') if scheme < 16 => token(text, start + scheme + 1, 20, "authorization", found),
        _ if is_random(ahead(text, start, 16)) => token(text, start, 16, "authorization", found),
        _ => 0,
    }
}

/// `at` is at the `earer ` of a scheme that has no header before it.
pub fn bearer(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> usize {
    if at > 0 && text[at - 1].eq_ignore_ascii_case(&b'b') {
        token(text, at + 6, 16, "authorization", found)
    } else {
        0
    }
}

/// Masks the cookies that look made up or are named for a session. `theme=dark` stays.
pub fn cookies(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> usize {
    let after = ahead(text, at + 5, 8);
    let lead = run(after, |byte| b"\"'\\]:=[ ".contains(&byte));
    let is_flag = text[..at].ends_with(b"--c");
    if lead == 0 || !is_flag && !after[..lead].iter().any(|byte| b":=".contains(byte)) {
        return 0;
    }
    cookie_list(text, at + 5 + lead, found)
}

/// Masks in the `name=value; name=value` at `start`, and returns its end.
pub fn cookie_list(text: &[u8], mut start: usize, found: &mut Findings) -> usize {
    let mut done = 0;
    loop {
        let name = &text
            [start..start + run(ahead(text, start, 128), |byte| is_word(byte) || byte == b'.')];
        if name.is_empty() || text.get(start + name.len()) != Some(&b'=') {
            return done;
        }
        let (value, is_quoted) = opening_quote(text, start + name.len() + 1);
        let is_session =
            ["sess", "sid", "auth", "token", "jwt"].iter().any(|word| looks::contains(name, word));
        if !is_among(name, &["path", "domain", "expires"]) {
            token(text, value, if is_session { 6 } else { 16 }, "cookie", found);
        }
        done = value + run(&text[value..], |byte| byte > b' ' && !b";\"'\\".contains(&byte));
        done += usize::from(is_quoted && text[done..].starts_with(b"\";"));
        match text[done..] {
            [b';', b' ', ..] => start = done + 2,
            [b';', ..] => start = done + 1,
            _ => return done,
        }
    }
}

//! Finds the password in a URL or a connection string. The user, host and database stay.

use std::ops::Range;

use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::redact::text::appearance::{is_common, is_placeholder, is_random};
use crate::redact::text::bytes::{
    has_digit, is_visible_except, is_word, line_after, line_before, mentions, prefix_len, shifted,
    suffix, suffix_len,
};
use crate::redact::text::logins::{is_in_resource_name, pgpass_password, url_password};

/// `at` is at the `://`.
pub fn find(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> Option<usize> {
    // JSON may write each slash as `\/`.
    let separator = if text[at..].starts_with(b"://") { "://" } else { r":\/\/" };
    mask_password(text, url_password(text, at + separator.len())?, found)
}

/// Oracle's `jdbc:oracle:thin:user/password@host`. `at` is at the `:thin:`.
pub fn find_oracle(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> Option<usize> {
    let user = at + ":thin:".len();
    let slash = user + prefix_len(line_after(text, user, 64), is_word);
    let end =
        slash + prefix_len(line_after(text, slash, 128), |byte| is_visible_except(byte, b"@\"\\"));
    if text.get(slash) != Some(&b'/') || text.get(end) != Some(&b'@') {
        return None;
    }
    mask_password(text, slash + 1..end, found)
}

/// Go's `user:password@tcp(host)/db`. `at` is at the `@`.
pub fn find_go_dsn(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> Option<usize> {
    let login = suffix(line_before(text, at, 256), |byte| is_visible_except(byte, b"\"'`="));
    let password = login[prefix_len(login, is_word)..].strip_prefix(b":")?;
    // With a scheme it is a URL, which `find` has seen.
    if password.starts_with(b"//") {
        return None;
    }
    mask_password(text, at - password.len()..at, found)
}

/// A line of `.pgpass`, alone or as a word of a command. `at` is at the colon before the port.
pub fn find_pgpass(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> Option<usize> {
    let is_host = |byte| is_word(byte) || b"./*".contains(&byte);
    let start = at - suffix_len(line_before(text, at, 256), is_host);
    // This stops at a colon too many, which keeps a line full of them quick, and at JSON's `\n`.
    let mut end = at;
    let mut colons = 0;
    while colons <= 4 && end < at + 256 {
        match text[end..] {
            [b'\\', b':' | b'\\', ..] => end += 2,
            [b':', ..] => {
                colons += 1;
                end += 1;
            }
            [byte, ..] if is_visible_except(byte, b"\"'`\\") => end += 1,
            _ => break,
        }
    }
    let password = pgpass_password(&text[start..end]).filter(|_| !is_in_resource_name(text, at))?;
    mask_password(text, shifted(password, start), found)
}

/// Masks the random parts of the URL at `url`. In a webhook's URL those are the secret.
pub fn mask_random_parts(text: &[u8], url: Range<usize>, found: &mut Findings) {
    let mut start = url.start;
    for part in text[url].split(|&byte| !is_word(byte)) {
        if part.len() >= 16 && is_random(part) && has_digit(part) {
            found.add(start..start + part.len(), "secret");
        }
        start += part.len() + 1;
    }
}

/// Masks what stands in a password's place, unless it is plainly none. Returns its end.
pub fn mask_password(text: &[u8], password: Range<usize>, found: &mut Findings) -> Option<usize> {
    let value = &text[password.clone()];
    let is_template = mentions(value, "${") || mentions(value, "%s") && !is_random(value);
    if value.len() < 3 || is_common(value) || is_placeholder(value) || is_template {
        return None;
    }
    found.add(password.clone(), "password");
    Some(password.end)
}

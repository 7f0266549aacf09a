//! Finds the secrets of a dotenv file that is shown from history: in a diff, or by `git grep`.
//!
//! Such a file is made for secrets, so a value needs less evidence here than anywhere else.

use std::ops::Range;

use memchr::memchr;

use super::url::mask_random_parts;
use crate::redact::continuation::Expected;
use crate::redact::findings::Findings;
use crate::redact::rules::Rules;
use crate::redact::text::appearance::{
    is_common, is_path_or_url, is_placeholder, is_public_identifier, is_random,
};
use crate::redact::text::bytes::{
    has_digit, is_blank, is_one_of, line_after, line_before, line_from, mentions_any, prefix,
    prefix_len, shifted, suffix_len,
};
use crate::redact::text::names::{classify, is_name_byte};

const TEMPLATES: &[&str] = &["example", "sample", "template", "dist", "defaults"];
const FLAGS: &[&str] = &["yes", "off"];

/// `at` is at the `.env` in a file's name.
pub fn find(text: &[u8], at: usize, _: &Rules, found: &mut Findings) -> Option<usize> {
    let suffix_start = at + ".env".len();
    let suffix = prefix(line_after(text, suffix_start, 32), is_name_byte);
    let is_dotenv = matches!(suffix, [] | [b'.' | b'-' | b'_', ..] | b"rc");
    let name_end = suffix_start + suffix.len();
    let is_in_grep = text.get(name_end) == Some(&b':');
    let ends_header = matches!(text.get(name_end), Some(b'\n' | b'\r' | b'\t'));
    if !is_dotenv || !is_in_grep && !ends_header || mentions_any(suffix, TEMPLATES) {
        return None;
    }
    let line_start = line_before(text, at, 256);
    if is_in_grep && !line_start.contains(&b' ') {
        let rest = line_after(text, name_end, 4096);
        let number = prefix_len(rest, |byte| byte.is_ascii_digit() || byte == b':');
        mask_setting(text, name_end + number..name_end + rest.len(), found);
    } else if line_start.starts_with(b"--- ") || line_start.starts_with(b"+++ ") {
        let line_end = name_end + line_after(text, name_end, 256).len();
        found.continue_after(text, line_end, Expected::DotenvDiff);
    }
    None
}

/// Looks at the next line of the diff, unless that is about another file.
pub fn follow(text: &[u8], line: Range<usize>, found: &mut Findings) {
    match text[line.clone()] {
        [b'-', b'-', b'-', b' ', ..] => return,
        [b'+', b'+', b'+', b' ', ..] | [b'@', b'@', ..] | [b'\\', ..] => {}
        [b'+' | b'-' | b' ', ..] => mask_setting(text, line.start + 1..line.end, found),
        _ => return,
    }
    // The heading of a hunk repeats a line from above it.
    if let Some(heading) = text[line.clone()].strip_prefix(b"@@ ")
        && let Some(end) = memchr(b'@', heading)
    {
        mask_setting(text, (line.start + end + "@@ @@".len()).min(line.end)..line.end, found);
    }
    found.continue_after(text, line.end, Expected::DotenvDiff);
}

fn mask_setting(text: &[u8], line: Range<usize>, found: &mut Findings) {
    let content = &text[line_from(&text[..line.end], line.start)];
    let Some(equals) = memchr(b'=', content) else { return };
    let name = content[..equals].trim_ascii_end();
    let name = &name[name.len() - suffix_len(name, is_name_byte)..];

    let mut start = equals + 1 + prefix_len(&content[equals + 1..], is_blank);
    let length = match content.get(start) {
        Some(&quote @ (b'"' | b'\'')) => {
            start += 1;
            prefix_len(&content[start..], |byte| byte != quote)
        }
        _ => prefix_len(&content[start..], |byte| !is_blank(byte)),
    };
    let value = &content[start..start + length];
    if is_path_or_url(value) {
        mask_random_parts(text, shifted(start..start + length, line.start), found);
    } else if is_secret(name, value) {
        found.add(shifted(start..start + length, line.start), "secret");
    }
}

fn is_secret(name: &[u8], value: &[u8]) -> bool {
    if is_common(value) || is_one_of(value, FLAGS) || is_placeholder(value) {
        return false;
    }
    if is_public_identifier(value) || mentions_any(name, &["public"]) {
        return false;
    }
    let longest_run = value.split(|byte| b"-_.:".contains(byte)).map(<[u8]>::len).max();
    let is_generated = is_random(value)
        && !value.contains(&b' ')
        && longest_run >= Some(if has_digit(value) { 8 } else { 16 });
    let is_small_number = value.len() < 6 && value.iter().all(u8::is_ascii_digit);
    is_generated || classify(name).is_some() && !is_small_number
}

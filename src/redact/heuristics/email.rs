//! Finds e-mail addresses, and passes over the many other uses of `@`.

use std::collections::BTreeSet;
use std::ops::Range;

use memchr::{memchr_iter, memmem, memrchr};

use crate::redact::findings::Findings;
use crate::redact::text::bytes::{
    after, before, has_lowercase, is_one_of, is_visible_except, is_word, line_after, line_before,
    mentions, prefix, prefix_len, suffix, suffix_len,
};
use crate::redact::text::decode::trailing_escape_len;

/// The top-level domains beside the countries' two letters. To take any word for one would mask
/// `icon@2x.png` and `a@b.method`.
const TOP_LEVEL_DOMAINS: &str = "com org net edu gov mil int info biz name pro dev app xyz cloud tech \
    online site shop store email mail club blog live life world space team work group company agency \
    digital network systems solutions studio health bank corp internal";
/// RFC 2606 keeps these for examples. It keeps `.test`, `.example` and `.invalid` too, which is why
/// they are not listed above.
const EXAMPLE_DOMAINS: &[&str] = &["example.com", "example.org", "example.net"];
/// No person reads the mail to an address that has one of these for a word.
const NO_REPLY: &[&str] =
    &["noreply", "no-reply", "no_reply", "donotreply", "do-not-reply", "do_not_reply"];
/// These end a file's name far more often than they name a country.
const FILE_EXTENSIONS: &[&str] = &["js", "ts", "py", "rs", "md", "sh", "rb", "so", "gz"];

pub fn find(text: &[u8], found: &mut Findings) {
    let addresses: Vec<_> =
        memchr_iter(b'@', text).filter_map(|at| Some((at, address_at(text, at)?))).collect();
    if addresses.is_empty() {
        return;
    }
    // In `user:password@host`, the password has been found already, and the host stays.
    let ends_of_secrets: BTreeSet<usize> =
        found.spans().iter().map(|span| span.range.end).collect();
    for (at, address) in addresses {
        if !ends_of_secrets.contains(&at) {
            found.add(address, "email");
        }
    }
}

/// The address whose `@` is at `at`.
fn address_at(text: &[u8], at: usize) -> Option<Range<usize>> {
    if !is_address_byte(*text[..at].last()?) {
        return None;
    }
    let right = line_after(text, at + 1, 128);
    let domain = prefix(right, is_address_byte);
    let domain = &domain[..domain.len() - suffix_len(domain, |byte| b".-_".contains(&byte))];
    if !is_mail_domain(domain) {
        return None;
    }
    let left = line_before(text, at, 96);
    let (context, user) = left.split_at(user_start(left));
    if user.is_empty()
        || is_nobodys(user, domain)
        || is_remote_login(context, user, &right[domain.len()..])
    {
        return None;
    }
    let surroundings =
        [before(left, left.len(), user.len() + 24), after(right, 0, domain.len() + 24)].concat();
    if is_binary(&surroundings, user.len() + domain.len()) {
        return None;
    }
    Some(at - user.len()..at + 1 + domain.len())
}

/// Of UTF-8, this takes in the letters of two bytes: Latin, Greek and Cyrillic. Scripts with longer
/// ones are written without spaces, so the text around an address would be masked with it.
fn is_address_byte(byte: u8) -> bool {
    is_word(byte) || byte == b'.' || (0x80..0xd4).contains(&byte)
}

fn is_mail_domain(domain: &[u8]) -> bool {
    let Some(dot) = memrchr(b'.', domain).filter(|&dot| dot > 0) else { return false };
    let top = &domain[dot + 1..];
    let has_usual_case = top.iter().all(u8::is_ascii_lowercase)
        || top.iter().all(u8::is_ascii_uppercase) && !has_lowercase(domain);
    let is_country = top.len() == 2 && has_usual_case && !is_one_of(top, FILE_EXTENSIONS);

    // As in `package@1.2.dev`.
    let number_len = prefix_len(domain, |byte| byte.is_ascii_digit() || byte == b'v');
    let is_version = domain[number_len..].starts_with(b".") && domain[..dot].contains(&b'.');
    // OpenSSH names its algorithms like addresses.
    let is_listed = || TOP_LEVEL_DOMAINS.split(' ').any(|listed| is_one_of(top, &[listed]));
    (is_country || is_listed()) && !is_version && domain != b"openssh.com"
}

fn is_nobodys(user: &[u8], domain: &[u8]) -> bool {
    let mut dots = memchr::memrchr_iter(b'.', domain);
    let registered = &domain[dots.nth(1).map_or(0, |dot| dot + 1)..];
    let subdomains = &domain[..domain.len() - registered.len()];
    let has_no_reply = |part: &[u8]| {
        let words = part.split(|byte| b".+".contains(byte));
        words
            .flat_map(|word| [word, suffix(word, |byte| byte != b'-')])
            .any(|word| is_one_of(word, NO_REPLY))
    };
    is_one_of(registered, EXAMPLE_DOMAINS) || has_no_reply(user) || has_no_reply(subdomains)
}

/// Where the user's name starts in `left`, the text before an `@`.
fn user_start(left: &[u8]) -> usize {
    let mut start =
        left.len() - suffix_len(left, |byte| is_address_byte(byte) || b"+%".contains(&byte));
    // Skip the rest of an escape that began before the name, such as the `n` of `\n`.
    let ends_escape = |&skipped: &usize| {
        trailing_escape_len(after(left, 0, start + skipped)).is_some_and(|length| length > skipped)
    };
    start += (1..=5).find(ends_escape).unwrap_or(0);
    start + prefix_len(&left[start..], |byte| !byte.is_ascii_alphanumeric() && byte < 0xc0)
}

/// Whether `user` logs in to a host, as in a URL, for ssh or for scp. `context` is the text before
/// the user, and `rest` the text after the host.
fn is_remote_login(context: &[u8], user: &[u8], rest: &[u8]) -> bool {
    let word = suffix(context, |byte| is_visible_except(byte, b"\"'<,"));
    let is_in_url = memmem::rfind(word, b"://").is_some_and(|at| !word[at + 3..].contains(&b'/'));
    let has_path = match rest {
        [b':', first, ..] => first.is_ascii_alphabetic() || b"/~".contains(first),
        _ => rest.starts_with(b"("),
    };
    let follows_ssh = context.ends_with(b"ssh ")
        || context.ends_with(b" ") && mentions(context, "ssh -") && !mentions(context, "-c ");
    is_in_url || has_path && !word.ends_with(b":") || user == b"git" || follows_ssh
}

/// Whether an address of `address_len` bytes has turned up by chance, in data that is not text.
fn is_binary(surroundings: &[u8], address_len: usize) -> bool {
    let is_control = |byte: &u8| *byte < b' ' && !b"\t\r\x1b".contains(byte);
    let control_bytes = surroundings.iter().filter(|byte| is_control(byte)).count();
    let invalid_bytes: usize = surroundings.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    let is_tiny = address_len < 9 && surroundings.len() < 16;
    control_bytes + invalid_bytes > 4 || is_tiny && !surroundings.is_ascii()
}

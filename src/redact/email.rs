//! Finds e-mail addresses, and passes over the many other uses of `@`.

use std::collections::BTreeSet;

use super::Findings;
use super::looks::{self, ahead, behind, is_among, is_word, run, run_back};

/// Beside the countries' two letters. An open list would take in `icon@2x.png` and `a@b.method`.
const DOMAINS: [&str; 44] = [
    "com",
    "org",
    "net",
    "edu",
    "gov",
    "mil",
    "int",
    "info",
    "biz",
    "name",
    "pro",
    "dev",
    "app",
    "xyz",
    "cloud",
    "tech",
    "online",
    "site",
    "shop",
    "store",
    "email",
    "mail",
    "club",
    "blog",
    "live",
    "life",
    "world",
    "space",
    "team",
    "work",
    "group",
    "company",
    "agency",
    "digital",
    "network",
    "systems",
    "solutions",
    "studio",
    "health",
    "bank",
    "corp",
    "example",
    "test",
    "internal",
];
/// File endings far more often than countries.
const ENDINGS: [&str; 9] = ["js", "ts", "py", "rs", "md", "sh", "rb", "so", "gz"];

pub fn find(text: &[u8], found: &mut Findings) {
    let mut ends: Option<BTreeSet<usize>> = None;
    for at in memchr::memchr_iter(b'@', text) {
        // After a password that has been found comes a host, which stays.
        if let Some(range) = address(text, at)
            && !ends
                .get_or_insert_with(|| found.spans.iter().map(|span| span.range.end).collect())
                .contains(&at)
        {
            found.add(range, "email");
        }
    }
}

fn address(text: &[u8], at: usize) -> Option<std::ops::Range<usize>> {
    // Letters of two bytes are Latin, Greek or Cyrillic. Longer ones are set with no space between.
    let is_letter = |byte: u8| is_word(byte) || byte == b'.' || (0x80..0xd4).contains(&byte);
    text[..at].last().filter(|&&byte| is_letter(byte))?;
    let after = ahead(text, at + 1, 128);
    let domain = &after[..run(after, is_letter)];
    let domain = &domain[..domain.len() - run_back(domain, |byte| b".-_".contains(&byte))];
    let dot = memchr::memrchr(b'.', domain).filter(|&dot| dot > 0)?;
    let top = &domain[dot + 1..];
    let is_country = top.len() == 2
        && (top.iter().all(u8::is_ascii_lowercase)
            || !domain.iter().any(u8::is_ascii_lowercase)
                && top.iter().all(u8::is_ascii_uppercase));
    let is_version = domain[run(domain, |byte| byte.is_ascii_digit() || byte == b'v')..]
        .starts_with(b".")
        && domain[..dot].contains(&b'.');
    if !(is_country && !is_among(top, &ENDINGS) || is_among(top, &DOMAINS))
        || is_version
        || domain == b"openssh.com"
    {
        return None;
    }
    let before = behind(text, at, 96);
    let mut start =
        before.len() - run_back(before, |byte| is_letter(byte) || b"+%".contains(&byte));
    start += (1..=5)
        .find(|&n| {
            looks::escape_at_end(&before[..before.len().min(start + n)])
                .is_some_and(|length| length > n)
        })
        .unwrap_or(0);
    start += run(&before[start..], |byte| !byte.is_ascii_alphanumeric() && byte < 0xc0);
    let (context, user) = before.split_at(start);

    let word = &context
        [context.len() - run_back(context, |byte| byte > b' ' && !b"\"'<,".contains(&byte))..];
    let is_in_url = memchr::memmem::rfind(word, b"://")
        .is_some_and(|scheme| !word[scheme + 3..].contains(&b'/'));
    let is_remote = matches!(after[domain.len()..], [b':', b'/' | b'~' | b'a'..=b'z' | b'A'..=b'Z', ..] | [b'(', ..])
        && !word.ends_with(b":")
        || user == b"git"
        || context.ends_with(b"ssh ")
        || context.ends_with(b" ")
            && looks::contains(context, "ssh -")
            && !looks::contains(context, "-c ");
    let around = [
        &before[before.len().saturating_sub(user.len() + 24)..],
        &after[..after.len().min(domain.len() + 24)],
    ]
    .concat();
    let odd = |chunk: std::str::Utf8Chunk| {
        chunk.invalid().len()
            + chunk
                .valid()
                .bytes()
                .filter(|&byte| byte < b' ' && !b"\t\r\x1b".contains(&byte))
                .count()
    };
    let is_binary = around.utf8_chunks().map(odd).sum::<usize>() > 4
        || user.len() + domain.len() < 9 && around.len() < 16 && !around.is_ascii();
    (!user.is_empty() && !is_in_url && !is_remote && !is_binary)
        .then_some(at - user.len()..at + 1 + domain.len())
}

//! Makes the fake value that a tool gets in place of its credential.

use rustix::rand::{GetRandomFlags, getrandom};

use super::value::Value;

const HEX: &[u8] = b"0123456789abcdef";
const ALPHANUMERIC: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
/// A vendor's prefix, such as `github_pat_`, is no longer than this.
const MAX_PREFIX: usize = 11;
/// No prefix is kept unless this many bytes follow it.
const MIN_AFTER_PREFIX: usize = 20;
/// A longer value keeps its dots, since a tool may check that a JSON web token has three parts.
const MAX_WITHOUT_DOTS: usize = 64;

/// The tool has `fake`, and the gateway puts `real` in its place in `header`.
pub struct Placeholder {
    pub real: Value,
    pub fake: Value,
    pub header: String,
}

impl Placeholder {
    pub(super) fn new(real: Value, header: &str) -> Result<Self, String> {
        let bytes = real.expose();
        if bytes.iter().any(u8::is_ascii_control) {
            return Err("it has several lines, so it cannot go into a header".into());
        }
        // A server would trim it, and we would not recognise an echo of what is left.
        if bytes.trim_ascii() != bytes {
            return Err("it begins or ends with a space, so it cannot go into a header".into());
        }
        Ok(Self { fake: random_lookalike(bytes)?, real, header: header.to_owned() })
    }
}

/// Random text that passes a tool's checks of a token's form. All that it tells of `real` is the
/// length, the vendor's prefix, where the dots of a long one are, and whether the rest is hex.
fn random_lookalike(real: &[u8]) -> Result<Value, String> {
    let (prefix, body) = real.split_at(vendor_prefix_len(real));
    let alphabet = if body.iter().all(u8::is_ascii_hexdigit) { HEX } else { ALPHANUMERIC };
    let mut random = vec![0; body.len()];
    if getrandom(&mut random[..], GetRandomFlags::empty()) != Ok(body.len()) {
        return Err("the system gave no random bytes".into());
    }
    let mut fake = prefix.to_vec();
    for (&byte, random) in body.iter().zip(random) {
        if byte == b'.' && real.len() > MAX_WITHOUT_DOTS {
            fake.push(b'.');
        } else {
            fake.push(alphabet[usize::from(random) % alphabet.len()]);
        }
    }
    Ok(Value::new(fake))
}

/// The longest start that is lower-case words with `_` between them, and ends in `_` or `-`.
fn vendor_prefix_len(real: &[u8]) -> usize {
    let is_prefix = |&length: &usize| match &real[..length] {
        [words @ .., b'_' | b'-'] => {
            words.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b'_')
        }
        _ => false,
    };
    let max_len = MAX_PREFIX.min(real.len().saturating_sub(MIN_AFTER_PREFIX));
    (1..=max_len).rfind(is_prefix).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_keeps_only_the_length_and_a_vendors_prefix() {
        for (start, body_len, kept) in [
            ("github_pat_", 40, "github_pat_"),
            ("sk-ant-", 40, "sk-"),
            ("ghp_", 19, ""),
            ("Secret_", 40, ""),
            ("much_too_long_", 40, "much_too_"),
        ] {
            let real = format!("{start}{}", "!".repeat(body_len));
            let fake = random_lookalike(real.as_bytes()).unwrap();
            let body = fake.expose().strip_prefix(kept.as_bytes()).unwrap();
            assert_eq!(fake.expose().len(), real.len(), "{real}");
            assert!(body.iter().all(u8::is_ascii_alphanumeric), "{real}");
        }
    }
}

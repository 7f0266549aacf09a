//! Makes the text that a twin has in the place of a secret.
//!
//! It is the same at every call, and is made from the key's name alone. It has the secret's form
//! only where that is a standard one for keys, which a program may check and which says nothing of
//! the value. A password's length does not show.

use sha2::{Digest, Sha512};

use crate::redact::is_random;

const ALPHANUMERIC: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
const HEX: &[u8] = b"0123456789abcdef";
const DIGITS: &[u8] = b"123456789";
const MIN_KEY_LENGTH: usize = 20;

/// `name` must differ for each secret of a file.
pub fn make(name: &str, secret: &str) -> String {
    let mut random = (0u32..).flat_map(|block| {
        Sha512::new_with_prefix(name).chain_update(block.to_le_bytes()).finalize()
    });
    let mut text = |alphabet: &[u8], length: usize| -> String {
        random
            .by_ref()
            .take(length)
            .map(|byte| char::from(alphabet[usize::from(byte) % alphabet.len()]))
            .collect()
    };
    let is_hex = |part: &str| part.chars().all(|c| c.is_ascii_hexdigit());
    let is_base64 =
        |part: &str| part.chars().all(|c| c.is_ascii_alphanumeric() || "+/-_".contains(c));

    if let Some(label) =
        secret.strip_prefix("-----BEGIN ").and_then(|rest| rest.split("-----").next())
        && label.chars().all(|c| c.is_ascii_uppercase() || c == ' ')
    {
        let newline = if secret.contains('\n') { "\n" } else { "\\n" };
        return format!(
            "-----BEGIN {label}-----{newline}{}{newline}-----END {label}-----",
            text(ALPHANUMERIC, 64)
        );
    }
    if secret.chars().all(|c| c.is_ascii_digit()) {
        return text(DIGITS, 9);
    }
    if secret.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && is_hex(&secret.replace('-', "")) {
        return format!(
            "{}-{}-4{}-a{}-{}",
            text(HEX, 8),
            text(HEX, 4),
            text(HEX, 3),
            text(HEX, 3),
            text(HEX, 12)
        );
    }
    if secret.starts_with("eyJ") && secret.split('.').count() == 3 {
        // A header for HS256, and no claims.
        return format!("eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.e30.{}A", text(ALPHANUMERIC, 42));
    }

    let (prefix, body) = secret.split_at(prefix_length(secret));
    let unpadded = body.trim_end_matches('=');
    let padding = &body[unpadded.len()..];
    if body.len() >= 32 && body.len().is_multiple_of(8) && is_hex(body) {
        format!("{prefix}{}", text(HEX, body.len()))
    } else if body.len() >= MIN_KEY_LENGTH
        && body.len().is_multiple_of(4)
        && (1..=2).contains(&padding.len())
        && is_base64(unpadded)
    {
        format!("{prefix}{}A{padding}", text(ALPHANUMERIC, unpadded.len() - 1))
    } else if prefix.is_empty() {
        text(ALPHANUMERIC, 32)
    } else {
        format!("{prefix}{}", text(ALPHANUMERIC, body.len()))
    }
}

/// That of a vendor's prefix, such as `sk_test_` or `base64:`, before a long random text.
fn prefix_length(secret: &str) -> usize {
    let is_prefix = |&length: &usize| {
        let Some((prefix, body)) = secret.split_at_checked(length) else { return false };
        let is_words = prefix.chars().all(|c| c.is_ascii_lowercase() || "_-".contains(c))
            && prefix.ends_with(['_', '-']);
        (is_words || prefix == "base64:")
            && body.len() >= MIN_KEY_LENGTH
            && is_random(body.as_bytes())
    };
    (3..=11).rfind(is_prefix).unwrap_or(0)
}

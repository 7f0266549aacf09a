//! The redactor: the same output however the input is split, and a held value never survives.
#![no_main]

use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use memchr::memmem;
use sha2::{Digest, Sha256};

use wardsh::credential::Value;
use wardsh::redact::{KnownSecrets, Redactor, Rules};

/// A token, and a password with characters that get escaped.
static VALUES: LazyLock<[String; 2]> = LazyLock::new(|| {
    let random = |seed: &str| STANDARD_NO_PAD.encode(Sha256::digest(seed)).replace(['+', '/'], "x");
    [random("token"), format!("{}\" &{}", &random("a")[..10], &random("b")[..10])]
});

static HELD: LazyLock<Arc<KnownSecrets>> = LazyLock::new(|| {
    let mut held = KnownSecrets::default();
    VALUES.iter().for_each(|value| assert!(held.add("held", &Value::new(value.clone().into()))));
    held.into()
});

static FORMS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let forms = |value: &String| {
        let percent = percent_encoding::NON_ALPHANUMERIC;
        [
            value.clone(),
            hex::encode(value),
            STANDARD_NO_PAD.encode(value),
            percent_encoding::utf8_percent_encode(value, percent).to_string(),
        ]
    };
    VALUES.iter().flat_map(forms).collect()
});

fn dump(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().flat_map(|byte| format!("{byte:02x} ").into_bytes())
}

/// Control characters stand for what the fuzzer would never come upon by itself.
fn expand(input: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    for &byte in input {
        match byte {
            0x10..0x18 => text.extend(FORMS[usize::from(byte - 0x10)].bytes()),
            0x18 => text.extend(&VALUES[0].as_bytes()[..20]),
            0x19 => text.extend(&VALUES[0].as_bytes()[20..]),
            0x1d => text.extend(dump(&VALUES[0][..5])),
            0x1e => text.extend(dump(&VALUES[0][5..21])),
            // Up to just before the end of a long line's first window.
            0x1a if text.len() < 1000 && input[0] == 0x1a => text.extend([b' '; (52 << 10) - 50]),
            0x1c if (50_000..60_000).contains(&text.len()) => text.extend([b' '; 12 << 10]),
            _ => text.push(byte),
        }
    }
    text
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((input, reads)) = input.split_last_chunk::<2>() else { return };
    let (text, new) = (expand(input), || Redactor::new(Rules::default(), HELD.clone()));
    let whole = new().finish(&text).into_bytes();

    let (mut redactor, mut split, mut rest) = (new(), Vec::new(), &text[..]);
    for size in reads.iter().cycle() {
        let Some((read, later)) = rest.split_at_checked(usize::from(*size) + 1) else { break };
        split.extend(redactor.push(read).bytes());
        rest = later;
    }
    split.extend(redactor.finish(rest).bytes());
    assert!(split == whole, "{}\n{}", split.escape_ascii(), whole.escape_ascii());

    for form in FORMS.iter() {
        assert!(memmem::find(&whole, form.as_bytes()).is_none(), "{}", whole.escape_ascii());
    }
    let lines = |text: &[u8]| memchr::memchr_iter(b'\n', text).count();
    assert_eq!(lines(&whole), lines(&text));
    assert!(whole == text || !redactor.counts.is_empty(), "it changed text that it did not count");
});

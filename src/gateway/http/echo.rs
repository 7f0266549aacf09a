//! The forms in which a reply may echo the real value, each with what takes its place.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::credential::Value;

/// The encodings of a shorter value would turn up by chance, and damage a download.
const MIN_ENCODED: usize = 8;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

type Encoding = fn(&[u8]) -> Vec<u8>;

const ENCODINGS: [Encoding; 15] = [
    <[u8]>::to_ascii_lowercase,
    <[u8]>::to_ascii_uppercase,
    // UTF-16 and UTF-32. Without the zeros at either end, both byte orders look the same.
    |text| text.chunks(1).collect::<Vec<_>>().join(&0),
    |text| text.chunks(1).collect::<Vec<_>>().join(&[0, 0, 0][..]),
    |text| hex::encode(text).into(),
    |text| hex::encode_upper(text).into(),
    |text| percent_encode(text, RESERVED).to_string().into(),
    |text| json_escaped(text, b"\"\\"),
    |text| json_escaped(text, b"\"\\/"),
    |text| base64_within(&STANDARD_NO_PAD, text, 0),
    |text| base64_within(&STANDARD_NO_PAD, text, 1),
    |text| base64_within(&STANDARD_NO_PAD, text, 2),
    |text| base64_within(&URL_SAFE_NO_PAD, text, 0),
    |text| base64_within(&URL_SAFE_NO_PAD, text, 1),
    |text| base64_within(&URL_SAFE_NO_PAD, text, 2),
];

/// Each form of the real value, with the same form of the placeholder. The two are equally long, so
/// a reply keeps its length.
#[derive(Clone, Default)]
pub struct Echoes(Vec<(Value, Vec<u8>)>);

impl Echoes {
    pub fn add(&mut self, real: &Value, placeholder: &[u8]) {
        self.add_form(real.clone(), placeholder.to_vec());
        if real.expose().len() >= MIN_ENCODED {
            for encode in ENCODINGS {
                self.add_form(Value::new(encode(real.expose())), encode(placeholder));
            }
        }
    }

    fn add_form(&mut self, real: Value, mut placeholder: Vec<u8>) {
        // The real value may need escapes that the placeholder does not.
        placeholder.resize(real.expose().len(), b'x');
        if self.0.iter().all(|(known, _)| *known != real) {
            self.0.push((real, placeholder));
        }
    }

    /// `text` with the placeholder for each echo. `None` if it has no echo.
    pub fn scrub(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut scrubbed: Option<Vec<u8>> = None;
        for (real, placeholder) in &self.0 {
            for at in memmem::find_iter(text, real.expose()) {
                let copy = scrubbed.get_or_insert_with(|| text.to_vec());
                copy[at..at + placeholder.len()].copy_from_slice(placeholder);
            }
        }
        scrubbed
    }

    /// The length of the longest form.
    pub fn longest(&self) -> usize {
        self.0.iter().map(|(_, placeholder)| placeholder.len()).max().unwrap_or(0)
    }

    /// How much of the end of `text` could be the start of an echo. It goes by the kind of
    /// character alone, so that it tells nothing about the value.
    pub fn unfinished_len(&self, text: &[u8]) -> usize {
        let max_unfinished = self.longest().saturating_sub(1);
        let end = &text[text.len().saturating_sub(max_unfinished)..];
        let last_run = end.rsplit(|&byte| byte < b' ' && byte != 0).next().unwrap_or_default();
        // UTF-16 has zeros between the characters, but no echo begins with one.
        last_run.iter().skip_while(|&&byte| byte == 0).count()
    }
}

fn json_escaped(text: &[u8], special: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::with_capacity(2 * text.len());
    for byte in text {
        if special.contains(byte) {
            escaped.push(b'\\');
        }
        escaped.push(*byte);
    }
    escaped
}

/// The characters that `text` alone decides, when it begins `offset` bytes into a group of three.
fn base64_within(engine: &impl Engine, text: &[u8], offset: usize) -> Vec<u8> {
    let shifted = Value::new([&[0; 2][..offset], text].concat());
    let encoded = Value::new(engine.encode(shifted.expose()).into());
    encoded.expose()[(offset * 8).div_ceil(6)..(offset + text.len()) * 8 / 6].to_vec()
}

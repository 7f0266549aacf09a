//! Masks base64 that decodes to text with a secret in it.

use std::ops::Range;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use super::long_words::is_in_either_alphabet;
use crate::redact::continuation::{DecodedSoFar, Expected};
use crate::redact::findings::Findings;
use crate::redact::text::bytes::{after, is_blank, line_before, prefix_len};

/// So much of a run is decoded first, to see whether it is text at all.
const SAMPLE_LEN: usize = 12;
/// At most so much of the last decoded line is searched again with the rest of it.
const CARRIED_BYTES: usize = 80;

const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone),
);

/// Runs the other heuristics over decoded text.
type Search<'a> = &'a dyn Fn(&[u8], &mut Findings);

/// `word` is a long run of base64's characters.
pub fn find(text: &[u8], mut word: Range<usize>, search: Search, found: &mut Findings) {
    // No text encodes to a run that starts with a diff's sign. Nor is an escape's letter part of it.
    if b"+-".contains(&text[word.start]) || text[..word.start].ends_with(b"\\") {
        word.start += 1;
    }
    if starts_as_text(&text[word.clone()]) {
        let so_far = DecodedSoFar { tail: Vec::new(), width: word.len() };
        mask_if_secret(text, word, so_far, search, found);
    }
}

/// Looks at the line below a full line of base64.
pub fn follow(
    text: &[u8],
    line: Range<usize>,
    so_far: DecodedSoFar,
    search: Search,
    found: &mut Findings,
) {
    let start = line.start + prefix_len(&text[line.clone()], is_blank);
    let end = start + prefix_len(&text[start..line.end], is_in_either_alphabet);
    let fills_line = text[end..line.end].iter().all(|&byte| byte == b'=');
    if fills_line
        && (2..=so_far.width).contains(&(end - start))
        && starts_as_text(&text[start..end])
    {
        mask_if_secret(text, start..end, so_far, search, found);
    }
}

fn mask_if_secret(
    text: &[u8],
    word: Range<usize>,
    DecodedSoFar { tail, width }: DecodedSoFar,
    search: Search,
    found: &mut Findings,
) {
    let carried = tail.len();
    let mut decoded = tail;
    decoded.extend(decode(&text[word.clone()]));
    if word.len() == width && width.is_multiple_of(4) {
        let tail = line_before(&decoded, decoded.len(), CARRIED_BYTES).to_vec();
        found.continue_after(text, word.end, Expected::MoreBase64(DecodedSoFar { tail, width }));
    }

    // With the end of a line after it, a token that is cut off here counts.
    decoded.push(b'\n');
    let mut inside = Findings::continuing(Vec::new());
    search(&decoded, &mut inside);
    if let Some(span) = inside.into_spans().into_iter().find(|span| span.range.end > carried) {
        let padding = prefix_len(after(text, word.end, 2), |byte| byte == b'=');
        found.add(word.start..word.end + padding, span.label);
    }
}

fn starts_as_text(base64: &[u8]) -> bool {
    let mut sample = [0; SAMPLE_LEN];
    let length = base64.len().min(SAMPLE_LEN);
    for (standard, &byte) in sample.iter_mut().zip(base64) {
        *standard = in_standard_alphabet(byte);
    }
    let mut decoded = [0; SAMPLE_LEN];
    LENIENT.decode_slice(&sample[..length], &mut decoded).is_ok_and(|n| is_text(&decoded[..n]))
}

/// Whether `bytes` are printable ASCII.
pub fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

/// Takes either alphabet, with no padding. One character left over at the end holds no byte.
pub fn decode(base64: &[u8]) -> Vec<u8> {
    let whole = &base64[..base64.len() - usize::from(base64.len() % 4 == 1)];
    let standard: Vec<u8> = whole.iter().copied().map(in_standard_alphabet).collect();
    LENIENT.decode(standard).unwrap_or_default()
}

fn in_standard_alphabet(byte: u8) -> u8 {
    match byte {
        b'-' => b'+',
        b'_' => b'/',
        _ => byte,
    }
}

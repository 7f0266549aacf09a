//! A request for part of a reply could fetch an echo in pieces that are too short to recognise.
//! So the host is asked for more on both sides, and the part is cut out after scrubbing.

use std::ops::Range;

use hyper::StatusCode;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::response::Parts;

use crate::gateway::error::Error;

/// Every byte of a body.
const WHOLE: Range<u64> = 0..u64::MAX;

/// One range of bytes, as the tool asked for it.
pub struct Wanted {
    span: Span,
    /// How many more bytes the host was asked for, on each side.
    margin: u64,
}

enum Span {
    Between {
        first: u64,
        last: Option<u64>,
    },
    /// The last so many bytes.
    Suffix(u64),
}

/// Adds `margin` bytes to both ends of a request's range, if it has exactly one.
pub fn widen(headers: &mut HeaderMap, margin: u64) -> Option<Wanted> {
    let range = headers.get(header::RANGE)?.to_str().ok()?.to_ascii_lowercase();
    let span = match range.strip_prefix("bytes=")?.split_once('-')? {
        ("", length) => Span::Suffix(length.parse().ok()?),
        (first, "") => Span::Between { first: first.parse().ok()?, last: None },
        (first, last) => {
            Span::Between { first: first.parse().ok()?, last: Some(last.parse().ok()?) }
        }
    };
    let wider = match span {
        Span::Suffix(length) => format!("bytes=-{}", length.saturating_add(margin)),
        Span::Between { first, last: None } => format!("bytes={}-", first.saturating_sub(margin)),
        Span::Between { first, last: Some(last) } => {
            format!("bytes={}-{}", first.saturating_sub(margin), last.saturating_add(margin))
        }
    };
    headers.insert(header::RANGE, wider.parse().ok()?);
    Some(Wanted { span, margin })
}

/// Makes `reply` the answer to what the tool asked, and returns which bytes of its body that is.
pub fn narrow(reply: &mut Parts, wanted: Option<Wanted>) -> Result<Range<u64>, Error> {
    if reply.status != StatusCode::PARTIAL_CONTENT {
        return Ok(WHOLE);
    }
    let stated = reply.headers.get(header::CONTENT_RANGE).and_then(|value| value.to_str().ok());
    let stated = stated.ok_or_else(cannot_check)?.to_ascii_lowercase();
    let Some(Wanted { span, margin }) = wanted else {
        // Some APIs page through whole records with a range of `items`.
        return if stated.contains("bytes") { Err(cannot_check()) } else { Ok(WHOLE) };
    };
    let (sent, total) = content_range(&stated).ok_or_else(cannot_check)?;
    let mut part = match span {
        Span::Suffix(length) => total.saturating_sub(length)..total,
        Span::Between { first, last } => {
            first..last.map_or(total, |last| last.saturating_add(1).min(total))
        }
    };
    if part.is_empty() {
        reply.status = StatusCode::RANGE_NOT_SATISFIABLE;
        describe(reply, &format!("bytes */{total}"), 0)?;
        return Ok(0..0);
    }
    // A host may send less than it was asked for, and then the part ends earlier too.
    if sent.end < total {
        part.end = part.end.min(sent.end.saturating_sub(margin));
    }
    if part.is_empty() || sent.start > part.start.saturating_sub(margin) {
        return Err(cannot_check());
    }
    let range = format!("bytes {}-{}/{total}", part.start, part.end - 1);
    describe(reply, &range, part.end - part.start)?;
    Ok(part.start - sent.start..part.end - sent.start)
}

/// The bytes that were sent, and the length of the whole.
fn content_range(stated: &str) -> Option<(Range<u64>, u64)> {
    let (sent, total) = stated.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = sent.split_once('-')?;
    let end = last.parse::<u64>().ok()?.checked_add(1)?;
    Some((first.parse().ok()?..end, total.parse().ok()?))
}

/// Makes the headers describe the part that the tool gets.
fn describe(reply: &mut Parts, range: &str, length: u64) -> Result<(), Error> {
    let range = HeaderValue::from_str(range).map_err(|_| cannot_check())?;
    reply.headers.insert(header::CONTENT_RANGE, range);
    reply.headers.insert(header::CONTENT_LENGTH, length.into());
    // These are checksums of the wider part.
    reply.headers.remove("content-md5");
    reply.headers.remove("content-digest");
    Ok(())
}

fn cannot_check() -> Error {
    Error::Failed(
        "the reply is a part that cannot be checked for the credential. Ask for one range of bytes \
         with the Range header, or for the whole"
            .into(),
    )
}

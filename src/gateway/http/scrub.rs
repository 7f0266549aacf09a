//! Takes the real value out of a reply that echoes it, and puts the placeholder back. A reply that
//! cannot be searched for it is refused.

use std::future::poll_fn;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::Response;
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};

use super::echo::Echoes;
use super::range;
use crate::gateway::error::Error;

/// Scrubs the reply to one request.
pub struct Scrubber {
    echoes: Echoes,
    range: Option<range::Wanted>,
    takes_encoded: bool,
}

impl Scrubber {
    /// Changes the `request` so that it asks for a reply that can be searched.
    pub fn new(echoes: Echoes, request: &mut HeaderMap) -> Self {
        // An upgraded connection could carry anything.
        request.remove(header::UPGRADE);
        request.remove(header::TE);
        request.remove(header::ACCEPT_CHARSET);
        request.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let range = range::widen(request, echoes.longest() as u64);
        Self { echoes, range, takes_encoded: false }
    }

    /// For AWS, which is never sent the secret key, and serves an object as it was stored.
    pub fn for_stored_objects(echoes: Echoes, request: &mut HeaderMap) -> Self {
        Self { takes_encoded: true, ..Self::new(echoes, request) }
    }

    pub fn echoes(&self) -> &Echoes {
        &self.echoes
    }

    /// hyper has already dropped any 1xx replies, and the extensions of chunks.
    pub fn scrub(self, reply: Response<Incoming>) -> Result<Response<Scrubbed>, Error> {
        let Self { echoes, range, takes_encoded } = self;
        let (mut head, body) = reply.into_parts();
        if !takes_encoded && is_encoded(&head.headers) {
            let cause = "the reply is compressed, so it cannot be checked for the credential";
            return Err(Error::Failed(cause.into()));
        }
        // hyper keeps the status line's reason phrase there, and that could be an echo too.
        head.extensions.clear();
        head.headers = scrub_headers(&head.headers, &echoes);
        head.headers.remove(header::TRANSFER_ENCODING);
        let part = range::narrow(&mut head, range)?;
        Ok(Response::from_parts(
            head,
            Scrubbed {
                body,
                echoes,
                withheld: Bytes::new(),
                part,
                ahead: Vec::new(),
                failure: None,
            },
        ))
    }
}

/// hyper undoes one final `chunked`. Any other coding would be left for the tool to undo.
fn is_encoded(headers: &HeaderMap) -> bool {
    let is = |value: &HeaderValue, coding: &str| {
        value.as_bytes().eq_ignore_ascii_case(coding.as_bytes())
    };
    let is_plain = |value: &HeaderValue| is(value, "identity") || value.is_empty();
    let transfer: Vec<_> = headers.get_all(header::TRANSFER_ENCODING).iter().collect();
    let is_plain_transfer = match transfer[..] {
        [] => true,
        [only] => is(only, "chunked") || is_plain(only),
        _ => false,
    };
    !is_plain_transfer || !headers.get_all(header::CONTENT_ENCODING).iter().all(is_plain)
}

/// A header whose name has an echo is dropped.
fn scrub_headers(headers: &HeaderMap, echoes: &Echoes) -> HeaderMap {
    let mut scrubbed = HeaderMap::new();
    for (name, value) in headers {
        if echoes.scrub(name.as_ref()).is_some() {
            continue;
        }
        let value = match echoes.scrub(value.as_bytes()) {
            Some(text) => HeaderValue::from_bytes(&text).unwrap_or(HeaderValue::from_static("")),
            None => value.clone(),
        };
        scrubbed.append(name, value);
    }
    scrubbed
}

/// A reply's body, which is scrubbed as it streams.
pub struct Scrubbed {
    body: Incoming,
    echoes: Echoes,
    /// The end of what has come so far, which could be the start of an echo.
    withheld: Bytes,
    /// What the tool is to get, counted from the next scrubbed byte.
    part: Range<u64>,
    /// What `read_ahead` has scrubbed, and how the body then broke off. The tool gets both first.
    ahead: Vec<u8>,
    failure: Option<hyper::Error>,
}

impl Scrubbed {
    /// The whole body, if it ends within `most` bytes. The tool gets all of it in any case.
    pub async fn read_ahead(&mut self, most: usize) -> Option<&[u8]> {
        while self.ahead.len() <= most && self.failure.is_none() {
            match poll_fn(|context| self.poll_host(context)).await {
                Some(Ok(data)) => self.ahead.extend(data),
                Some(Err(failure)) => self.failure = Some(failure),
                None => return Some(&self.ahead),
            }
        }
        None
    }

    fn poll_host(&mut self, context: &mut Context<'_>) -> Poll<Option<hyper::Result<Bytes>>> {
        loop {
            let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(context)) else {
                let rest = self.finish();
                return Poll::Ready((!rest.is_empty()).then_some(Ok(rest)));
            };
            // Trailers are dropped.
            let Ok(data) = frame?.into_data() else { continue };
            let data = self.push(data);
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(data)));
            }
        }
    }

    /// Takes the next `data` from the host, and returns what can be passed on.
    fn push(&mut self, mut data: Bytes) -> Bytes {
        if !self.withheld.is_empty() {
            data = [&self.withheld[..], &data].concat().into();
        }
        if let Some(scrubbed) = self.echoes.scrub(&data) {
            data = scrubbed.into();
        }
        self.withheld = data.split_off(data.len() - self.echoes.unfinished_len(&data));
        self.wanted_part(data)
    }

    /// Returns what is left to pass on at the end of the body.
    fn finish(&mut self) -> Bytes {
        let rest = std::mem::take(&mut self.withheld);
        self.wanted_part(rest)
    }

    fn wanted_part(&mut self, data: Bytes) -> Bytes {
        let length = data.len() as u64;
        let Range { start, end } = self.part;
        self.part = start.saturating_sub(length)..end.saturating_sub(length);
        data.slice(start.min(length) as usize..end.min(length) as usize)
    }
}

impl Body for Scrubbed {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        if !self.ahead.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.ahead).into()))));
        }
        if let Some(failure) = self.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        self.poll_host(context).map_ok(Frame::data)
    }
}

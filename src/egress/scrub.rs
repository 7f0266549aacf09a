//! Takes the real value out of a reply that echoes it, and puts the stand-in back.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::body::{Body, Bytes, Frame, Incoming};
use memchr::memmem;

use crate::credential::Value;

/// Each real text with its stand-in. They are equally long, so a reply keeps its length.
#[derive(Clone, Default)]
pub struct Pairs(pub Vec<(Value, Vec<u8>)>);

impl Pairs {
    /// `None` if `text` has none of them.
    pub fn scrub(&self, text: &[u8]) -> Option<Vec<u8>> {
        let mut scrubbed: Option<Vec<u8>> = None;
        for (real, stand_in) in &self.0 {
            for at in memmem::find_iter(text, real.expose()) {
                scrubbed.get_or_insert_with(|| text.to_vec())[at..at + stand_in.len()]
                    .copy_from_slice(stand_in);
            }
        }
        scrubbed
    }

    /// How much of the end of `text` could be the start of a value. It goes by the kind of
    /// character alone, so that it tells nothing about the value.
    fn unfinished(&self, text: &[u8]) -> usize {
        let longest = self.0.iter().map(|(_, stand_in)| stand_in.len()).max().unwrap_or(1);
        text.iter().rev().take(longest - 1).take_while(|&&byte| byte >= b' ').count()
    }
}

pub struct Scrubbed {
    pub body: Incoming,
    pub pairs: Pairs,
    pub held: Bytes,
}

impl Body for Scrubbed {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        loop {
            let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(context)).transpose()?
            else {
                return Poll::Ready(
                    Some(std::mem::take(&mut self.held))
                        .filter(|rest| !rest.is_empty())
                        .map(|rest| Ok(Frame::data(rest))),
                );
            };
            // Trailers are dropped.
            let Ok(data) = frame.into_data() else { continue };
            let data =
                if self.held.is_empty() { data } else { [&self.held[..], &data].concat().into() };
            let mut data = self.pairs.scrub(&data).map_or(data, Bytes::from);
            self.held = data.split_off(data.len() - self.pairs.unfinished(&data));
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
        }
    }
}

//! Keeps the body of a changing request in a file, so that what was checked is what is sent.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http_body_util::BodyExt;
use hyper::body::{Bytes, Frame, SizeHint};

use super::body::Body;
use crate::gateway::error::Error;

const MAX_BODY: u64 = 16 << 30;
const CHUNK: u64 = 256 << 10;

/// A clone reads the same bytes, from its own position.
#[derive(Clone)]
pub struct Spooled {
    /// It has no name, so no sandbox can reach it, and a crash leaves nothing.
    file: Arc<File>,
    position: u64,
    pub length: u64,
}

impl Spooled {
    /// Trailers are dropped, since no preview shows them.
    pub async fn receive(mut body: Body, folder: &Path) -> Result<Self, Error> {
        let cannot_keep = |cause: io::Error| {
            Error::Failed(format!("cannot keep the request in {}: {cause}", folder.display()))
        };
        let mut file = tempfile::tempfile_in(folder).map_err(cannot_keep)?;
        let mut length = 0;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Error::Failed("the request broke off".into()))?;
            let Ok(data) = frame.into_data() else { continue };
            length += data.len() as u64;
            if length > MAX_BODY {
                return Err(Error::Refused("a changing request may have at most 16 GiB".into()));
            }
            file.write_all(&data).map_err(cannot_keep)?;
        }
        Ok(Self { file: Arc::new(file), position: 0, length })
    }
}

impl Read for Spooled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.position)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl hyper::body::Body for Spooled {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        let mut chunk = vec![0; CHUNK.min(self.length - self.position) as usize];
        Poll::Ready(Some(self.read_exact(&mut chunk).map(|()| Frame::data(chunk.into()))))
    }

    fn is_end_stream(&self) -> bool {
        self.position == self.length
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.length - self.position)
    }
}

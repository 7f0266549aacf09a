//! The messages of PostgreSQL's protocol, version 3: a tag, a length and a body.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

/// Of a message that the gateway must hold whole. A row of any size streams.
const MAX_HELD: usize = 64 << 20;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

pub type Connection = Box<dyn Stream>;
pub type Reader = BufReader<tokio::io::ReadHalf<Connection>>;
pub type Writer = BufWriter<tokio::io::WriteHalf<Connection>>;

pub struct Message {
    pub tag: u8,
    pub body: Vec<u8>,
}

/// A message whose body has not been read yet.
#[derive(Clone, Copy)]
pub struct Head {
    pub tag: u8,
    length: u32,
}

pub fn split(connection: Connection) -> (Reader, Writer) {
    let (reader, writer) = tokio::io::split(connection);
    (BufReader::with_capacity(1 << 16, reader), BufWriter::with_capacity(1 << 16, writer))
}

/// The connection is ended with a line that has `what` in it.
pub fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

impl Head {
    pub async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let tag = from.read_u8().await?;
        // The length counts itself.
        let length = from.read_u32().await?.checked_sub(4);
        Ok(Self { tag, length: length.ok_or_else(|| malformed("a message's length is under 4"))? })
    }

    pub async fn read_body(self, from: &mut (impl AsyncRead + Unpin)) -> io::Result<Message> {
        if self.length as usize > MAX_HELD {
            return Err(malformed("a message is over 64 MiB"));
        }
        // It grows only as the bytes come.
        let mut body = Vec::with_capacity((self.length as usize).min(1 << 16));
        if from.take(self.length.into()).read_to_end(&mut body).await? < self.length as usize {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Message { tag: self.tag, body })
    }

    /// Passes the whole message on, without holding it.
    pub async fn pass(self, from: &mut Reader, to: &mut Writer) -> io::Result<()> {
        to.write_u8(self.tag).await?;
        to.write_u32(self.length.saturating_add(4)).await?;
        let mut left = self.length as usize;
        while left > 0 {
            let bytes = tokio::io::AsyncBufReadExt::fill_buf(from).await?;
            let length = bytes.len().min(left);
            if length == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            to.write_all(&bytes[..length]).await?;
            tokio::io::AsyncBufReadExt::consume(from, length);
            left -= length;
        }
        Ok(())
    }
}

impl Message {
    pub fn new(tag: u8, parts: &[&[u8]]) -> Self {
        Self { tag, body: parts.concat() }
    }

    /// `severity` is `ERROR` or `FATAL`, and `code` a SQLSTATE.
    pub fn error(severity: &str, code: &str, text: &str) -> Self {
        let text = text.replace('\0', "");
        Self::new(
            b'E',
            &[format!("S{severity}\0V{severity}\0C{code}\0Mwardsh: {text}\0\0").as_bytes()],
        )
    }

    pub async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        Head::read(from).await?.read_body(from).await
    }

    pub async fn write(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let length = (self.body.len() as u32 + 4).to_be_bytes();
        to.write_all(&[&[self.tag][..], &length, &self.body].concat()).await
    }

    /// Writes it, and does not leave it in a buffer.
    pub async fn send(&self, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        self.write(to).await?;
        to.flush().await
    }

    /// The `N` strings that its body starts with, and what follows them.
    pub fn strings<const N: usize>(&self) -> io::Result<([&[u8]; N], &[u8])> {
        let mut rest = &self.body[..];
        let mut strings = [&[][..]; N];
        for string in &mut strings {
            let end = memchr::memchr(0, rest).ok_or_else(|| malformed("a string has no end"))?;
            *string = &rest[..end];
            rest = &rest[end + 1..];
        }
        Ok((strings, rest))
    }
}

/// Sends what is buffered, unless more is about to follow it.
pub async fn flush_if_idle(from: &Reader, to: &mut Writer) -> io::Result<()> {
    if from.buffer().is_empty() { to.flush().await } else { Ok(()) }
}

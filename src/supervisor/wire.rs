//! What a shim and its supervisor say to each other.
//!
//! The shim sends one byte with its input descriptors attached. After that both sides send frames:
//! a kind, a length and that many bytes.

use std::io;
use std::os::fd::RawFd;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::policy::Request;

/// From the shim: an [`Opening`].
pub const OPEN: u8 = b'O';
/// From the shim, instead: the form in which it wants the list of tools, which comes as STDOUT.
pub const LIST: u8 = b'L';
/// From a harness's `wardsh mcp`, instead: its working directory. The protocol's own bytes follow.
pub const MCP: u8 = b'M';
/// From the shim: a signal's number.
pub const SIGNAL: u8 = b'S';
/// From the supervisor, output. From the shim, that the stream's reader has left.
pub const STDOUT: u8 = b'1';
pub const STDERR: u8 = b'2';
/// From the supervisor: an `Outcome`.
pub const END: u8 = b'E';

/// Above the 2 MiB that Linux gives arguments and environment, at four bytes of JSON for each.
const MAX_FRAME: u32 = 16 << 20;

#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub request: Request,
    /// The numbers of the attached descriptors.
    pub inputs: Vec<RawFd>,
    pub merged: bool,
}

pub async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, Vec<u8>)> {
    let (kind, length) = (from.read_u8().await?, from.read_u32().await?);
    if length > MAX_FRAME {
        return Err(io::Error::other("the message is over 16 MiB"));
    }
    let mut body = Vec::new();
    match from.take(length.into()).read_to_end(&mut body).await? == length as usize {
        true => Ok((kind, body)),
        false => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

pub async fn write(to: &mut (impl AsyncWrite + Unpin), kind: u8, body: &[u8]) -> io::Result<()> {
    to.write_all(&[&[kind][..], &(body.len() as u32).to_be_bytes(), body].concat()).await
}

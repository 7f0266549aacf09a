//! What a shim and its supervisor say to each other.
//!
//! The shim first sends each of its inputs as one byte, the descriptor's number, with that
//! descriptor attached, and then one byte with none. After that both sides send messages, each
//! after its length.

use std::ffi::OsString;
use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::policy::{Call, Environment, Offered};
use crate::redact::Redacted;
use crate::registry::listing::Form;
use crate::supervisor::outcome::Outcome;

/// Well above the 2 MiB that Linux gives arguments and environment.
const MAX_MESSAGE: u32 = 16 << 20;

/// The shim's first message.
#[derive(Serialize, Deserialize)]
pub enum Opening {
    Call(ShimCall),
    ListTools(Form),
    /// From `wardsh mcp` in a harness's sandbox. The bytes of that protocol follow.
    Mcp {
        cwd: OsString,
    },
}

/// It has no origin: the socket on which it arrives decides that.
#[derive(Serialize, Deserialize)]
pub struct ShimCall {
    pub call: Call,
    pub cwd: OsString,
    pub variables: Environment,
    pub stdin: Offered,
    /// Whether stderr goes where stdout does.
    pub is_merged: bool,
    pub wants_command: bool,
}

/// The shim's later messages.
#[derive(Serialize, Deserialize)]
pub enum FromShim {
    Signal(i32),
    ReaderLeft(Stream),
}

#[derive(Serialize, Deserialize)]
pub enum FromSupervisor {
    Output(Stream, Redacted),
    Ended(Box<Outcome>),
    Tools(String),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Stream {
    Stdout,
    Stderr,
}

pub async fn read<T: DeserializeOwned>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let length = from.read_u32().await?;
    if length > MAX_MESSAGE {
        return Err(io::Error::other("the message is over 16 MiB"));
    }
    // It grows as the bytes come, so that a length alone costs no memory.
    let mut body = Vec::new();
    if from.take(length.into()).read_to_end(&mut body).await? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(&body).map_err(io::Error::other)
}

pub async fn write(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = bytes.len() as u32 - 4;
    bytes[..4].copy_from_slice(&length.to_be_bytes());
    to.write_all(&bytes).await
}

//! Carries a service's WebSocket, and scrubs each frame that the host sends.

use std::io;

use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::echo::Echoes;
use crate::gateway::error::Error;

const MAX_FRAME: u64 = 64 << 20;
/// In a frame's first byte. They mark an extension, such as compression.
const RESERVED_BITS: u8 = 0x70;
/// In its second byte. A host must not mask its frames.
const MASK_BIT: u8 = 0x80;

pub struct Tunnel {
    pub program: OnUpgrade,
    pub host: OnUpgrade,
    pub echoes: Echoes,
}

pub fn is_requested(head: &Parts) -> bool {
    let protocol = head.headers.get(header::UPGRADE);
    protocol.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// The program's end, if it asks for a WebSocket.
pub fn offer(head: &mut Parts) -> Option<OnUpgrade> {
    head.extensions.remove().filter(|_| is_requested(head))
}

/// Asks for it anew, with no extension: a compressed frame could not be searched.
pub fn renew_offer(head: &mut Parts) {
    head.headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    head.headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
}

impl Tunnel {
    /// Returns when the host has hung up.
    pub async fn carry(self) -> Result<(), Error> {
        let Ok((program, host)) = tokio::try_join!(self.program, self.host) else { return Ok(()) };
        let (mut from_program, mut to_program) = tokio::io::split(TokioIo::new(program));
        let (from_host, mut to_host) = tokio::io::split(TokioIo::new(host));
        let up = async {
            let _ = tokio::io::copy(&mut from_program, &mut to_host).await;
            let _ = to_host.shutdown().await;
            std::future::pending().await
        };
        let mut from_host = BufReader::new(from_host);
        let down = async {
            loop {
                if let Err(cause) = pass_frame(&mut from_host, &mut to_program, &self.echoes).await
                {
                    return cause;
                }
            }
        };
        let cause: io::Error = tokio::select! { cause = up => cause, cause = down => cause };
        match cause.kind() {
            io::ErrorKind::InvalidData => {
                Err(Error::Failed(format!("a WebSocket was closed: {cause}")))
            }
            _ => Ok(()),
        }
    }
}

pub async fn pass_frame(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    echoes: &Echoes,
) -> io::Result<()> {
    let mut frame = vec![from.read_u8().await?, from.read_u8().await?];
    let length = match frame[1] & !MASK_BIT {
        126 => {
            let length = from.read_u16().await?;
            frame.extend(length.to_be_bytes());
            length.into()
        }
        127 => {
            let length = from.read_u64().await?;
            frame.extend(length.to_be_bytes());
            length
        }
        length => length.into(),
    };
    if frame[0] & RESERVED_BITS != 0 || frame[1] & MASK_BIT != 0 || length > MAX_FRAME {
        let cause = "a frame is compressed, masked or over 64 MiB, so it cannot be checked for the credential";
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    let mut payload = vec![0; length as usize];
    from.read_exact(&mut payload).await?;
    frame.extend(echoes.scrub(&payload).unwrap_or(payload));
    to.write_all(&frame).await?;
    to.flush().await
}

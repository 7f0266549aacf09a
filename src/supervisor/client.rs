//! The shim's side: has the supervisor outside the sandbox handle a call.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use tokio::io::{BufReader, Interest};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use super::{Caller, Outcome, wire};
use crate::policy::Request;
use crate::redact::Redacted;
use crate::registry::listing::Form;
use crate::sandbox::{SOCKET, descriptors};

async fn connect(fds: &[BorrowedFd<'_>]) -> io::Result<UnixStream> {
    // A blocking connect, which waits when the supervisor's queue is full.
    let stream = std::os::unix::net::UnixStream::connect(SOCKET)?;
    stream.set_nonblocking(true)?;
    let stream = UnixStream::from_std(stream)?;
    stream
        .async_io(Interest::WRITABLE, || Ok(descriptors::send(stream.as_fd(), &[0], fds)?))
        .await?;
    Ok(stream)
}

pub async fn list(form: Form) -> io::Result<String> {
    let mut stream = connect(&[]).await?;
    wire::write(&mut stream, wire::LIST, &serde_json::to_vec(&form)?).await?;
    Ok(String::from_utf8_lossy(&wire::read(&mut stream).await?.1).into_owned())
}

/// Joins this process's stdin and stdout to an MCP server in the supervisor.
pub async fn mcp(cwd: &std::path::Path) -> io::Result<()> {
    let mut stream = connect(&[]).await?;
    wire::write(&mut stream, wire::MCP, cwd.as_os_str().as_encoded_bytes()).await?;
    let (mut reader, mut writer) = stream.into_split();
    tokio::spawn(async move { tokio::io::copy(&mut tokio::io::stdin(), &mut writer).await });
    tokio::io::copy(&mut reader, &mut tokio::io::stdout()).await.map(drop)
}

pub async fn handle(request: Request, mut caller: Caller) -> io::Result<Outcome> {
    let (inputs, fds): (Vec<_>, Vec<_>) =
        caller.inputs.iter().map(|(number, fd)| (*number, fd.as_fd())).unzip();
    let mut stream = connect(&fds).await?;
    let opening = wire::Opening { request, inputs, merged: caller.stderr.is_none() };
    wire::write(&mut stream, wire::OPEN, &serde_json::to_vec(&opening)?).await?;

    let (reader, mut writer) = stream.split();
    let (close, mut closed) = mpsc::channel(2);
    let receive = async {
        let mut reader = BufReader::new(reader);
        loop {
            let (kind, body) = wire::read(&mut reader).await?;
            let sink = match kind {
                wire::END => return Ok(serde_json::from_slice(&body)?),
                wire::STDERR => caller.stderr.as_ref().unwrap_or(&caller.stdout),
                _ => &caller.stdout,
            };
            if sink.send(Redacted::relayed(body)).await.is_err() {
                let _ = close.try_send(kind);
            }
        }
    };
    let send = async {
        loop {
            // A write fails when the supervisor has finished, and its last frame is on the way.
            let _ = tokio::select! {
                Some(signal) = caller.signals.recv() => wire::write(&mut writer, wire::SIGNAL, &[signal.as_raw() as u8]).await,
                Some(kind) = closed.recv() => wire::write(&mut writer, kind, &[]).await,
            };
        }
    };
    tokio::select! {
        outcome = receive => outcome,
        never = send => never,
    }
}

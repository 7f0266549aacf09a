//! The shim's side: has the supervisor outside the sandbox handle a call.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::path::PathBuf;

use tokio::io::{BufReader, Interest};
use tokio::net::UnixStream;
use tokio::sync::mpsc;

use super::protocol::{self, FromShim, FromSupervisor, Opening, ShimCall, Stream};
use crate::policy::SOCKET;
use crate::registry::listing::Form;
use crate::sandbox::descriptors;
use crate::supervisor::caller::Caller;
use crate::supervisor::outcome::Outcome;

pub async fn list_tools(form: Form) -> io::Result<String> {
    let mut stream = connect(&[], &Opening::ListTools(form)).await?;
    match protocol::read(&mut stream).await? {
        FromSupervisor::Tools(text) => Ok(text),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

/// Joins this process's stdin and stdout to an MCP server in the supervisor.
pub async fn mcp(cwd: PathBuf) -> io::Result<()> {
    let (mut reader, mut writer) =
        connect(&[], &Opening::Mcp { cwd: cwd.into() }).await?.into_split();
    tokio::spawn(async move { tokio::io::copy(&mut tokio::io::stdin(), &mut writer).await });
    tokio::io::copy(&mut reader, &mut tokio::io::stdout()).await.map(drop)
}

pub async fn call(call: ShimCall, mut caller: Caller) -> io::Result<Outcome> {
    let mut stream = connect(&caller.inputs, &Opening::Call(call)).await?;
    let (reader, mut writer) = stream.split();
    let (reader_left, mut readers_left) = mpsc::channel(2);
    let receive = async {
        let mut reader = BufReader::new(reader);
        loop {
            let (stream, text) = match protocol::read(&mut reader).await? {
                FromSupervisor::Output(stream, text) => (stream, text),
                FromSupervisor::Ended(outcome) => return Ok(*outcome),
                FromSupervisor::Tools(_) => return Err(io::ErrorKind::InvalidData.into()),
            };
            let sink = match (stream, &caller.stderr) {
                (Stream::Stderr, Some(stderr)) => stderr,
                _ => &caller.stdout,
            };
            if sink.send(text).await.is_err() {
                let _ = reader_left.try_send(stream);
            }
        }
    };
    let send = async {
        loop {
            let message = tokio::select! {
                Some(signal) = caller.signals.recv() => FromShim::Signal(signal.as_raw()),
                Some(stream) = readers_left.recv() => FromShim::ReaderLeft(stream),
            };
            // This fails when the supervisor has finished, and its last message is on the way.
            let _ = protocol::write(&mut writer, &message).await;
        }
    };
    tokio::select! {
        outcome = receive => outcome,
        never = send => never,
    }
}

async fn connect(inputs: &[(RawFd, OwnedFd)], opening: &Opening) -> io::Result<UnixStream> {
    // A blocking connect, which waits when the supervisor's queue is full.
    let stream = std::os::unix::net::UnixStream::connect(SOCKET)?;
    stream.set_nonblocking(true)?;
    let mut stream = UnixStream::from_std(stream)?;
    for (number, fd) in inputs {
        if let Ok(number) = u8::try_from(*number) {
            send_byte(&stream, number, &[fd.as_fd()]).await?;
        }
    }
    send_byte(&stream, 0, &[]).await?;
    protocol::write(&mut stream, opening).await?;
    Ok(stream)
}

async fn send_byte(stream: &UnixStream, byte: u8, fds: &[BorrowedFd<'_>]) -> io::Result<usize> {
    stream
        .async_io(Interest::WRITABLE, || Ok(descriptors::send(stream.as_fd(), &[byte], fds)?))
        .await
}

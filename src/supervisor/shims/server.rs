//! Serves the calls from one sandbox. Whatever arrives here may come from any program in it.

use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::sync::Arc;

use rustix::process::Signal;
use tokio::io::Interest;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::protocol::{self, FromShim, FromSupervisor, Opening, ShimCall, Stream};
use crate::policy::{Origin, Request, WorkingDirectory};
use crate::redact::Redacted;
use crate::registry::listing;
use crate::sandbox::descriptors;
use crate::supervisor::caller::Caller;
use crate::supervisor::handler::Handler;
use crate::supervisor::server_tools;

/// Further calls wait their turn.
const MAX_CALLS: usize = 128;

/// Whose sandbox a socket is in.
#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Shell,
    Harness,
}

pub async fn serve(handler: Arc<dyn Handler>, socket: OwnedFd, peer: Peer) {
    let Ok(listener) = UnixListener::from_std(socket.into()) else { return };
    let mut calls = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if calls.len() < MAX_CALLS => match accepted {
                Ok((stream, _)) => {
                    calls.spawn(answer(handler.clone(), stream, peer));
                }
                // Out of descriptors: a call that ends frees some.
                Err(_) => if calls.join_next().await.is_none() { return },
            },
            Some(_) = calls.join_next() => {}
        }
    }
}

async fn answer(handler: Arc<dyn Handler>, mut stream: UnixStream, peer: Peer) -> io::Result<()> {
    let inputs = receive_inputs(&stream).await?;
    match protocol::read(&mut stream).await? {
        Opening::Call(call) => answer_call(handler, call, inputs, stream, peer).await,
        Opening::ListTools(form) => {
            let servers = server_tools::list(handler.clone(), peer == Peer::Shell).await;
            let text = listing::render(&handler.registry(), &servers, form);
            protocol::write(&mut stream, &FromSupervisor::Tools(text)).await
        }
        Opening::Mcp { cwd } => {
            let connections = handler.mcp_connections().filter(|_| peer == Peer::Harness);
            let connections = connections.ok_or(io::ErrorKind::PermissionDenied)?;
            connections
                .send((stream, WorkingDirectory::InSandbox(cwd.into())))
                .await
                .map_err(io::Error::other)
        }
    }
}

async fn receive_inputs(stream: &UnixStream) -> io::Result<Vec<(RawFd, OwnedFd)>> {
    let mut inputs = Vec::new();
    loop {
        let mut number = [0];
        let receive = || descriptors::receive(stream.as_fd(), &mut number);
        let (_, mut fds) = stream.async_io(Interest::READABLE, receive).await?;
        let Some(fd) = fds.pop() else { return Ok(inputs) };
        // The numbers of the program's output are the supervisor's to give.
        if [1, 2].contains(&number[0]) || inputs.len() == descriptors::MOST {
            return Err(io::ErrorKind::InvalidData.into());
        }
        inputs.push((number[0].into(), fd));
    }
}

/// Returns early, which ends the tool, when the shim goes away.
async fn answer_call(
    handler: Arc<dyn Handler>,
    call: ShimCall,
    inputs: Vec<(RawFd, OwnedFd)>,
    mut stream: UnixStream,
    peer: Peer,
) -> io::Result<()> {
    let origin = match peer {
        Peer::Shell => Origin::Shim(call.variables),
        Peer::Harness => Origin::Harness,
    };
    let cwd = WorkingDirectory::InSandbox(call.cwd.into());
    let request = Request { call: call.call, origin, cwd, stdin: call.stdin };

    let (stdout, stdout_texts) = mpsc::channel(1);
    let (stderr, stderr_texts) = mpsc::channel(1);
    let (send_signal, signals) = mpsc::channel(8);
    let (reader_left, readers_left) = mpsc::channel(2);
    let stderr = (!call.is_merged).then_some(stderr);
    let caller = Caller { inputs, stdout, stderr, signals, wants_command: call.wants_command };

    let (mut reader, mut writer) = stream.split();
    let handled = async {
        let relay = relay_output(&mut writer, stdout_texts, stderr_texts, readers_left);
        tokio::join!(handler.handle(request, caller), relay)
    };
    let outcome = tokio::select! {
        (outcome, relayed) = handled => relayed.map(|()| outcome)?,
        () = listen(&mut reader, send_signal, reader_left) => return Ok(()),
    };
    protocol::write(&mut writer, &FromSupervisor::Ended(Box::new(outcome))).await
}

/// Returns when both streams have ended.
async fn relay_output(
    writer: &mut WriteHalf<'_>,
    mut stdout: mpsc::Receiver<Redacted>,
    mut stderr: mpsc::Receiver<Redacted>,
    mut readers_left: mpsc::Receiver<Stream>,
) -> io::Result<()> {
    let mut is_open = [true, true];
    while is_open.contains(&true) {
        let (stream, text) = tokio::select! {
            text = stdout.recv(), if is_open[Stream::Stdout as usize] => (Stream::Stdout, text),
            text = stderr.recv(), if is_open[Stream::Stderr as usize] => (Stream::Stderr, text),
            Some(stream) = readers_left.recv() => {
                match stream {
                    Stream::Stdout => stdout.close(),
                    Stream::Stderr => stderr.close(),
                }
                continue;
            }
        };
        match text {
            Some(text) => protocol::write(writer, &FromSupervisor::Output(stream, text)).await?,
            None => is_open[stream as usize] = false,
        }
    }
    Ok(())
}

/// Returns when the shim has gone.
async fn listen(
    reader: &mut ReadHalf<'_>,
    signals: mpsc::Sender<Signal>,
    readers_left: mpsc::Sender<Stream>,
) {
    while let Ok(message) = protocol::read(reader).await {
        match message {
            FromShim::Signal(number) => {
                if let Some(signal) = Signal::from_named_raw(number) {
                    let _ = signals.try_send(signal);
                }
            }
            FromShim::ReaderLeft(stream) => _ = readers_left.try_send(stream),
        }
    }
}

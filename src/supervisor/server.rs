//! Serves the calls from one sandbox. Whatever arrives here may come from any program in it.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::pin::Pin;
use std::sync::Arc;

use rustix::process::Signal;
use tokio::io::Interest;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Caller, Supervisor, wire};
use crate::registry::listing;
use crate::sandbox::descriptors;

/// Further calls wait their turn.
const MAX_CALLS: usize = 128;

/// Boxed, because a call that is served here is handled by the code that called this.
pub fn serve(
    supervisor: Arc<Supervisor>,
    socket: OwnedFd,
    is_harness: bool,
) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    Box::pin(async move {
        let Ok(listener) = UnixListener::from_std(socket.into()) else { return };
        let mut calls = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if calls.len() < MAX_CALLS => match accepted {
                    Ok((stream, _)) => drop(calls.spawn(answer(supervisor.clone(), stream, is_harness))),
                    // Out of descriptors: a call that ends frees some.
                    Err(_) => if calls.join_next().await.is_none() { return },
                },
                Some(_) = calls.join_next() => {}
            }
        }
    })
}

/// Returns early, which ends the tool, when the shim goes away.
async fn answer(
    supervisor: Arc<Supervisor>,
    mut stream: UnixStream,
    is_harness: bool,
) -> io::Result<()> {
    let (_, fds) = stream
        .async_io(Interest::READABLE, || descriptors::receive(stream.as_fd(), &mut [0]))
        .await?;
    let (kind, body) = wire::read(&mut stream).await?;
    if let Some(harness) = supervisor.harness.get().filter(|_| is_harness && kind == wire::MCP) {
        let connection = (stream, OsString::from_vec(body).into());
        return harness.connections.send(connection).await.map_err(io::Error::other);
    }
    let (mut reader, mut writer) = stream.split();
    if kind == wire::LIST {
        let text = listing::render(&supervisor.policy.registry, serde_json::from_slice(&body)?);
        return wire::write(&mut writer, wire::STDOUT, text.as_bytes()).await;
    }
    let wire::Opening { mut request, inputs, merged } = serde_json::from_slice(&body)?;
    // Where it came from decides, whatever it claims.
    request.shell = (!is_harness).then(|| request.shell.unwrap_or_default());
    (request.is_inside, request.is_later) = (true, true);

    let [(stdout, mut out), (stderr, mut err)] = [(); 2].map(|()| mpsc::channel(1));
    let ((signal, signals), (close, mut closed)) = (mpsc::channel(8), mpsc::channel(2));
    let inputs = inputs
        .into_iter()
        .zip(fds)
        .filter(|(number, _)| *number == 0 || (3..256).contains(number))
        .collect();
    let call = supervisor
        .handle(request, Caller { inputs, stdout, stderr: (!merged).then_some(stderr), signals });

    let relay = async {
        let (mut more_out, mut more_err) = (true, !merged);
        while more_out || more_err {
            let (kind, text, more) = tokio::select! {
                text = out.recv(), if more_out => (wire::STDOUT, text, &mut more_out),
                text = err.recv(), if more_err => (wire::STDERR, text, &mut more_err),
                Some(kind) = closed.recv() => {
                    if kind == wire::STDOUT { out.close() } else { err.close() }
                    continue;
                }
            };
            match text {
                Some(text) => wire::write(&mut writer, kind, text.bytes()).await?,
                None => *more = false,
            }
        }
        io::Result::Ok(())
    };
    let listen = async {
        while let Ok((kind, body)) = wire::read(&mut reader).await {
            match (kind, body.first().and_then(|&number| Signal::from_named_raw(number.into()))) {
                (wire::SIGNAL, Some(number)) => drop(signal.try_send(number)),
                _ => drop(close.try_send(kind)),
            }
        }
    };
    let outcome = tokio::select! {
        (outcome, relayed) = async { tokio::join!(call, relay) } => relayed.map(|()| outcome)?,
        () = listen => return Ok(()),
    };
    wire::write(&mut writer, wire::END, &serde_json::to_vec(&outcome)?).await
}

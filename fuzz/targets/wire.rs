//! A shim's messages: no input panics the reader, and what it accepts survives being sent again.
#![no_main]

use std::task::{Context, Poll, Waker};

use tokio::io::AsyncReadExt;
use wardsh::supervisor::shims::protocol::{self, FromShim, Opening};

/// Memory is always ready.
fn now<T>(future: impl Future<Output = T>) -> T {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!(),
    }
}

fn bytes_of(opening: &Opening) -> Vec<u8> {
    let mut bytes = Vec::new();
    now(protocol::write(&mut bytes, opening)).unwrap();
    bytes
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = now(protocol::read::<FromShim>(&mut &input[..]));

    // With the right length before it, and arriving in two pieces.
    let message = [&(input.len() as u32).to_be_bytes(), input].concat();
    let split = usize::from(*input.last().unwrap_or(&0)).min(message.len());
    let (first, second) = message.split_at(split);
    let Ok(opening) = now(protocol::read::<Opening>(&mut first.chain(second))) else { return };
    let sent = bytes_of(&opening);
    let received = now(protocol::read::<Opening>(&mut &sent[..])).unwrap();
    assert_eq!(bytes_of(&received), sent);
});

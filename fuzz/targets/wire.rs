//! The shim's messages: reading takes exactly what writing gave, and nothing changes on the way.
#![no_main]

#[path = "../../src/supervisor/wire.rs"]
mod wire;

/// The real request is read by derived code, and its module needs nearly all of wardsh.
mod policy {
    pub type Request = Vec<std::ffi::OsString>;
}

use std::task::{Context, Poll, Waker};

use tokio::io::AsyncReadExt;

/// Memory is always ready.
fn now<T>(future: impl Future<Output = T>) -> T {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!(),
    }
}

fn frames(stream: &[u8], split: usize) {
    let (first, second) = stream.split_at(split.min(stream.len()));
    let (mut reader, mut again) = (first.chain(second), Vec::new());
    while let Ok((kind, body)) = now(wire::read(&mut reader)) {
        now(wire::write(&mut again, kind, &body)).unwrap();
    }
    let rest = stream.strip_prefix(&again[..]).expect("the frames are the stream's start");
    if let [_, a, b, c, d, body @ ..] = rest {
        let length = u32::from_be_bytes([*a, *b, *c, *d]);
        assert!(body.len() < length as usize, "a whole frame was refused");
    }
}

fn opening(body: &[u8]) {
    let Ok(opening) = serde_json::from_slice::<wire::Opening>(body) else { return };
    let (sent, mut stream) = (serde_json::to_vec(&opening).unwrap(), Vec::new());
    now(wire::write(&mut stream, wire::OPEN, &sent)).unwrap();
    let (kind, body) = now(wire::read(&mut &stream[..])).unwrap();
    let received: wire::Opening = serde_json::from_slice(&body).unwrap();
    assert_eq!((kind, serde_json::to_vec(&received).unwrap()), (wire::OPEN, sent));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    frames(input, input.last().map_or(0, |&byte| byte.into()));
    opening(input);
});

//! Passes the server's replies on to a program that only reads, and leaves out those to the gateway's
//! own messages.

use std::collections::VecDeque;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::message::{Head, Message, Reader, Writer, flush_if_idle};

/// The tags that each end the server's answer to one message: Parse, Bind, Close, Describe or Execute.
const FINAL_TAGS: &[u8] = b"123TnCIs";

/// What the program is to get of the answer to one message.
pub enum Shown {
    All,
    Nothing,
    /// A simple query has a description of its rows only if it has rows.
    UnlessNoData,
    /// The server has been asked to roll back instead.
    AsCommit,
    /// The server has been given nonsense in its place, so that the transaction fails as it should.
    Error(Message),
}

/// How the messages up to a Sync ended.
pub struct Ready {
    /// `I` outside a transaction, `T` in one, and `E` in one that has failed.
    pub status: u8,
    pub has_failed: bool,
}

/// One entry for each message that has not been answered yet, in order.
#[derive(Default)]
pub struct Expected(Mutex<VecDeque<Shown>>);

impl Expected {
    pub fn queue(&self) -> MutexGuard<'_, VecDeque<Shown>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn pass(
    mut server: Reader,
    mut program: Writer,
    expected: &Expected,
    ready: mpsc::UnboundedSender<Ready>,
) -> io::Result<()> {
    let mut has_failed = false;
    loop {
        flush_if_idle(&server, &mut program).await?;
        let head = Head::read(&mut server).await?;
        if !FINAL_TAGS.contains(&head.tag) && !b"EZD".contains(&head.tag) {
            head.pass(&mut server, &mut program).await?;
            continue;
        }
        if head.tag == b'D' && !matches!(expected.queue().front(), Some(Shown::Nothing)) {
            head.pass(&mut server, &mut program).await?;
            continue;
        }
        let message = head.read_body(&mut server).await?;
        let shown =
            if head.tag == b'D' { Some(Shown::Nothing) } else { expected.queue().pop_front() };
        match (message.tag, shown) {
            // After an error the server skips all up to the Sync.
            (b'Z', _) => {
                expected.queue().clear();
                message.write(&mut program).await?;
                let status = message.body.first().copied().unwrap_or(b'E');
                let _ = ready.send(Ready { status, has_failed: std::mem::take(&mut has_failed) });
            }
            (b'E', shown) => {
                has_failed = true;
                let error = if let Some(Shown::Error(own)) = shown { own } else { message };
                error.write(&mut program).await?;
                // The server may hang up next.
                program.flush().await?;
            }
            (b'n', Some(Shown::UnlessNoData)) | (_, Some(Shown::Nothing)) => {}
            (b'C', Some(Shown::AsCommit)) => {
                Message::new(b'C', &[b"COMMIT\0"]).write(&mut program).await?
            }
            _ => message.write(&mut program).await?,
        }
    }
}

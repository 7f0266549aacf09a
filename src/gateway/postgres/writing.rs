//! Serves a connection that may change the database, and notes for the ledger whether it has.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::message::{Head, Message, Reader, Writer, flush_if_idle};
use super::sql::{self, Kind};
use crate::gateway::checkpoint::{Change, Shown, UndoneBy};
use crate::gateway::link::Link;
use crate::redact::find_mask;

/// A statement with one of these can commit a part of itself, and then fail.
const PARTIAL_WORDS: [&str; 3] = ["call", "commit", "concurrently"];
/// The tags of statements that change nothing by themselves.
const IDLE_TAGS: [&[u8]; 5] = [b"BEGIN\0", b"SET\0", b"SHOW\0", b"RESET\0", b"ROLLBACK\0"];

pub async fn serve(
    (mut from_program, mut to_program): (Reader, Writer),
    (mut from_server, mut to_server): (Reader, Writer),
    link: &Link,
) -> io::Result<()> {
    let observations = &link.observations;
    let may_be_partial = &AtomicBool::new(false);
    let requests = async {
        let mut is_counted = false;
        loop {
            flush_if_idle(&from_program, &mut to_server).await?;
            let head = Head::read(&mut from_program).await?;
            // From the first statement until the server is ready again, the outcome is in doubt.
            if b"QEFS".contains(&head.tag) && !std::mem::replace(&mut is_counted, true) {
                observations.count_tried_change();
                observations.count_sql(|sql| sql.in_doubt += 1);
            }
            is_counted &= !b"QFS".contains(&head.tag);
            if !b"QP".contains(&head.tag) {
                head.pass(&mut from_program, &mut to_server).await?;
                continue;
            }
            let message = head.read_body(&mut from_program).await?;
            let text = String::from_utf8_lossy(&message.body).to_lowercase();
            let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
            may_be_partial
                .fetch_or(words.any(|word| PARTIAL_WORDS.contains(&word)), Ordering::Relaxed);
            message.write(&mut to_server).await?;
        }
    };
    let replies = async {
        pass_greeting(&mut from_server, &mut to_program).await?;
        // These are about the present transaction, and about the answers since the server was last ready.
        let mut has_changed = false;
        let mut has_failed = false;
        // Until it ends, a transaction counts as failed, since hanging up would roll it back.
        let mut is_pending = false;
        loop {
            flush_if_idle(&from_server, &mut to_program).await?;
            let head = Head::read(&mut from_server).await?;
            has_failed |= head.tag == b'E';
            if !b"CZ".contains(&head.tag) {
                head.pass(&mut from_server, &mut to_program).await?;
                continue;
            }
            let message = head.read_body(&mut from_server).await?;
            match (message.tag, &message.body[..]) {
                (b'C', b"COMMIT\0") => observations.count_sql(|sql| sql.committed += 1),
                (b'C', tag) => has_changed |= !IDLE_TAGS.contains(&tag),
                (_, status) => {
                    let is_over = status == b"I";
                    let stays_in_doubt =
                        may_be_partial.swap(false, Ordering::Relaxed) && has_failed;
                    observations.count_sql(|sql| {
                        sql.in_doubt = sql.in_doubt.saturating_sub(usize::from(!stays_in_doubt));
                        sql.committed += usize::from(is_over && has_changed && !has_failed);
                        sql.failed +=
                            usize::from(has_failed) + usize::from(has_changed && !is_over);
                        sql.failed -= usize::from(is_pending);
                    });
                    has_changed &= !is_over;
                    is_pending = has_changed;
                    has_failed = false;
                }
            }
            message.write(&mut to_program).await?;
        }
    };
    tokio::select! { ended = requests => ended, ended = replies => ended }
}

/// For a dry run: shows the write gate the first statement that is more than a preamble. Even a
/// `SELECT` may be the write, so none is sent.
pub async fn hold(
    (mut from_program, mut to_program): (Reader, Writer),
    (mut from_server, _to_server): (Reader, Writer),
    url: String,
    link: &Link,
) -> io::Result<()> {
    pass_greeting(&mut from_server, &mut to_program).await?;
    loop {
        let message = Message::read(&mut from_program).await?;
        let text = match message.tag {
            b'Q' => message.strings::<1>()?.0[0],
            b'P' => message.strings::<2>()?.0[1],
            _ => return Ok(()),
        };
        let is_preamble =
            |statement: &&[u8]| matches!(sql::kind(statement), Kind::Begin | Kind::Setting);
        if message.tag == b'Q' && sql::statements(text).iter().all(is_preamble) {
            Message::new(b'I', &[]).write(&mut to_program).await?;
            Message::new(b'Z', &[b"I"]).send(&mut to_program).await?;
            continue;
        }
        let Some(checkpoint) = link.logins.checkpoint().clone() else { return Ok(()) };
        checkpoint.ask(statement_as_change(text, url)).await;
        return Ok(());
    }
}

/// It is only shown, so it needs no hashes.
fn statement_as_change(text: &[u8], url: String) -> Change {
    Change {
        method: "SQL".into(),
        is_method_overridden: false,
        host: url.clone(),
        path: String::new(),
        resource: url.clone(),
        url,
        undone_by: UndoneBy::Nothing,
        headers: json!({}),
        body: Shown::Value(String::from_utf8_lossy(text).into()),
        mutations: Vec::new(),
        has_mask: find_mask(text).is_some(),
        identity: String::new(),
        exact: String::new(),
    }
}

/// What the server says after the login, until it is first ready.
async fn pass_greeting(server: &mut Reader, program: &mut Writer) -> io::Result<()> {
    loop {
        let message = Message::read(server).await?;
        message.send(program).await?;
        if message.tag == b'Z' {
            return Ok(());
        }
    }
}

//! Serves a connection for reads, on which nothing that the program sends is ever committed.
//!
//! A read-only transaction is no guard, since SQL can leave it. But the server commits in only three
//! cases, and each is closed here:
//!
//! 1. A statement commits, as `COMMIT`, `DO` and `VACUUM` do. Each statement goes to the server alone,
//!    in a Parse message, and only kinds that cannot commit do. `COMMIT` becomes `ROLLBACK`.
//! 2. A simple query or a function call ends. Neither is ever sent.
//! 3. A Sync comes outside a transaction block. Before each Sync the gateway either rolls back, or
//!    sends a statement that fails outside a block.
//!
//! What the gateway believes of the program's transaction only chooses between those last two.

use std::collections::HashMap;
use std::io;

use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::message::{Message, Reader, Writer, flush_if_idle, malformed};
use super::replies::{self, Expected, Ready, Shown};
use super::sql::{self, Kind};
use crate::gateway::link::Link;
use crate::gateway::logins::Login;

/// Of the gateway's own statement and portal. Both are made anew each time, so the program cannot
/// put others in their place.
const OWN_NAME: &[u8] = b"wardsh";
const READ_ONLY_TRANSACTION: &str = "25006";
/// Past these the gateway forgets, and a transaction may then end early.
const MAX_NAMES: usize = 1000;
/// After an error the server answers nothing until a Sync.
const MAX_UNANSWERED: usize = 1_000_000;
const MAX_SETTING: usize = 64 << 10;

/// What a prepared statement or a portal is believed to do, if that is more than a query.
#[derive(Clone)]
struct Label {
    kind: Kind,
    /// Only that of a setting.
    text: Vec<u8>,
}

struct Reading<'a> {
    server: Writer,
    expected: &'a Expected,
    ready: mpsc::UnboundedReceiver<Ready>,
    login: &'a Login,
    link: &'a Link,
    statements: HashMap<Vec<u8>, Label>,
    portals: HashMap<Vec<u8>, Label>,
    /// As the server last reported it.
    status: u8,
    is_in_block: bool,
    /// Since the last Sync: whether anything has been planned, and whether anything has been executed.
    has_planned: bool,
    has_executed: bool,
    /// Those that the program's transaction has made. They are made again once it has been rolled back.
    settings: Vec<Vec<u8>>,
    committed_settings: Vec<Vec<u8>>,
}

pub async fn serve(
    (mut from_program, mut to_program): (Reader, Writer),
    (mut from_server, mut to_server): (Reader, Writer),
    login: &Login,
    link: &Link,
) -> io::Result<()> {
    // With this, a change inside a query gets an error rather than being rolled back in silence.
    Message::new(b'Q', &[b"SET default_transaction_read_only = on\0"]).send(&mut to_server).await?;
    let mut awaited = 2;
    while awaited > 0 {
        let message = Message::read(&mut from_server).await?;
        awaited -= usize::from(message.tag == b'Z');
        if message.tag != b'C' && (message.tag != b'Z' || awaited == 0) {
            message.send(&mut to_program).await?;
        }
    }

    let expected = &Expected::default();
    let (report, ready) = mpsc::unbounded_channel();
    let mut reading = Reading {
        server: to_server,
        expected,
        ready,
        login,
        link,
        statements: HashMap::new(),
        portals: HashMap::new(),
        status: b'I',
        is_in_block: false,
        has_planned: false,
        has_executed: false,
        settings: Vec::new(),
        committed_settings: Vec::new(),
    };
    let requests = async {
        loop {
            flush_if_idle(&from_program, &mut reading.server).await?;
            let message = Message::read(&mut from_program).await?;
            if message.tag == b'X' {
                return message.send(&mut reading.server).await;
            }
            reading.take(message).await?;
        }
    };
    tokio::select! {
        ended = requests => ended,
        ended = replies::pass(from_server, to_program, expected, report) => ended,
    }
}

impl Reading<'_> {
    async fn take(&mut self, message: Message) -> io::Result<()> {
        match message.tag {
            b'Q' => self.simple_query(message.strings::<1>()?.0[0]).await,
            b'P' => {
                let ([name, text], types) = message.strings()?;
                self.parse(name, text, types, Shown::All).await
            }
            b'B' => {
                let ([portal, statement], _) = message.strings()?;
                self.bind(portal, statement);
                self.send(&message, Shown::All).await
            }
            b'E' => self.execute(&message).await,
            b'D' | b'C' => {
                self.has_planned |= message.tag == b'D';
                self.send(&message, Shown::All).await
            }
            b'H' => message.write(&mut self.server).await,
            b'S' => self.sync().await,
            // The server too ignores what is left of a COPY that has failed.
            b'd' | b'c' | b'f' => Ok(()),
            b'F' => {
                self.parse(b"", b"a function call", &[0, 0], Shown::Nothing).await?;
                self.sync().await
            }
            _ => Err(malformed("a message is of an unknown kind")),
        }
    }

    async fn simple_query(&mut self, text: &[u8]) -> io::Result<()> {
        let mut statements = sql::statements(text);
        if statements.is_empty() {
            statements.push(b"");
        }
        for statement in statements {
            self.parse(b"", statement, &[0, 0], Shown::Nothing).await?;
            self.bind(b"", b"");
            self.send(&Message::new(b'B', &[&[0; 8]]), Shown::Nothing).await?;
            self.send(&Message::new(b'D', &[b"P\0"]), Shown::UnlessNoData).await?;
            self.execute(&Message::new(b'E', &[&[0; 5]])).await?;
        }
        self.sync().await
    }

    async fn parse(
        &mut self,
        name: &[u8],
        text: &[u8],
        types: &[u8],
        mut shown: Shown,
    ) -> io::Result<()> {
        let kind = sql::kind(text);
        let sent: &[u8] = match kind {
            Kind::Commit => b"ROLLBACK",
            Kind::Change => {
                let [word, ..] = sql::first_words(text);
                let refusal = self
                    .login
                    .refuse_change(&format!("send this {} statement", word.to_uppercase()));
                shown = Shown::Error(Message::error(
                    "ERROR",
                    READ_ONLY_TRANSACTION,
                    &refusal.to_string(),
                ));
                self.link.observations.count_tried_change();
                self.link.observations.note_stopped(refusal);
                b"refused by wardsh"
            }
            _ => text,
        };
        let label = match kind {
            Kind::Setting if text.len() <= MAX_SETTING => Some(Label { kind, text: text.to_vec() }),
            Kind::Begin | Kind::Commit | Kind::Rollback => Some(Label { kind, text: Vec::new() }),
            _ => None,
        };
        set_label(&mut self.statements, name, label);
        self.has_planned = true;
        self.send(&Message::new(b'P', &[name, b"\0", sent, b"\0", types]), shown).await
    }

    fn bind(&mut self, portal: &[u8], statement: &[u8]) {
        set_label(&mut self.portals, portal, self.statements.get(statement).cloned());
        self.has_planned = true;
    }

    async fn execute(&mut self, message: &Message) -> io::Result<()> {
        let mut shown = Shown::All;
        if let Some(Label { kind, text }) = self.portals.remove(message.strings::<1>()?.0[0]) {
            match kind {
                Kind::Setting if self.settings.len() < MAX_NAMES => self.settings.push(text),
                Kind::Commit if self.status != b'E' => {
                    shown = Shown::AsCommit;
                    self.committed_settings.append(&mut self.settings);
                }
                Kind::Commit | Kind::Rollback => self.settings.clear(),
                _ => {}
            }
            self.is_in_block = kind == Kind::Begin || kind == Kind::Setting && self.is_in_block;
        }
        self.has_executed = true;
        self.send(message, shown).await
    }

    /// Waits for the server's answer, so that each run of messages starts from a known status.
    async fn sync(&mut self) -> io::Result<()> {
        // Planning can call functions too. Only executing can end the block that a run began in.
        let may_be_outside = self.has_executed || self.has_planned && self.status == b'I';
        if may_be_outside && self.is_in_block {
            self.own(b"SAVEPOINT wardsh").await?;
            self.own(b"RELEASE wardsh").await?;
        } else if may_be_outside {
            self.own(b"BEGIN").await?;
            self.own(b"ROLLBACK").await?;
            // The Sync then commits these, and nothing else.
            self.committed_settings.append(&mut self.settings);
            for setting in std::mem::take(&mut self.committed_settings) {
                self.own(&setting).await?;
            }
        }
        Message::new(b'S', &[]).write(&mut self.server).await?;
        self.server.flush().await?;

        let Ready { status, has_failed } =
            self.ready.recv().await.ok_or(io::ErrorKind::UnexpectedEof)?;
        if has_failed {
            self.settings.clear();
        }
        self.status = status;
        self.is_in_block = status != b'I';
        self.has_planned = false;
        self.has_executed = false;
        Ok(())
    }

    async fn own(&mut self, statement: &[u8]) -> io::Result<()> {
        for message in [
            Message::new(b'C', &[b"P", OWN_NAME, b"\0"]),
            Message::new(b'C', &[b"S", OWN_NAME, b"\0"]),
            Message::new(b'P', &[OWN_NAME, b"\0", statement, &[0; 3]]),
            Message::new(b'B', &[OWN_NAME, b"\0", OWN_NAME, &[0; 7]]),
            Message::new(b'E', &[OWN_NAME, &[0; 5]]),
        ] {
            self.send(&message, Shown::Nothing).await?;
        }
        Ok(())
    }

    async fn send(&mut self, message: &Message, shown: Shown) -> io::Result<()> {
        if self.expected.queue().len() >= MAX_UNANSWERED {
            return Err(malformed("over a million messages have come with no Sync"));
        }
        self.expected.queue().push_back(shown);
        message.write(&mut self.server).await
    }
}

fn set_label(labels: &mut HashMap<Vec<u8>, Label>, name: &[u8], label: Option<Label>) {
    match label.filter(|_| labels.len() < MAX_NAMES && name.len() < MAX_NAMES) {
        Some(label) => labels.insert(name.to_vec(), label),
        None => labels.remove(name),
    };
}

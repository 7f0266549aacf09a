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
use super::settings::{Setting, Settings};
use super::sql::{self, Kind};
use crate::gateway::error::Error;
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
/// With this, a change inside a query gets an error rather than being rolled back in silence.
const READ_ONLY: &[u8] = b"SET default_transaction_read_only = on";
/// A Bind message's counts of formats, values and the results' formats.
const NO_VALUES: &[u8] = &[0; 6];
const SETTING_LOST: &str = "on a connection for reads, a set_config inside a larger query lasts only until its \
    transaction ends. Use SET, or select it alone with `false` as its last argument";

/// What a prepared statement or a portal is believed to do, if that is more than a query.
#[derive(Clone)]
struct Label {
    kind: Kind,
    text: Vec<u8>,
    /// Those that a portal was bound to.
    values: Vec<u8>,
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
    settings: Settings,
}

pub async fn serve(
    (mut from_program, mut to_program): (Reader, Writer),
    (mut from_server, mut to_server): (Reader, Writer),
    login: &Login,
    link: &Link,
) -> io::Result<()> {
    Message::new(b'Q', &[READ_ONLY, b"\0"]).send(&mut to_server).await?;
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
        settings: Settings::default(),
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
                let ([portal, statement], values) = message.strings()?;
                self.bind(portal, statement, values);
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
            self.bind(b"", b"", NO_VALUES);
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
        if kind == Kind::Query && sql::may_set_for_session(text) {
            self.link.observations.note(Error::Failed(SETTING_LOST.into()));
        }
        let has_label = !matches!(kind, Kind::Query | Kind::Change) && text.len() <= MAX_SETTING;
        let label = has_label.then(|| Label { kind, text: text.to_vec(), values: Vec::new() });
        set_label(&mut self.statements, name, label);
        self.has_planned = true;
        self.send(&Message::new(b'P', &[name, b"\0", sent, b"\0", types]), shown).await
    }

    fn bind(&mut self, portal: &[u8], statement: &[u8], values: &[u8]) {
        let label = self.statements.get(statement).filter(|_| values.len() <= MAX_SETTING);
        let label = label.map(|label| Label { values: values.to_vec(), ..label.clone() });
        set_label(&mut self.portals, portal, label);
        self.has_planned = true;
    }

    async fn execute(&mut self, message: &Message) -> io::Result<()> {
        self.has_executed = true;
        let Some(Label { kind, text, values }) = self.portals.remove(message.strings::<1>()?.0[0])
        else {
            return self.send(message, Shown::All).await;
        };
        let mut shown = Shown::All;
        match kind {
            Kind::Setting => self.settings.add(Setting { statement: text, values }),
            Kind::Begin => self.is_in_block = true,
            Kind::Commit if self.status != b'E' => {
                shown = Shown::AsCommit;
                self.settings.commit();
            }
            Kind::Commit | Kind::Rollback => self.settings.roll_back(),
            Kind::Savepoint => self.settings.add_savepoint(sql::savepoint(&text)),
            Kind::Release => self.settings.release(&sql::savepoint(&text)),
            Kind::RollbackTo => self.settings.roll_back_to(&sql::savepoint(&text)),
            Kind::Query | Kind::Change => {}
        }
        if self.status == b'E' && matches!(kind, Kind::Commit | Kind::Rollback | Kind::RollbackTo) {
            self.status = b'T';
        }
        self.send(message, shown).await?;
        if matches!(kind, Kind::Commit | Kind::Rollback) {
            self.is_in_block = false;
            // For the statements that follow before the next Sync.
            self.repeat_settings().await?;
        }
        Ok(())
    }

    async fn repeat_settings(&mut self) -> io::Result<()> {
        for Setting { statement, values } in self.settings.committed.clone() {
            self.own_with(&statement, &values).await?;
        }
        if self.settings.committed.is_empty() { Ok(()) } else { self.own(READ_ONLY).await }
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
            self.settings.commit();
            self.repeat_settings().await?;
            self.settings.committed.clear();
        }
        Message::new(b'S', &[]).write(&mut self.server).await?;
        self.server.flush().await?;

        let Ready { status, has_failed } =
            self.ready.recv().await.ok_or(io::ErrorKind::UnexpectedEof)?;
        if has_failed && status == b'I' {
            self.settings.roll_back();
        }
        self.status = status;
        self.is_in_block = status != b'I';
        self.has_planned = false;
        self.has_executed = false;
        Ok(())
    }

    async fn own(&mut self, statement: &[u8]) -> io::Result<()> {
        self.own_with(statement, NO_VALUES).await
    }

    /// The server chooses the types of the values, so no domain's check can run.
    async fn own_with(&mut self, statement: &[u8], values: &[u8]) -> io::Result<()> {
        for message in [
            Message::new(b'C', &[b"P", OWN_NAME, b"\0"]),
            Message::new(b'C', &[b"S", OWN_NAME, b"\0"]),
            Message::new(b'P', &[OWN_NAME, b"\0", statement, &[0; 3]]),
            Message::new(b'B', &[OWN_NAME, b"\0", OWN_NAME, b"\0", values]),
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

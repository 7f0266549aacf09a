//! Stamps each line, and sends it to the log's file and to syslog.

use std::io;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::actor::Actor;
use super::entry::{Entry, VERSION};
use super::files;
use crate::failure::{Cannot, Result};
use crate::registry::Audit;

/// The facility `authpriv`, with the severity `info`.
const SYSLOG_PRIORITY: u8 = 86;
const SYSLOG_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Log {
    pub state: PathBuf,
    pub settings: Audit,
    pub actor: Actor,
}

impl Log {
    /// If `is_durable`, the line is on the disk when this returns.
    pub fn append(&self, entry: Entry, is_durable: bool) -> Result<()> {
        // The format has no earlier time, and a clock may be set to one.
        let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
        let time = humantime::format_rfc3339_millis(now).to_string();
        let entry = Entry { version: VERSION, time, actor: self.actor.clone(), ..entry };
        let line = serde_json::to_string(&entry).cannot("write to the audit log")?;
        let keep = self.settings.keep.map(|period| period.0);
        files::append(&self.state, &line, keep, is_durable).cannot("write to the audit log")?;
        match &self.settings.syslog {
            Some(socket) => send(socket, &line)
                .cannot(format_args!("send the audit log's line to {}", socket.display())),
            None => Ok(()),
        }
    }
}

fn send(socket: &Path, line: &str) -> io::Result<()> {
    let sender = UnixDatagram::unbound()?;
    sender.set_write_timeout(Some(SYSLOG_TIMEOUT))?;
    let message = format!("<{SYSLOG_PRIORITY}>wardsh[{}]: {line}", std::process::id());
    sender.send_to(message.as_bytes(), socket).map(drop)
}

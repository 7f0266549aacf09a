//! What the supervisor asks of a write: a preview, a key, and a check after an unknown outcome.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::Value;

use super::address::Address;
use super::environment::required;
use super::failure::{Failure, Result};
use super::http;

#[derive(clap::Args)]
pub struct Stage {
    /// Print what would be sent, with no credential and no network
    #[arg(long, conflicts_with = "check")]
    pub preview: bool,
    /// Find out whether the write with WARDSH_WRITE_KEY landed
    #[arg(long)]
    pub check: bool,
}

pub fn key() -> Result<String> {
    let key = required("WARDSH_WRITE_KEY")?;
    if key.len() != 64 || !key.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(Failure::new("WARDSH_WRITE_KEY must be 64 hex digits"));
    }
    Ok(key)
}

pub fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// Returns what `look` finds. The write counts as absent only if a look that began after the server must
/// have finished with it finds nothing.
pub fn check(server: &Address, look: impl Fn() -> Result<Option<Value>>) -> Result {
    let started: u64 = required("WARDSH_WRITE_STARTED")?
        .parse()
        .map_err(|_| Failure::new("WARDSH_WRITE_STARTED must be in Unix seconds"))?;
    // A request can leave as late as the time-out, and GitHub then works on it for up to 10 s.
    let settling = if server.is_local() { 2 } else { http::TIMEOUT.as_secs() + 10 };
    // One second is added, since the start was rounded down.
    let settled = Duration::from_secs(started.min(now().as_secs()) + 1 + settling);

    if now() < settled {
        if let Some(found) = look()? {
            return Ok(found);
        }
        std::thread::sleep(settled.saturating_sub(now()));
    }
    look()?.ok_or_else(Failure::absent)
}

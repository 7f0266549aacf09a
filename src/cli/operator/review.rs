//! Walks a person through the writes that wait, with one key for each decision.

use std::io::{self, Read};

use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};

use super::person::Person;
use super::show_approval::readable;
use crate::cli::filters;
use crate::failure::{Cannot, Kind, Result};
use crate::ledger::{ApprovalState, Ledger};

/// With signals off, Ctrl-C and Ctrl-D arrive as these.
const QUIT_KEYS: [u8; 3] = [b'q', 0x03, 0x04];

enum Choice {
    Decide(ApprovalState),
    Skip,
    Quit,
}

/// Returns the last line to print.
pub async fn run(ledger: &Ledger, person: &Person) -> Result<String> {
    let pending = ledger.pending().await?;
    let mut approved = 0;
    let mut denied = 0;
    for (number, request) in (1..).zip(&pending) {
        let (request, preview) = match ledger.approval(&request.id).await {
            // It has expired, or another person has been quicker.
            Err(failure) if failure.kind == Kind::NotFound => continue,
            found => found?,
        };
        let text = readable(&request, &preview)?;
        filters::print(&format!("\n=== Write {number} of {} ===\n{text}", pending.len()))?;
        let state = match choose().cannot("read the key")? {
            Choice::Decide(state) => state,
            Choice::Skip => continue,
            Choice::Quit => break,
        };
        match person.decide(ledger, &request.id, state).await {
            Ok(_) if state == ApprovalState::Approved => approved += 1,
            Ok(_) => denied += 1,
            Err(failure) if failure.kind == Kind::NotFound => {
                filters::print(&format!("{failure}\n"))?;
            }
            Err(failure) => return Err(failure),
        }
    }
    let waiting = ledger.pending().await?.len();
    let then =
        if approved > 0 { " An approved write runs when the agent repeats its call." } else { "" };
    Ok(format!("\n{approved} approved, {denied} denied, {waiting} still waiting.{then}\n"))
}

/// No letter of "approve", "deny" or "skip" but the first is a key, so typing the word is safe.
fn choose() -> io::Result<Choice> {
    let saved = termios::tcgetattr(io::stdin())?;
    let mut by_key = saved.clone();
    by_key.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
    by_key.special_codes[SpecialCodeIndex::VMIN] = 1;
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &by_key)?;
    let _ = filters::print("[a]pprove, [d]eny, [s]kip or [q]uit? ");
    let mut keys = io::stdin().lock().bytes().map_while(io::Result::ok);
    let chosen = keys.find_map(|key| match key {
        b'a' => Some((Choice::Decide(ApprovalState::Approved), "approved")),
        b'd' => Some((Choice::Decide(ApprovalState::Denied), "denied")),
        b's' => Some((Choice::Skip, "skipped")),
        _ => QUIT_KEYS.contains(&key).then_some((Choice::Quit, "quit")),
    });
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &saved)?;
    let (choice, word) = chosen.unwrap_or((Choice::Quit, ""));
    let _ = filters::print(&format!("{word}\n"));
    Ok(choice)
}

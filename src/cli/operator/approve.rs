//! `wardsh approve`: a person decides on the writes that wait for one.

use std::io::{self, BufRead, Read};

use serde_json::{Value, json};

use super::show::{self, Format};
use crate::cli::filters;
use crate::failure::{Cannot, Failure, Result};
use crate::ledger::{Approval, ApprovalState, Ledger};
use crate::redact::MASK_PREFIX;

pub const EXAMPLES: &str = "Examples:
  wardsh approve                       list the requests
  wardsh approve 3f9c1a7e02bd          show one, and ask
  wardsh approve 3f9c1a7e02bd --deny";

const MASKED: &str =
    "Part of this write looks like a secret, and is masked. The program would get it unmasked.\n";

#[derive(clap::Args)]
pub struct Arguments {
    /// The request's id
    id: Option<String>,
    /// Approve it without asking
    #[arg(long, short, requires = "id")]
    yes: bool,
    /// Deny it without asking
    #[arg(long, requires = "id", conflicts_with = "yes")]
    deny: bool,
    /// With json it never asks
    #[arg(long, default_value = "text")]
    format: Format,
}

/// Returns the text to print.
pub async fn run(
    Arguments { id, yes, deny, format }: Arguments,
    ledger: &Ledger,
) -> Result<String> {
    let Some(id) = id else { return Ok(list(&ledger.pending().await?, format)) };
    let (mut approval, preview) = ledger.approval(&id).await?;
    let preview: Value = serde_json::from_str(&preview).cannot("read the request's preview")?;
    let given = yes.then_some(ApprovalState::Approved).or(deny.then_some(ApprovalState::Denied));
    if format == Format::Json {
        if let Some(decision) = given {
            approval = ledger.decide(&id, decision).await?;
        }
        let mut request = describe(&approval);
        request["preview"] = preview;
        return Ok(show::json(&request));
    }
    // The request comes last, where no preview is long enough to push it off the screen.
    let text = [preview, describe(&approval)].map(|part| show::fields("", &part)).join("\n");
    // The agent can dress any text up as a secret.
    filters::print(&if text.contains(MASK_PREFIX) { text + MASKED } else { text })?;
    let approval = ledger.decide(&id, given.map_or_else(ask, Ok)?).await?;
    let until = show::time(approval.expires);
    Ok(match approval.state {
        ApprovalState::Approved => {
            format!("Approved. It runs once, if the agent repeats the call by {until}.\n")
        }
        _ => format!("Denied. The same write is refused until {until}.\n"),
    })
}

fn ask() -> Result<ApprovalState> {
    filters::print("Approve this write? [yes/no] ")?;
    let mut answer = String::new();
    io::stdin().lock().take(100).read_line(&mut answer).cannot("read the answer")?;
    match &*answer.trim().to_lowercase() {
        "y" | "yes" => Ok(ApprovalState::Approved),
        "n" | "no" => Ok(ApprovalState::Denied),
        _ => {
            filters::print(if answer.ends_with('\n') { "" } else { "\n" })?;
            Err(Failure::error("nothing was decided. Answer yes or no, or add --yes or --deny"))
        }
    }
}

fn list(pending: &[Approval], format: Format) -> String {
    let line = |Approval { id, requested, command, .. }: &Approval| {
        format!("{}  {}  {:.120}\n", show::line(id), show::time(*requested), show::line(command))
    };
    match format {
        Format::Json => show::json(&pending.iter().map(describe).collect()),
        Format::Text if pending.is_empty() => "No write is waiting for approval.\n".into(),
        Format::Text => pending.iter().map(line).collect(),
    }
}

fn describe(approval: &Approval) -> Value {
    json!({
        "id": approval.id,
        "state": approval.state.name(),
        "requested": show::time(approval.requested),
        "expires": show::time(approval.expires),
        "command": approval.command,
    })
}

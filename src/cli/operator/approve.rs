//! `wardsh approve`: a person decides on the writes that wait for one.

use std::io::{self, BufRead, IsTerminal, Read};

use super::person::Person;
use super::review;
use super::show::{self, Format};
use super::show_approval::{describe, parse, readable};
use crate::cli::filters;
use crate::failure::{Cannot, Failure, Result};
use crate::ledger::{Approval, ApprovalState, Ledger};

pub const EXAMPLES: &str = "Examples:
  wardsh approve               go through the requests; without a terminal, list them
  wardsh approve 3f9c          show one, and ask
  wardsh approve 3f9c --deny";

#[derive(clap::Args)]
pub struct Arguments {
    /// The request's id, or the start of that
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
    person: &Person,
) -> Result<String> {
    let Some(start) = id else {
        let pending = ledger.pending().await?;
        let has_person =
            format == Format::Text && io::stdin().is_terminal() && io::stdout().is_terminal();
        if has_person && !pending.is_empty() {
            return review::run(ledger, person).await;
        }
        return Ok(list(&pending, format));
    };
    let (mut approval, preview) = ledger.approval(&start).await?;
    let id = approval.id.clone();
    let given = yes.then_some(ApprovalState::Approved).or(deny.then_some(ApprovalState::Denied));
    if format == Format::Json {
        if let Some(decision) = given {
            approval = person.decide(ledger, &id, decision).await?;
        }
        let mut request = describe(&approval);
        request["preview"] = parse(&preview)?;
        return Ok(show::json(&request));
    }
    filters::print(&readable(&approval, &preview)?)?;
    let approval = person.decide(ledger, &id, given.map_or_else(ask, Ok)?).await?;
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

//! `wardsh log`: filters and follows the audit log.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::time::{Duration, SystemTime};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use serde_json::json;

use super::log_summary::Summary;
use super::show::{self, Format};
use crate::audit::{Entry, Event, Reader, VERDICTS};
use crate::cli::filters;
use crate::cli::options::Options;
use crate::cli::streams::Standard;
use crate::dirs::{Dirs, private_folder};
use crate::failure::{Cannot, Result};
use crate::supervisor::printable;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    event: Option<Event>,
    #[arg(long, value_parser = VERDICTS)]
    verdict: Option<String>,
    #[arg(long)]
    tool: Option<String>,
    #[arg(long)]
    credential: Option<String>,
    #[arg(long)]
    session: Option<String>,
    /// Only the last 30m, 12h or 7d
    #[arg(long, value_name = "PERIOD", value_parser = period)]
    since: Option<Duration>,
    /// Only the last N lines
    #[arg(long, short = 'n', value_name = "N", conflicts_with = "summary")]
    limit: Option<usize>,
    /// Go on as lines are added
    #[arg(long, short, conflicts_with = "summary")]
    follow: bool,
    /// Count the calls, and list the refusals with what would allow each
    #[arg(long)]
    summary: bool,
    #[arg(long, default_value = "text")]
    format: Format,
}

fn period(text: &str) -> std::result::Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "write a period, such as 30m, 12h or 7d")
}

pub fn run(args: &Args, options: &Options) -> Result<u8> {
    let state = Dirs::find()?.state;
    let workspace =
        options.workspace.as_ref().map(|folder| folder.canonicalize().unwrap_or(folder.clone()));
    let start = args.since.and_then(|period| SystemTime::now().checked_sub(period));
    let is_wanted = |entry: &Entry| {
        args.event.is_none_or(|event| event == entry.event)
            && args.verdict.as_ref().is_none_or(|verdict| *verdict == entry.verdict)
            && (args.tool.is_none() || args.tool == entry.tool)
            && (args.credential.is_none() || args.credential == entry.credential)
            && args.session.as_ref().is_none_or(|session| *session == entry.actor.session)
            && workspace.as_ref().is_none_or(|folder| folder.to_string_lossy() == entry.workspace)
            && start.is_none_or(|start| {
                humantime::parse_rfc3339(&entry.time).is_ok_and(|time| time >= start)
            })
    };
    let watch = || {
        private_folder(&state)?;
        let changes = inotify::init(CreateFlags::CLOEXEC).cannot("follow the log")?;
        inotify::add_watch(&changes, &state, WatchFlags::MODIFY)
            .map(|_| changes)
            .cannot("follow the log")
    };
    let changes = args.follow.then(watch).transpose()?;

    let mut reader = Reader::new(&state);
    let mut out = BufWriter::new(Standard(rustix::stdio::stdout()));
    let mut summary = Summary::default();
    let mut last = VecDeque::new();
    let mut limit = args.limit;
    let mut show = || loop {
        while let Some(entry) = reader.next()? {
            match limit {
                _ if !is_wanted(&entry) => {}
                _ if args.summary => summary.add(entry),
                None => writeln!(out, "{}", line(&entry, args.format))?,
                Some(most) => {
                    last.push_back(entry);
                    last.drain(..last.len().saturating_sub(most));
                }
            }
        }
        limit = None;
        last.drain(..).try_for_each(|entry| writeln!(out, "{}", line(&entry, args.format)))?;
        if args.summary {
            summary.write(&mut out, args.format)?;
        }
        out.flush()?;
        let Some(changes) = &changes else { return Ok(()) };
        rustix::io::read(changes, &mut [0; 4096])?;
    };
    let status = filters::status(show());
    if reader.damaged > 0 {
        let _ = writeln!(io::stderr(), "wardsh: passed over {} damaged lines", reader.damaged);
    }
    status
}

fn line(entry: &Entry, format: Format) -> String {
    if let Format::Json = format {
        return show::escaped(&json!(entry).to_string());
    }
    let masked: u64 = entry.redactions.values().sum();
    let is_persons = matches!(entry.event, Event::Approval | Event::Ledger | Event::Registry);
    let details = [
        is_persons.then(|| format!("by {}", entry.actor.user)),
        entry.service.as_ref().map(|name| format!("service {name}")),
        entry.host.as_ref().map(|host| format!("host {host}")),
        entry.credential.as_ref().map(|name| format!("credential {name}")),
        entry.exit_status.map(|status| format!("exit {status}")),
        entry.duration_ms.map(|time| format!("{time} ms")),
        (masked > 0).then(|| format!("{masked} redacted")),
    ];
    let details: Vec<_> = details.into_iter().flatten().collect();
    let verdict = match entry.event {
        Event::Launch => format!("launch {}", entry.verdict),
        Event::Start => "start".into(),
        _ => entry.verdict.clone(),
    };
    // The agent's text comes last, so that it cannot pass for ours.
    printable(
        &format!(
            "{:.19}Z  {verdict:12}  [{}]  {}",
            entry.time,
            details.join(", "),
            entry.request.clone().unwrap_or_else(|| entry.command())
        ),
        400,
    )
}

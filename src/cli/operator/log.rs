//! `wardsh log`: filters, follows and summarises the audit log.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufWriter, Write};
use std::time::{Duration, SystemTime};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use serde_json::{Value, json};

use super::{Format, show};
use crate::audit::{Entry, Event, Reader, VERDICTS};
use crate::cli::streams::Standard;
use crate::cli::{Options, filters};
use crate::failure::{Cannot, Result};
use crate::places::{Places, private_folder};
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
    let state = Places::find()?.state;
    let workspace =
        options.workspace.as_ref().map(|folder| folder.canonicalize().unwrap_or(folder.clone()));
    let start = args.since.and_then(|period| SystemTime::now().checked_sub(period));
    let is_wanted = |entry: &Entry| {
        args.event.is_none_or(|event| event == entry.event)
            && args.verdict.as_ref().is_none_or(|verdict| *verdict == entry.verdict)
            && (args.tool.is_none() || args.tool == entry.tool)
            && (args.credential.is_none() || args.credential == entry.credential)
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

    let (mut reader, mut out) =
        (Reader::new(&state), BufWriter::new(Standard(rustix::stdio::stdout())));
    let (mut summary, mut last, mut limit) = (Summary::default(), VecDeque::new(), args.limit);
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

fn command(entry: &Entry) -> String {
    shlex::try_join(entry.argv.iter().map(|word| &**word)).unwrap_or_else(|_| entry.argv.join(" "))
}

fn line(entry: &Entry, format: Format) -> String {
    if let Format::Json = format {
        return show::escaped(&json!(entry).to_string());
    }
    let masked: u64 = entry.redactions.values().sum();
    let details = [
        entry.host.as_ref().map(|host| format!("host {host}")),
        entry.credential.as_ref().map(|name| format!("credential {name}")),
        entry.exit_status.map(|status| format!("exit {status}")),
        entry.duration_ms.map(|time| format!("{time} ms")),
        (masked > 0).then(|| format!("{masked} redacted")),
    ];
    let details: Vec<_> = details.into_iter().flatten().collect();
    let verdict = if entry.event == Event::Launch {
        format!("launch {}", entry.verdict)
    } else {
        entry.verdict.clone()
    };
    // The agent's text comes last, so that it cannot pass for ours.
    printable(
        &format!("{:.19}Z  {verdict:12}  [{}]  {}", entry.time, details.join(", "), command(entry)),
        400,
    )
}

#[derive(Default)]
struct Summary {
    verdicts: BTreeMap<String, u64>,
    credentials: BTreeMap<String, u64>,
    /// By remedy, or by reason where there is none: how many, and the latest.
    refusals: BTreeMap<String, (u64, Entry)>,
}

impl Summary {
    fn add(&mut self, entry: Entry) {
        if let Some(name) = entry.credential.clone().filter(|_| entry.event == Event::Launch) {
            *self.credentials.entry(name).or_default() += 1;
        }
        if entry.duration_ms.is_some() {
            *self.verdicts.entry(entry.verdict.clone()).or_default() += 1;
        }
        if matches!(entry.event, Event::Refusal | Event::RefusedHost) {
            let cause = entry.remedy.clone().or(entry.reason.clone()).unwrap_or_default();
            let same = self.refusals.entry(cause).or_default();
            *same = (same.0 + 1, entry);
        }
    }

    fn write(&self, out: &mut impl Write, format: Format) -> io::Result<()> {
        let mut refusals: Vec<_> = self.refusals.values().collect();
        refusals.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
        if let Format::Json = format {
            let refusals = refusals.iter().map(|(count, latest)| json!({ "count": count, "remedy": latest.remedy, "latest": latest }));
            let all = json!({ "calls": self.verdicts, "launchesByCredential": self.credentials, "refusals": Value::from_iter(refusals) });
            return write!(out, "{}", show::json(&all));
        }
        let list = |counts: &BTreeMap<String, u64>| {
            let items: Vec<_> =
                counts.iter().map(|(name, count)| format!("{count} {name}")).collect();
            printable(&if items.is_empty() { "none".into() } else { items.join(", ") }, usize::MAX)
        };
        writeln!(
            out,
            "calls: {}\nlaunches by credential: {}",
            list(&self.verdicts),
            list(&self.credentials)
        )?;
        for (count, latest) in refusals {
            let (label, text) = match &latest.remedy {
                Some(remedy) => ("to allow it,", remedy.as_str()),
                None => ("no line would allow it:", latest.reason.as_deref().unwrap_or_default()),
            };
            writeln!(
                out,
                "\n{count:6} refused, last: {}\n       {label} {}",
                printable(&command(latest), 200),
                printable(text, 8000)
            )?;
        }
        Ok(())
    }
}

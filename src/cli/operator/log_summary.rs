//! `wardsh log --summary`: counts the calls, and groups the refusals by what would allow them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::show::{self, Format};
use crate::audit::{Entry, Event};
use crate::supervisor::printable;

#[derive(Default)]
pub struct Summary {
    verdicts: BTreeMap<String, u64>,
    credentials: BTreeMap<String, u64>,
    /// By remedy, or by reason where there is none: how many, and the latest.
    refusals: BTreeMap<String, (u64, Entry)>,
}

impl Summary {
    pub fn add(&mut self, entry: Entry) {
        if let Some(name) = entry
            .credential
            .clone()
            .filter(|_| matches!(entry.event, Event::Launch | Event::Service))
        {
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

    pub fn write(&self, out: &mut impl Write, format: Format) -> io::Result<()> {
        let mut refusals: Vec<_> = self.refusals.values().collect();
        refusals.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
        if let Format::Json = format {
            let describe = |(count, latest): &(u64, Entry)| json!({ "count": count, "remedy": latest.remedy, "latest": latest });
            let all = json!({
                "calls": self.verdicts,
                "launchesByCredential": self.credentials,
                "refusals": Value::from_iter(refusals.into_iter().map(describe)),
            });
            return write!(out, "{}", show::json(&all));
        }
        let list = |counts: &BTreeMap<String, u64>| {
            let items: Vec<_> =
                counts.iter().map(|(name, count)| format!("{count} {name}")).collect();
            printable(&if items.is_empty() { "none".into() } else { items.join(", ") }, usize::MAX)
        };
        writeln!(
            out,
            "whole calls: {}\nuses of each credential: {}",
            list(&self.verdicts),
            list(&self.credentials)
        )?;
        for (count, latest) in refusals {
            let (label, text) = match &latest.remedy {
                Some(remedy) => ("to allow it,", remedy.as_str()),
                None => ("because", latest.reason.as_deref().unwrap_or_default()),
            };
            writeln!(
                out,
                "\n{count:6} refused, last: {}\n       {label} {}",
                printable(&latest.command(), 200),
                printable(text, 8000)
            )?;
        }
        Ok(())
    }
}

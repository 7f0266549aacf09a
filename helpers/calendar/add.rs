//! Adds an event. Its address comes from the write's key, so a retry cannot add a second one.

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::caldav::{self, Calendar, utc};
use crate::common::write::{self, Stage};
use crate::common::{Failure, Result};
use crate::status::local;

#[derive(clap::Args)]
pub struct Event {
    /// What the event is called
    #[arg(long, allow_hyphen_values = true)]
    title: String,
    /// YYYY-MM-DDTHH:MM in the user's time zone or with an offset; YYYY-MM-DD for all day
    #[arg(long)]
    start: String,
    /// Like --start; for all day, the last day [default: after an hour, or the same day]
    #[arg(long)]
    end: Option<String>,
    /// Where it takes place
    #[arg(long, allow_hyphen_values = true)]
    location: Option<String>,
    /// Notes on it
    #[arg(long, allow_hyphen_values = true)]
    description: Option<String>,
}

enum When {
    Day(Date),
    Time(Timestamp),
}

pub fn run(event: &Event, zone: &TimeZone, stage: &Stage) -> Result {
    let (summary, properties) = event.describe(zone)?;
    if stage.preview {
        return Ok(json!({
            "wouldCall": format!("PUT {}wardsh-KEY.ics", caldav::collection()?),
            "wouldSend": summary,
            "note": "Nothing was added. KEY comes from this write, so a retry never adds the event twice.",
        }));
    }

    let calendar = Calendar::new()?;
    let uid = format!("wardsh-{}", &write::key()?[..32]);
    let address = calendar.collection.join(&format!("{uid}.ics"))?;
    let created = json!({
        "status": "created",
        "eventUrl": address.to_string(),
        "start": summary["start"],
        "end": summary["end"],
    });
    if stage.check {
        let look = || Ok(calendar.has(&address)?.then(|| created.clone()));
        return write::check(&calendar.collection, look);
    }
    let text = format!(
        "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//wardsh//calendar//EN\r\nBEGIN:VEVENT\r\n\
         UID:{uid}\r\nDTSTAMP:{}\r\n{properties}END:VEVENT\r\nEND:VCALENDAR\r\n",
        utc(Timestamp::now())
    );
    calendar.create(&address, &text)?;
    Ok(created)
}

impl Event {
    /// The event for a reader, and as iCalendar lines.
    fn describe(&self, zone: &TimeZone) -> Result<(Value, String)> {
        if self.title.trim().is_empty() {
            return Err(Failure::new("--title is empty"));
        }
        let start = When::parse("--start", &self.start, zone)?;
        let end = match (&self.end, &start) {
            (Some(end), _) => When::parse("--end", end, zone)?,
            (None, When::Day(day)) => When::Day(*day),
            (None, When::Time(time)) => {
                When::Time(time.checked_add(SignedDuration::from_hours(1))?)
            }
        };
        let mut summary = json!({ "title": self.title });
        let mut lines = String::new();
        match (start, end) {
            (When::Day(first), When::Day(last)) if first <= last => {
                summary["start"] = first.to_string().into();
                summary["end"] = last.to_string().into();
                summary["allDay"] = true.into();
                lines += &format!("DTSTART;VALUE=DATE:{}\r\n", first.strftime("%Y%m%d"));
                lines += &format!("DTEND;VALUE=DATE:{}\r\n", last.tomorrow()?.strftime("%Y%m%d"));
            }
            (When::Time(start), When::Time(end)) if start < end => {
                summary["start"] = local(start, zone).into();
                summary["end"] = local(end, zone).into();
                summary["allDay"] = false.into();
                lines += &format!("DTSTART:{}\r\nDTEND:{}\r\n", utc(start), utc(end));
            }
            _ => {
                return Err(Failure::new("--end must follow --start; give two dates or two times"));
            }
        }
        lines += &text_line("SUMMARY", &self.title);
        for (name, text) in [("location", &self.location), ("description", &self.description)] {
            if let Some(text) = text {
                summary[name] = json!(text);
                lines += &text_line(&name.to_uppercase(), text);
            }
        }
        Ok((summary, lines))
    }
}

impl When {
    fn parse(option: &str, text: &str, zone: &TimeZone) -> Result<Self> {
        let wrong = |why| Failure::new(format!("{option} {why}"));
        let expected = || wrong("must be YYYY-MM-DD or YYYY-MM-DDTHH:MM");
        // A zone in brackets would be ignored, and iCalendar has no signed years.
        if text.contains('[') || text.starts_with(['-', '+']) {
            return Err(expected());
        }
        if let Ok(time) = text.parse() {
            return Ok(Self::Time(time));
        }
        let time: DateTime = text.parse().map_err(|_| expected())?;
        if !text.contains(['T', 't', ' ']) {
            return Ok(Self::Day(time.date()));
        }
        let time = zone.to_ambiguous_timestamp(time).unambiguous();
        time.map(Self::Time).map_err(|_| wrong("falls in a change of the clocks; add an offset"))
    }
}

/// One property, folded at 75 bytes (RFC 5545). Its text is escaped, so it cannot start another.
fn text_line(name: &str, text: &str) -> String {
    let mut line = format!("{name}:");
    let mut line_start = 0;
    for character in text.chars() {
        let escaped = match character {
            '\\' | ';' | ',' => format!("\\{character}"),
            '\n' | '\u{2028}' | '\u{2029}' => "\\n".to_owned(),
            _ if character.is_control() && character != '\t' => continue,
            _ => character.to_string(),
        };
        if line.len() - line_start + escaped.len() > 75 {
            line += "\r\n ";
            line_start = line.len() - 1;
        }
        line += &escaped;
    }
    line + "\r\n"
}

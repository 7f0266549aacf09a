//! Lists one day's events, in the user's time zone.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::caldav::Calendar;
use crate::common::Result;
use crate::common::bound::cut;
use crate::common::paging::Paging;
use crate::occurrences::{self, Occurrence};

pub fn run(date: Option<Date>, zone: &TimeZone, paging: &Paging) -> Result {
    let date = date.unwrap_or_else(|| zone.to_datetime(Timestamp::now()).date());
    let midnight = |date: Date| date.to_zoned_datetime(zone.clone()).map(|time| time.timestamp());
    let day = midnight(date)?..midnight(date.tomorrow()?)?;

    // A server places all-day and floating events in a zone of its own choice, so ask for more.
    let slack = SignedDuration::from_hours(26);
    let texts =
        Calendar::new()?.between(day.start.checked_sub(slack)?, day.end.checked_add(slack)?)?;
    let read: Vec<_> = texts.iter().map(|text| occurrences::during(text, &day, zone)).collect();
    let unreadable = read.iter().filter(|series| series.is_none()).count();
    let mut events: Vec<_> = read.into_iter().flatten().flatten().collect();
    events.sort_by_cached_key(|event| (!event.all_day, event.start, event.title.clone()));

    let mut output = json!({
        "date": date.to_string(),
        "timeZone": zone.iana_name().map_or(zone.to_offset(day.start).to_string(), str::to_owned),
        "eventCount": events.len(),
    });
    if unreadable > 0 {
        output["unreadableCount"] = unreadable.into();
    }
    let entries = events.iter().map(|event| entry(event, zone)).collect();
    paging.show(output, "events", entries, events.len())
}

pub fn local(time: Timestamp, zone: &TimeZone) -> String {
    time.display_with_offset(zone.to_offset(time)).to_string()
}

fn entry(event: &Occurrence, zone: &TimeZone) -> Value {
    let mut entry = json!({ "title": cut(&event.title, 120) });
    if event.all_day {
        // iCalendar ends such an event on the day after, but people name its last day.
        let first = zone.to_datetime(event.start).date();
        let day_after = zone.to_datetime(event.end).date();
        let last = day_after.yesterday().unwrap_or(first).max(first);
        entry["start"] = first.to_string().into();
        entry["end"] = last.to_string().into();
    } else {
        entry["start"] = local(event.start, zone).into();
        entry["end"] = local(event.end, zone).into();
    }
    entry["allDay"] = event.all_day.into();
    for (name, text) in [("location", &event.location), ("unknownTimeZone", &event.unknown_zone)] {
        if let Some(text) = text {
            entry[name] = cut(text, 120).into();
        }
    }
    entry
}

//! Works out when an event or a series takes place (RFC 5545).
//!
//! Not every server expands a series, so it is done here. calcard parses the text and steps through
//! a rule on the wall clock. Zones, exceptions and overrides are applied here, because its own
//! expansion reads a UTC start as local time, and doubles an override with another SEQUENCE.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use calcard::common::PartialDateTime;
use calcard::common::timezone::Tz;
use calcard::icalendar::timezone::TzResolver;
use calcard::icalendar::{
    ICalendar, ICalendarComponent as Component, ICalendarComponentType as Kind,
    ICalendarEntry as Entry, ICalendarPeriod as Period, ICalendarProperty as Property,
    ICalendarRecurrenceRule as Rule, ICalendarStatus as Status, ICalendarValue as Value,
};
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp, ZonedDateTime};

/// Enough for an hourly event that began twenty years ago.
const MOST_REPEATS: usize = 200_000;

pub struct Occurrence {
    pub title: String,
    pub location: Option<String>,
    pub start: Timestamp,
    pub end: Timestamp,
    pub all_day: bool,
    /// A zone that could not be identified, for which the user's stood in.
    pub unknown_zone: Option<String>,
}

/// The occurrences in one calendar object that touch `day`, or `None` if it cannot be understood.
pub fn during(text: &str, day: &Range<Timestamp>, user: &TimeZone) -> Option<Vec<Occurrence>> {
    let calendar = ICalendar::parse(text).ok()?;
    let zones = Zones { named: calendar.build_tz_resolver(), user };
    let events = || calendar.components.iter().filter(|it| it.component_type == Kind::VEvent);
    let overridden = zones.instants(events().flat_map(|it| it.properties(&Property::RecurrenceId)));

    let mut found = Vec::new();
    for event in events().filter(|event| event.status() != Some(&Status::Cancelled)) {
        let text = |name| Some(event.property(name)?.values.first()?.as_text()?.to_owned());
        let first = event.property(&Property::Dtstart)?;
        let all_day = first.values.first()?.as_partial_date_time()?.hour.is_none();
        let unknown_zone = first.tz_id().filter(|name| zones.find(name).is_none());
        let is_override = event.has_property(&Property::RecurrenceId);
        for (start, end) in times(event, all_day, day.end, &zones)? {
            let touches = day.contains(&start) || start < day.start && day.start < end;
            if touches && (is_override || !overridden.contains(&start)) {
                found.push(Occurrence {
                    title: text(&Property::Summary).unwrap_or_default(),
                    location: text(&Property::Location).filter(|text| !text.is_empty()),
                    start,
                    end,
                    all_day,
                    unknown_zone: unknown_zone.map(str::to_owned),
                });
            }
        }
    }
    Some(found)
}

/// The start and end of each time that `event` takes place, at least up to `horizon`.
fn times(
    event: &Component,
    all_day: bool,
    horizon: Timestamp,
    zones: &Zones,
) -> Option<BTreeMap<Timestamp, Timestamp>> {
    let entry = event.property(&Property::Dtstart)?;
    let written = entry.values.first()?.as_partial_date_time()?;
    let first = zones.place(written, entry)?;
    let length = length(event, &first, all_day, zones)?;
    let lasting = |start: &ZonedDateTime, length: Span| {
        Some((start.timestamp(), start.checked_add(length).ok()?.timestamp()))
    };

    let mut times = BTreeMap::from([lasting(&first, length)?]);
    // An override stands for one occurrence, even if it carries a copy of the series' rule.
    if event.has_property(&Property::RecurrenceId) {
        return Some(times);
    }
    for value in event.properties(&Property::Rrule).flat_map(|entry| &entry.values) {
        let Value::RecurrenceRule(rule) = value else { return None };
        for start in repeats(rule, wall_clock(written)?, first.time_zone(), horizon)? {
            times
                .extend(lasting(&start.to_zoned_datetime(first.time_zone().clone()).ok()?, length));
        }
    }
    for entry in event.properties(&Property::Rdate) {
        for value in &entry.values {
            times.extend(match value {
                Value::PartialDateTime(start) => lasting(&zones.place(start, entry)?, length),
                Value::Period(Period::Range { start, end }) => {
                    let [start, end] = [start, end].map(|time| zones.place(time, entry));
                    Some((start?.timestamp(), end?.timestamp()))
                }
                Value::Period(Period::Duration { start, duration }) => {
                    let length = Span::new().try_seconds(duration.as_seconds()).ok()?;
                    lasting(&zones.place(start, entry)?, length)
                }
                _ => return None,
            });
        }
    }
    let excepted = zones.instants(event.properties(&Property::Exdate));
    times.retain(|start, _| !excepted.contains(start));
    Some(times)
}

/// Days are counted on the calendar, since one that changes the clocks is not 24 hours long.
fn length(event: &Component, start: &ZonedDateTime, all_day: bool, zones: &Zones) -> Option<Span> {
    if let Some(entry) = event.property(&Property::Dtend) {
        let end = zones.place(entry.values.first()?.as_partial_date_time()?, entry)?;
        let length = match all_day {
            true => start.date().until(end.date()),
            false => start.timestamp().until(end.timestamp()),
        };
        return length.ok();
    }
    match event.property(&Property::Duration).and_then(|entry| entry.values.first()) {
        Some(Value::Duration(it)) => {
            let days = i64::from(it.weeks) * 7 + i64::from(it.days);
            let span = Span::new().try_days(days).ok()?.try_hours(it.hours).ok()?;
            span.try_minutes(it.minutes).ok()?.try_seconds(it.seconds).ok()
        }
        _ => Some(Span::new().days(i64::from(all_day))),
    }
}

/// The wall-clock times in `zone` that `rule` gives, from `first` to `horizon`.
fn repeats(
    rule: &Rule,
    first: DateTime,
    zone: &TimeZone,
    horizon: Timestamp,
) -> Option<Vec<DateTime>> {
    let until = match &rule.until {
        Some(until) if until.tz_hour.is_some() => {
            zone.to_datetime(Offset::UTC.to_timestamp(wall_clock(until)?).ok()?)
        }
        Some(until) if until.hour.is_none() => wall_clock(until)?.date().at(23, 59, 59, 0),
        Some(until) => wall_clock(until)?,
        None => DateTime::MAX,
    };
    let until = until.min(zone.to_datetime(horizon));
    if until < first {
        return Some(Vec::new());
    }

    let as_utc = |time| {
        Some(PartialDateTime::from_utc_timestamp(Offset::UTC.to_timestamp(time).ok()?.as_second()))
    };
    let rule = Rule { until: Some(as_utc(until)?), ..rule.clone() };
    let entry = |name, value| Entry { name, params: Vec::new(), values: vec![value] };
    let entries = vec![
        entry(Property::Dtstart, Value::PartialDateTime(Box::new(as_utc(first)?))),
        entry(Property::Rrule, Value::RecurrenceRule(Box::new(rule))),
    ];
    let series = Component { component_type: Kind::VEvent, entries, component_ids: Vec::new() };
    let expanded = ICalendar { components: vec![series] }.expand_dates(Tz::UTC, MOST_REPEATS);
    if !expanded.errors.is_empty() || expanded.events.len() == MOST_REPEATS {
        return None;
    }
    let starts =
        expanded.events.iter().map(|event| Timestamp::from_second(event.start.timestamp()));
    starts.map(|start| Some(Offset::UTC.to_datetime(start.ok()?))).collect()
}

fn wall_clock(time: &PartialDateTime) -> Option<DateTime> {
    let [month, day, hour, minute, second] =
        [time.month, time.day, time.hour, time.minute, time.second].map(|it| it.unwrap_or(0) as i8);
    DateTime::new(time.year?.try_into().ok()?, month, day, hour, minute, second.min(59), 0).ok()
}

struct Zones<'a> {
    named: TzResolver<&'a str>,
    user: &'a TimeZone,
}

impl Zones<'_> {
    /// calcard knows the names that Outlook and others use in place of IANA's.
    fn find(&self, name: &str) -> Option<TimeZone> {
        TimeZone::get(name).ok().or_else(|| match self.named.resolve(name)? {
            Tz::Tz(zone) => TimeZone::get(zone.name()).ok(),
            Tz::Fixed(it) => Offset::from_seconds(it.local_minus_utc()).ok().map(TimeZone::fixed),
            Tz::Floating => None,
        })
    }

    /// A date, or a time with no zone, is wherever the user is.
    fn place(&self, time: &PartialDateTime, entry: &Entry) -> Option<ZonedDateTime> {
        let zone = match time.tz_hour {
            Some(_) => Some(TimeZone::UTC),
            None => time.hour.and(entry.tz_id()).and_then(|name| self.find(name)),
        };
        wall_clock(time)?.to_zoned_datetime(zone.unwrap_or_else(|| self.user.clone())).ok()
    }

    fn instants<'e>(&self, entries: impl Iterator<Item = &'e Entry>) -> BTreeSet<Timestamp> {
        let of_entry = |entry: &'e Entry| {
            let times = entry.values.iter().filter_map(Value::as_partial_date_time);
            times.filter_map(move |time| Some(self.place(time, entry)?.timestamp()))
        };
        entries.flat_map(of_entry).collect()
    }
}

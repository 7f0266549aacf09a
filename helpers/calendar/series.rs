//! Works out when one VEVENT takes place, from its rules and exceptions (RFC 5545).

use std::collections::{BTreeMap, BTreeSet};

use calcard::common::PartialDateTime;
use calcard::icalendar::{
    ICalendarComponent as Component, ICalendarEntry as Entry, ICalendarPeriod as Period,
    ICalendarProperty as Property, ICalendarValue as Value,
};
use jiff::civil::{Date, Time};
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::rule::{repeats, wall_clock};
use crate::zones::Zones;

pub struct Series<'a> {
    pub event: &'a Component,
    pub first: ZonedDateTime,
    pub length: Span,
    pub all_day: bool,
    zones: &'a Zones<'a>,
}

/// The occurrences that EXDATE and RECURRENCE-ID take out of a series.
#[derive(Default)]
pub struct Exceptions {
    days: BTreeSet<Date>,
    starts: BTreeSet<Timestamp>,
}

impl<'a> Series<'a> {
    pub fn new(event: &'a Component, zones: &'a Zones<'a>) -> Option<Self> {
        let entry = event.property(&Property::Dtstart)?;
        let all_day = time_of(entry)?.hour.is_none();
        let first = zones.place(time_of(entry)?, entry, zones.user)?;
        let length = length(event, &first, all_day, zones)?;
        Some(Self { event, first, length, all_day, zones })
    }

    /// The start that `time` names. Programs write it as a date, or with no zone, even where the
    /// series has a time and a zone, and as a time where the series has only dates.
    pub fn start_named(&self, time: &PartialDateTime, entry: &Entry) -> Option<ZonedDateTime> {
        let zone = self.first.time_zone();
        let written = wall_clock(time)?;
        let placed = self.zones.place(time, entry, zone)?.with_time_zone(zone.clone());
        let date = match time.hour {
            Some(_) if !self.all_day => return Some(placed),
            // This is midnight in the writer's zone, converted to UTC.
            Some(_) if time.tz_hour.is_some() && written.time() != Time::midnight() => {
                placed.date()
            }
            _ => written.date(),
        };
        date.to_datetime(self.first.time()).to_zoned_datetime(zone.clone()).ok()
    }

    /// A date stands for every occurrence of that day, on the series' own clock.
    pub fn except(&self, entry: &Entry, exceptions: &mut Exceptions) -> Option<()> {
        for value in &entry.values {
            let time = value.as_partial_date_time()?;
            let start = self.start_named(time, entry)?;
            if time.hour.is_none() {
                exceptions.days.insert(start.date());
            }
            exceptions.starts.insert(start.timestamp());
        }
        Some(())
    }

    /// Each start with its length, at least up to `horizon`.
    pub fn times(
        &self,
        horizon: Timestamp,
        mut exceptions: Exceptions,
    ) -> Option<BTreeMap<ZonedDateTime, Span>> {
        let mut times = BTreeMap::from([(self.first.clone(), self.length)]);
        for start in self.starts_by(&Property::Rrule, horizon)? {
            times.insert(start, self.length);
        }
        for entry in self.event.properties(&Property::Rdate) {
            for value in &entry.values {
                let (start, length) = self.added_by(value, entry)?;
                times.insert(start, length);
            }
        }
        for entry in self.event.properties(&Property::Exdate) {
            self.except(entry, &mut exceptions)?;
        }
        for start in self.starts_by(&Property::Exrule, horizon)? {
            exceptions.starts.insert(start.timestamp());
        }
        times.retain(|start, _| {
            !exceptions.starts.contains(&start.timestamp())
                && !exceptions.days.contains(&start.date())
        });
        Some(times)
    }

    fn starts_by(&self, rules: &Property, horizon: Timestamp) -> Option<Vec<ZonedDateTime>> {
        let zone = self.first.time_zone();
        // Take the start as it is written. `self.first` has moved if a change of the clocks skips that time.
        let first = wall_clock(time_of(self.event.property(&Property::Dtstart)?)?)?;
        let mut starts = Vec::new();
        for rule in self.event.properties(rules).flat_map(|entry| &entry.values) {
            for start in repeats(rule, first, zone, horizon)? {
                starts.push(start.to_zoned_datetime(zone.clone()).ok()?);
            }
        }
        Some(starts)
    }

    fn added_by(&self, rdate: &Value, entry: &Entry) -> Option<(ZonedDateTime, Span)> {
        match rdate {
            Value::PartialDateTime(start) => Some((self.start_named(start, entry)?, self.length)),
            Value::Period(Period::Range { start, end }) => {
                let start = self.start_named(start, entry)?;
                let end = self.start_named(end, entry)?;
                let length = start.timestamp().until(end.timestamp()).ok()?;
                Some((start, length))
            }
            Value::Period(Period::Duration { start, duration }) => {
                let length = Span::new().try_seconds(duration.as_seconds()).ok()?;
                Some((self.start_named(start, entry)?, length))
            }
            _ => None,
        }
    }
}

pub fn time_of(entry: &Entry) -> Option<&PartialDateTime> {
    entry.values.first()?.as_partial_date_time()
}

/// Days are counted on the calendar, since one that changes the clocks is not 24 hours long.
fn length(event: &Component, start: &ZonedDateTime, all_day: bool, zones: &Zones) -> Option<Span> {
    if let Some(entry) = event.property(&Property::Dtend) {
        let end = zones.place(time_of(entry)?, entry, start.time_zone())?;
        if all_day {
            return start.date().until(end.date()).ok();
        }
        return start.timestamp().until(end.timestamp()).ok();
    }
    match event.property(&Property::Duration).and_then(|entry| entry.values.first()) {
        Some(Value::Duration(duration)) if !duration.neg => {
            let days = i64::from(duration.weeks) * 7 + i64::from(duration.days);
            let span = Span::new().try_days(days).ok()?.try_hours(duration.hours).ok()?;
            span.try_minutes(duration.minutes).ok()?.try_seconds(duration.seconds).ok()
        }
        Some(_) => None,
        None => Some(Span::new().days(i64::from(all_day))),
    }
}

//! Works out what one calendar object puts on a day: its series, as its overrides change them.
//!
//! Not every server expands a series, so it is done here. calcard parses the text and steps through
//! a rule on the wall clock. Zones, exceptions and overrides are applied here, because its own
//! expansion reads a UTC start as local time, and doubles an override with another SEQUENCE.

use std::ops::Range;

use calcard::icalendar::{
    ICalendar, ICalendarComponent as Component, ICalendarComponentType as Kind,
    ICalendarParameterName as Parameter, ICalendarProperty as Property, ICalendarStatus as Status,
};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, ZonedDateTime};

use crate::series::{Exceptions, Series, time_of};
use crate::zones::Zones;

pub struct Occurrence {
    pub title: String,
    pub location: Option<String>,
    pub start: Timestamp,
    pub end: Timestamp,
    pub all_day: bool,
    /// A zone that could not be identified, so that the user's was used instead.
    pub unknown_zone: Option<String>,
}

/// An override with `RANGE=THISANDFUTURE`.
struct Onward<'a> {
    from: Timestamp,
    /// What the occurrences become, and how far they move on the wall clock. `None` cancels them.
    change: Option<(Series<'a>, SignedDuration)>,
}

/// The occurrences in one calendar object that touch `day`, or `None` if it cannot be understood.
pub fn during(text: &str, day: &Range<Timestamp>, user: &TimeZone) -> Option<Vec<Occurrence>> {
    let calendar = ICalendar::parse(text).ok()?;
    let zones = Zones::new(&calendar, user, day.end);
    let events = calendar.components.iter().filter(|part| part.component_type == Kind::VEvent);
    let (overrides, masters): (Vec<_>, Vec<_>) =
        events.partition(|event| event.has_property(&Property::RecurrenceId));
    if overrides.is_empty() && masters.is_empty() {
        return None;
    }

    let mut found = Vec::new();
    let mut note = |series: &Series, start: &ZonedDateTime, length: Span| {
        let end = start.checked_add(length).ok()?.timestamp();
        let start = start.timestamp();
        if day.contains(&start) || start < day.start && day.start < end {
            found.push(occurrence(series, start..end, &zones));
        }
        Some(())
    };
    // An override stands for one occurrence, even if it carries a copy of the series' rule.
    for event in overrides.iter().filter(|event| !is_cancelled(event)) {
        let one = Series::new(event, &zones)?;
        note(&one, &one.first, one.length)?;
    }
    for master in masters.into_iter().filter(|event| !is_cancelled(event)) {
        let series = Series::new(master, &zones)?;
        let (exceptions, onward) = apply_overrides(&series, &overrides, &zones)?;
        // Occurrences after the day may have been moved back onto it.
        let shifts = onward.iter().filter_map(|later| Some(later.change.as_ref()?.1.abs()));
        let horizon = day.end.checked_add(shifts.max().unwrap_or_default()).ok()?;
        for (start, length) in series.times(horizon, exceptions)? {
            match onward.iter().rfind(|later| later.from <= start.timestamp()) {
                None => note(&series, &start, length)?,
                Some(Onward { change: None, .. }) => {}
                Some(Onward { change: Some((changed, shift)), .. }) => {
                    let moved = start.datetime().checked_add(*shift).ok()?;
                    let moved = moved.to_zoned_datetime(start.time_zone().clone()).ok()?;
                    note(changed, &moved, changed.length)?;
                }
            }
        }
    }
    Some(found)
}

/// The occurrences of `series` that `overrides` replace, and in order those that change the rest.
fn apply_overrides<'a>(
    series: &Series,
    overrides: &[&'a Component],
    zones: &'a Zones<'a>,
) -> Option<(Exceptions, Vec<Onward<'a>>)> {
    let mut exceptions = Exceptions::default();
    let mut onward = Vec::new();
    for event in overrides.iter().filter(|event| event.uid() == series.event.uid()) {
        let entry = event.property(&Property::RecurrenceId)?;
        series.except(entry, &mut exceptions)?;
        if entry.parameters(&Parameter::Range).next().is_none() {
            continue;
        }
        let original = series.start_named(time_of(entry)?, entry)?;
        let mut change = None;
        if !is_cancelled(event) {
            let changed = Series::new(event, zones)?;
            let start = original.time_zone().to_datetime(changed.first.timestamp());
            change = Some((changed, start.duration_since(original.datetime())));
        }
        onward.push(Onward { from: original.timestamp(), change });
    }
    onward.sort_by_key(|later| later.from);
    Some((exceptions, onward))
}

fn is_cancelled(event: &Component) -> bool {
    event.status() == Some(&Status::Cancelled)
}

fn occurrence(series: &Series, time: Range<Timestamp>, zones: &Zones) -> Occurrence {
    let text = |name| Some(series.event.property(name)?.values.first()?.as_text()?.to_owned());
    let mut zone_names = series.event.entries.iter().filter_map(|entry| entry.tz_id());
    Occurrence {
        title: text(&Property::Summary).unwrap_or_default(),
        location: text(&Property::Location).filter(|text| !text.is_empty()),
        start: time.start,
        end: time.end,
        all_day: series.all_day,
        unknown_zone: zone_names.find(|name| zones.find(name).is_none()).map(str::to_owned),
    }
}

//! Steps through a recurrence rule on the wall clock, for a series or for a zone's changes.

use calcard::common::timezone::Tz;
use calcard::common::{CalendarScale, PartialDateTime};
use calcard::icalendar::{
    ICalendar, ICalendarComponent as Component, ICalendarComponentType as Kind,
    ICalendarEntry as Entry, ICalendarProperty as Property, ICalendarRecurrenceRule as Rule,
    ICalendarSkip as Skip, ICalendarValue as Value,
};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};

/// Enough for an hourly event that began twenty years ago.
const MAX_REPEATS: usize = 200_000;

/// The wall-clock times in `zone` that `rule` gives, from `first` to `horizon`.
pub fn repeats(
    rule: &Value,
    first: DateTime,
    zone: &TimeZone,
    horizon: Timestamp,
) -> Option<Vec<DateTime>> {
    let Value::RecurrenceRule(rule) = rule else { return None };
    // calcard parses RFC 7529's other calendars, and would step through them as Gregorian.
    if !matches!(rule.rscale, None | Some(CalendarScale::Gregorian))
        || !matches!(rule.skip, None | Some(Skip::Omit))
    {
        return None;
    }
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
    let rule = Rule { until: Some(as_utc(until)?), ..Rule::clone(rule) };
    let entry = |name, value| Entry { name, params: Vec::new(), values: vec![value] };
    let entries = vec![
        entry(Property::Dtstart, Value::PartialDateTime(Box::new(as_utc(first)?))),
        entry(Property::Rrule, Value::RecurrenceRule(Box::new(rule))),
    ];
    let series = Component { component_type: Kind::VEvent, entries, component_ids: Vec::new() };
    let expanded = ICalendar { components: vec![series] }.expand_dates(Tz::UTC, MAX_REPEATS);
    if !expanded.errors.is_empty() || expanded.events.len() == MAX_REPEATS {
        return None;
    }
    let starts =
        expanded.events.iter().map(|event| Timestamp::from_second(event.start.timestamp()));
    starts.map(|start| Some(Offset::UTC.to_datetime(start.ok()?))).collect()
}

pub fn wall_clock(time: &PartialDateTime) -> Option<DateTime> {
    let field = |value: Option<u8>| value.unwrap_or(0) as i8;
    let date = Date::new(time.year?.try_into().ok()?, field(time.month), field(time.day)).ok()?;
    // jiff has no leap seconds.
    let second = field(time.second).min(59);
    Some(date.to_datetime(Time::new(field(time.hour), field(time.minute), second, 0).ok()?))
}

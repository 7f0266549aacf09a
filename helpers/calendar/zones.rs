//! Finds the zone that a TZID means, by the rules in its calendar object or else by its name.

use std::collections::{BTreeMap, HashMap};

use calcard::common::PartialDateTime;
use calcard::common::timezone::Tz;
use calcard::icalendar::timezone::TzResolver;
use calcard::icalendar::{
    ICalendar, ICalendarComponent as Component, ICalendarEntry as Entry,
    ICalendarProperty as Property,
};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::rule::{repeats, wall_clock};

/// How far past the day a zone's rules are followed, for the end of a long event.
const LOOK_AHEAD: SignedDuration = SignedDuration::from_hours(10 * 366 * 24);

pub struct Zones<'a> {
    /// `None` for rules that cannot be understood.
    defined: HashMap<&'a str, Option<TimeZone>>,
    named: TzResolver<&'a str>,
    pub user: &'a TimeZone,
}

impl<'a> Zones<'a> {
    pub fn new(calendar: &'a ICalendar, user: &'a TimeZone, day: Timestamp) -> Self {
        let horizon = day.checked_add(LOOK_AHEAD).unwrap_or(day);
        let define = |zone: &'a Component| {
            let name = zone.property(&Property::Tzid)?.values.first()?.as_text()?;
            let observances = zone.component_ids.iter();
            let observances = observances.filter_map(|&id| calendar.components.get(id as usize));
            Some((name, from_rules(observances, horizon)))
        };
        let with_rules = calendar.timezones().filter(|zone| !zone.component_ids.is_empty());
        let defined = with_rules.filter_map(define).collect();
        Self { defined, named: calendar.build_tz_resolver(), user }
    }

    pub fn find(&self, name: &str) -> Option<TimeZone> {
        match self.defined.get(name) {
            Some(Some(zone)) => Some(zone.clone()),
            // A name such as `EST` is too ambiguous to replace the rules.
            Some(None) if !name.contains('/') => None,
            _ => self.by_name(name),
        }
    }

    /// calcard knows the names that Outlook and others use in place of IANA's.
    fn by_name(&self, name: &str) -> Option<TimeZone> {
        TimeZone::get(name).ok().or_else(|| match self.named.resolve(name)? {
            Tz::Tz(zone) => TimeZone::get(zone.name()).ok(),
            Tz::Fixed(fixed) => {
                Offset::from_seconds(fixed.local_minus_utc()).ok().map(TimeZone::fixed)
            }
            Tz::Floating => None,
        })
    }

    /// A date, or a time with no known zone, is in the zone `otherwise`.
    pub fn place(
        &self,
        time: &PartialDateTime,
        entry: &Entry,
        otherwise: &TimeZone,
    ) -> Option<ZonedDateTime> {
        let zone = match time.tz_hour {
            Some(_) => Some(TimeZone::fixed(offset(time)?)),
            None => time.hour.and(entry.tz_id()).and_then(|name| self.find(name)),
        };
        wall_clock(time)?.to_zoned_datetime(zone.unwrap_or_else(|| otherwise.clone())).ok()
    }
}

fn offset(time: &PartialDateTime) -> Option<Offset> {
    let seconds = i32::from(time.tz_hour?) * 3600 + i32::from(time.tz_minute.unwrap_or(0)) * 60;
    Offset::from_seconds(if time.tz_minus { -seconds } else { seconds }).ok()
}

/// A zone from the STANDARD and DAYLIGHT parts of a VTIMEZONE (RFC 5545, section 3.6.5).
fn from_rules<'a>(
    observances: impl Iterator<Item = &'a Component>,
    horizon: Timestamp,
) -> Option<TimeZone> {
    let mut transitions = BTreeMap::new();
    for observance in observances {
        let value = |name| observance.property(name)?.values.first()?.as_partial_date_time();
        let values = |name| observance.properties(name).flat_map(|entry| &entry.values);
        let from = offset(value(&Property::Tzoffsetfrom)?)?;
        let to = offset(value(&Property::Tzoffsetto)?)?;
        let first = wall_clock(value(&Property::Dtstart)?)?;
        let mut onsets = vec![first];
        for rule in values(&Property::Rrule) {
            onsets.extend(repeats(rule, first, &TimeZone::fixed(from), horizon)?);
        }
        for date in values(&Property::Rdate) {
            onsets.push(wall_clock(date.as_partial_date_time()?)?);
        }
        for onset in onsets {
            transitions.insert(from.to_timestamp(onset).ok()?, Transition { from, to });
        }
    }
    TimeZone::tzif("VTIMEZONE", &tzif(&transitions)?).ok()
}

struct Transition {
    from: Offset,
    to: Offset,
}

/// The transitions as a TZif file (RFC 8536), the only form in which jiff takes a list of them.
fn tzif(transitions: &BTreeMap<Timestamp, Transition>) -> Option<Vec<u8>> {
    // The first offset is the one that holds before any transition.
    let mut offsets = vec![transitions.values().next()?.from];
    let mut indices = Vec::new();
    for Transition { to, .. } in transitions.values() {
        if !offsets.contains(to) {
            offsets.push(*to);
        }
        indices.push(u8::try_from(offsets.iter().position(|offset| offset == to)?).ok()?);
    }

    let header = |transitions: usize, offsets: usize| {
        // No indicators and no leap seconds, and one byte of abbreviations.
        let counts = [0, 0, 0, transitions, offsets, 1].map(|count| (count as u32).to_be_bytes());
        [&b"TZif2"[..], &[0; 15], counts.as_flattened()].concat()
    };
    // The block for version 1, which readers skip: one offset and an empty abbreviation.
    let mut file = header(0, 1);
    file.extend([0; 7]);
    file.extend(header(transitions.len(), offsets.len()));
    file.extend(transitions.keys().flat_map(|time| time.as_second().to_be_bytes()));
    file.extend(indices);
    for offset in offsets {
        file.extend(offset.seconds().to_be_bytes());
        file.extend([0, 0]);
    }
    // The empty abbreviation, and an empty footer.
    file.extend(b"\0\n\n");
    Some(file)
}

//! Turns an edited twin back into the real file.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Range;

use super::syntax::{self, Item, Role};
use super::twin::{Hidden, hide, placeholders, replace};
use super::url::Url;

/// Why an edit does not reach the real file. Each has a key's name, which is empty for a comment.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    LosesSecret(String),
    ChangesHost(String),
    /// The key's value would take a secret in, by a reference such as `${API_KEY}`.
    RefersToSecret(String),
    TouchesCredential(String),
}

pub struct Restored {
    pub real: String,
    pub hidden: Vec<Hidden>,
    /// Whether a placeholder stands where it gets no secret.
    pub has_stray_placeholder: bool,
}

/// One version of a twin.
struct Version<'a> {
    text: &'a str,
    items: Vec<Item<'a>>,
}

/// Puts each secret of `real` into `edited`, where its placeholder still stands under its own key.
pub fn restore(
    real: &str,
    hidden: &[Hidden],
    edited: &str,
    credential_keys: &[String],
) -> Result<Restored, Refusal> {
    let (twin, places) = replace(
        real,
        hidden.iter().map(|secret| (secret.range.clone(), secret.placeholder.as_str())),
    );
    let (old, new) = (Version::new(&twin), Version::new(edited));
    let (old_values, new_values) = (old.values(), new.values());
    if let Some(key) =
        credential_keys.iter().find(|key| old_values.get(&***key) != new_values.get(&***key))
    {
        return Err(Refusal::TouchesCredential(key.clone()));
    }
    let homes: Option<Vec<&Item>> = places.iter().map(|place| old.item_at(place)).collect();
    let homes = homes.ok_or(Refusal::LosesSecret(String::new()))?;

    let mut refusals: Vec<_> =
        homes.iter().map(|home| Some(Refusal::LosesSecret(home.key.to_owned()))).collect();
    let mut found = Vec::new();
    let mut has_stray_placeholder = false;
    for (index, range) in placeholders(hidden, edited) {
        let was = homes[index];
        match new.item_at(&range).filter(|now| now.key == was.key) {
            Some(now) if is_same_place((&old, was), (&new, now)) => {
                refusals[index] = None;
                found.push((range, &hidden[index], was.key));
            }
            Some(now) if refusals[index].is_some() && Url::parse(new.text_of(now)).is_some() => {
                refusals[index] = Some(Refusal::ChangesHost(was.key.to_owned()));
                has_stray_placeholder = true;
            }
            _ => has_stray_placeholder = true,
        }
    }
    if let Some(refusal) = refusals.into_iter().flatten().next() {
        return Err(refusal);
    }
    check_references(&homes, &old_values, &new_values)?;

    let (new_real, ranges) = replace(
        edited,
        found.iter().map(|(range, secret, _)| (range.clone(), &real[secret.range.clone()])),
    );
    // The next twin is made from the file alone, and must hide each of them too.
    let next = hide(&new_real, credential_keys);
    let mut kept = Vec::new();
    for (range, (_, secret, key)) in ranges.into_iter().zip(&found) {
        let around = next.get(next.partition_point(|other| other.range.end < range.end));
        if around.is_none_or(|other| other.range.start > range.start) {
            return Err(Refusal::LosesSecret((*key).to_owned()));
        }
        kept.push(Hidden { range, placeholder: secret.placeholder.clone() });
    }
    Ok(Restored { real: new_real, hidden: kept, has_stray_placeholder })
}

/// Each key's values, in order.
type Values<'a> = HashMap<&'a str, Vec<&'a str>>;

/// A reference would put a secret under another key, or let another key choose its host.
fn check_references(homes: &[&Item], old: &Values, new: &Values) -> Result<(), Refusal> {
    let mut users: HashMap<&str, Vec<&str>> = HashMap::new();
    for (key, values) in new {
        for name in values.iter().flat_map(|value| references(value)) {
            users.entry(name).or_default().push(key);
        }
    }
    let destinations = |values: Option<&Vec<&str>>| -> Vec<String> {
        let of = |value: &&str| {
            Url::parse(value).map_or(vec![value.to_string()], |url| url.destination())
        };
        values.into_iter().flatten().flat_map(of).collect()
    };

    let mut ahead: Vec<&str> =
        homes.iter().filter(|home| home.role == Role::Value).map(|home| home.key).collect();
    let mut seen = HashSet::new();
    while let Some(key) = ahead.pop() {
        if !seen.insert(key) {
            continue;
        }
        let destination = destinations(new.get(key));
        if destination
            .iter()
            .flat_map(|part| references(part))
            .any(|name| old.get(name) != new.get(name))
        {
            return Err(Refusal::ChangesHost(key.to_owned()));
        }
        for &user in users.get(key).into_iter().flatten() {
            let referred = |values: &Values| {
                values
                    .get(user)
                    .into_iter()
                    .flatten()
                    .any(|value| references(value).any(|name| name == key))
            };
            if !referred(old) || destinations(old.get(user)) != destinations(new.get(user)) {
                return Err(Refusal::RefersToSecret(user.to_owned()));
            }
            ahead.push(user);
        }
    }
    Ok(())
}

/// The names in `$NAME` and `${NAME}`.
fn references(value: &str) -> impl Iterator<Item = &str> {
    let after_signs = value.split('$').skip(1).map(|rest| rest.trim_start_matches('{'));
    after_signs
        .filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next())
}

/// Only a URL may change around its secret, and only after its host.
fn is_same_place((old, was): (&Version, &Item), (new, now): (&Version, &Item)) -> bool {
    let (old, new) = (old.text_of(was), new.text_of(now));
    if was.quote != now.quote {
        return false;
    }
    if was.role == Role::Comment && now.role == Role::Comment || old == new {
        return true;
    }
    Url::parse(old)
        .zip(Url::parse(new))
        .is_some_and(|(old, new)| old.destination() == new.destination())
}

impl<'a> Version<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, items: syntax::items(text) }
    }

    fn text_of(&self, item: &Item) -> &'a str {
        &self.text[item.range.clone()]
    }

    fn item_at(&self, place: &Range<usize>) -> Option<&Item<'a>> {
        let item = self.items.get(self.items.partition_point(|item| item.range.end < place.end))?;
        (item.range.start <= place.start).then_some(item)
    }

    fn values(&self) -> Values<'a> {
        let mut values = Values::new();
        for item in self.items.iter().filter(|item| item.role == Role::Value) {
            values.entry(item.key).or_default().push(self.text_of(item));
        }
        values
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LosesSecret(key) if key.is_empty() => {
                write!(f, "it would lose a secret that stands in a comment or a stray line")
            }
            Self::LosesSecret(key) => {
                write!(f, "it would lose the secret in {key}, for which you see a placeholder")
            }
            Self::ChangesHost(key) => {
                write!(f, "it would send the secret in {key} to another host, or as another user")
            }
            Self::RefersToSecret(key) => {
                write!(f, "{key} would take in a secret by a reference, and put it to another use")
            }
            Self::TouchesCredential(key) => write!(f, "{key} is a credential of the registry"),
        }
    }
}

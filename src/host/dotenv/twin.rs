//! Makes a file's twin, and turns an edited twin back into the real file.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::placeholder;
use super::secrets::{self, Url};
use super::syntax::{self, Item, Role};

#[derive(Debug, PartialEq)]
pub enum Content {
    NoSecret,
    Secrets,
    /// It is no dotenv file, so wardsh cannot tell what in it is secret.
    Unknown,
}

/// One secret of the real file. This holds no part of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hidden {
    range: Range<usize>,
    placeholder: String,
}

/// Why an edit does not reach the real file. Each has a key's name, which is empty for a comment.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    LosesSecret(String),
    ChangesHost(String),
    TouchesCredential(String),
}

pub struct Restored {
    pub real: String,
    pub hidden: Vec<Hidden>,
    /// Whether a placeholder stands where it gets no secret.
    pub has_stray_placeholder: bool,
}

pub fn content(real: &str) -> Content {
    let items = syntax::items(real);
    let has = |role| items.iter().any(|item| item.role == role);
    if real.contains('\0')
        || has(Role::Stray) && !has(Role::Value)
        || real.trim_start().starts_with('{')
    {
        Content::Unknown
    } else if items.iter().all(|item| secrets::find(real, item).is_empty()) {
        Content::NoSecret
    } else {
        Content::Secrets
    }
}

/// `credential_keys` are secret whatever they hold.
pub fn hide(real: &str, credential_keys: &[String]) -> Vec<Hidden> {
    let mut hidden = Vec::new();
    let mut counts: HashMap<String, usize> = HashMap::new();
    for item in syntax::items(real) {
        let mut ranges = secrets::find(real, &item);
        if credential_keys.iter().any(|key| key == item.key) && !item.range.is_empty() {
            ranges = vec![item.range.clone()];
        }
        for range in ranges {
            let name = if item.role == Role::Value {
                item.key.to_owned()
            } else {
                format!("#{}", item.key)
            };
            let count = counts.entry(name.clone()).or_default();
            *count += 1;
            let placeholder = placeholder::make(&format!("{name} {count}"), &real[range.clone()]);
            hidden.push(Hidden { range, placeholder });
        }
    }
    hidden
}

pub fn twin(real: &str, hidden: &[Hidden]) -> String {
    replace(real, hidden.iter().map(|secret| (secret.range.clone(), secret.placeholder.as_str()))).0
}

/// Puts each secret of `real` into `edited`, where its placeholder still stands under its own key.
pub fn restore(
    real: &str,
    hidden: &[Hidden],
    edited: &str,
    credential_keys: &[String],
) -> Result<Restored, Refusal> {
    let (old, places) = replace(
        real,
        hidden.iter().map(|secret| (secret.range.clone(), secret.placeholder.as_str())),
    );
    let old_items = syntax::items(&old);
    let new_items = syntax::items(edited);
    for key in credential_keys {
        if values_of(key, &old, &old_items) != values_of(key, edited, &new_items) {
            return Err(Refusal::TouchesCredential(key.clone()));
        }
    }
    let mut by_key: HashMap<&str, Vec<&Item>> = HashMap::new();
    for item in &new_items {
        by_key.entry(item.key).or_default().push(item);
    }

    let mut found = Vec::new();
    for (secret, place) in hidden.iter().zip(places) {
        let was = item_at(&old_items, &place).ok_or(Refusal::LosesSecret(String::new()))?;
        let mut refusal = Some(Refusal::LosesSecret(was.key.to_owned()));
        for now in by_key.get(was.key).into_iter().flatten() {
            let value = &edited[now.range.clone()];
            let Some(offset) = value.find(&secret.placeholder) else { continue };
            if is_same_place(&old[was.range.clone()], was, value, now) {
                let start = now.range.start + offset;
                found.push((start..start + secret.placeholder.len(), secret, was.key));
                refusal = None;
            } else if refusal.is_some() && Url::parse(value).is_some() {
                refusal = Some(Refusal::ChangesHost(was.key.to_owned()));
            }
        }
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
    }
    found.sort_by_key(|(range, ..)| range.start);
    found.dedup_by(|(later, ..), (earlier, ..)| later.start < earlier.end);

    let (new, ranges) = replace(
        edited,
        found.iter().map(|(range, secret, _)| (range.clone(), &real[secret.range.clone()])),
    );
    // The next twin is made from the file alone, and must hide each of them too.
    let next = hide(&new, credential_keys);
    let mut kept = Vec::new();
    for (range, (_, secret, key)) in ranges.into_iter().zip(&found) {
        let around = next.get(next.partition_point(|other| other.range.end < range.end));
        if around.is_none_or(|other| other.range.start > range.start) {
            return Err(Refusal::LosesSecret((*key).to_owned()));
        }
        kept.push(Hidden { range, placeholder: secret.placeholder.clone() });
    }
    let has_stray_placeholder = hidden.iter().any(|secret| new.contains(&secret.placeholder));
    Ok(Restored { real: new, hidden: kept, has_stray_placeholder })
}

/// Only a URL may change around its secret, and only after its host.
fn is_same_place(old: &str, was: &Item, new: &str, now: &Item) -> bool {
    if was.quote != now.quote {
        return false;
    }
    if old == new || was.role == Role::Comment && now.role == Role::Comment {
        return true;
    }
    let (Some(old), Some(new)) = (Url::parse(old), Url::parse(new)) else { return false };
    // PostgreSQL's clients, for one, also take the host from a parameter.
    let hosts = |url: &Url| -> Vec<String> {
        let parameters =
            url.parameters().map(|(name, value)| format!("{name}={value}").to_lowercase());
        parameters
            .filter(|pair| ["host", "server", "proxy", "%"].iter().any(|word| pair.contains(word)))
            .collect()
    };
    old.origin == new.origin && hosts(&old) == hosts(&new)
}

fn item_at<'a>(items: &'a [Item<'a>], place: &Range<usize>) -> Option<&'a Item<'a>> {
    let item = items.get(items.partition_point(|item| item.range.end < place.end))?;
    (item.range.start <= place.start).then_some(item)
}

fn values_of<'a>(key: &str, text: &'a str, items: &[Item]) -> Vec<&'a str> {
    let own = items.iter().filter(|item| item.role == Role::Value && item.key == key);
    own.map(|item| &text[item.range.clone()]).collect()
}

/// Also returns where each replacement now is. They are in order, and do not overlap.
fn replace<'a>(
    text: &str,
    replacements: impl Iterator<Item = (Range<usize>, &'a str)>,
) -> (String, Vec<Range<usize>>) {
    let mut new = String::new();
    let mut places = Vec::new();
    let mut done = 0;
    for (range, replacement) in replacements {
        new += text.get(done..range.start).unwrap_or_default();
        places.push(new.len()..new.len() + replacement.len());
        new += replacement;
        done = range.end;
    }
    new += text.get(done..).unwrap_or_default();
    (new, places)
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
            Self::TouchesCredential(key) => write!(f, "{key} is a credential of the registry"),
        }
    }
}

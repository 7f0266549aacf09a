//! Makes a file's twin.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use aho_corasick::AhoCorasick;
use serde::{Deserialize, Serialize};

use super::placeholder;
use super::secrets;
use super::syntax::{self, Role};
use crate::credential::password_in_url;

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
    pub(super) range: Range<usize>,
    pub(super) placeholder: String,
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

/// The keys whose values have a secret.
pub fn secret_keys(real: &str) -> BTreeSet<String> {
    let mut items = syntax::items(real);
    items.retain(|item| item.role == Role::Value && !secrets::find(real, item).is_empty());
    items.iter().map(|item| item.key.to_owned()).collect()
}

/// `credential_keys` are secret whatever they hold.
pub fn hide(real: &str, credential_keys: &[String]) -> Vec<Hidden> {
    let mut hidden = Vec::new();
    let mut counts: HashMap<String, usize> = HashMap::new();
    for item in syntax::items(real) {
        let mut ranges = secrets::find(real, &item);
        if credential_keys.iter().any(|key| key == item.key) && !item.range.is_empty() {
            // A program needs the rest of a URL in order to reach its service.
            let Range { start, end } = item.range;
            let password = password_in_url(&real.as_bytes()[start..end]);
            let secret = password.map_or(start..end, |at| start + at.start..start + at.end);
            ranges = vec![secret];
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

/// Whether another line has a say in the value of one of `keys`.
pub fn has_reference(real: &str, keys: &[String]) -> bool {
    let mut own =
        syntax::items(real).into_iter().filter(|item| keys.iter().any(|key| key == item.key));
    own.any(|item| real[item.range].contains("${"))
}

/// Where `text` has the placeholder of one of `hidden`, with that one's index. They are in order.
pub fn placeholders(hidden: &[Hidden], text: &str) -> Vec<(usize, Range<usize>)> {
    let Ok(searcher) = AhoCorasick::new(hidden.iter().map(|secret| &secret.placeholder)) else {
        return Vec::new();
    };
    searcher.find_iter(text).map(|found| (found.pattern().as_usize(), found.range())).collect()
}

/// Also returns where each replacement now is. They are in order, and do not overlap.
pub(super) fn replace<'a>(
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

//! Keeps output within the supervisor's bound, which would otherwise cut the JSON in two.

use serde_json::{Value, json};

use super::{Failure, Result};

/// How many entries a list shows without `--all`.
pub const GLANCE: usize = 10;

/// Enough for the longest `truncated` text.
const NOTICE: usize = 60;

/// The characters that may be printed. A tenth is kept back, since redaction can lengthen text.
pub fn room() -> usize {
    let bound = std::env::var("WARDSH_MAX_OUTPUT").ok().and_then(|text| text.parse().ok());
    bound.unwrap_or(4000_usize) / 10 * 9
}

/// At most `length` characters, the last of which marks a cut.
pub fn cut(text: &str, length: usize) -> String {
    if text.chars().nth(length).is_none() {
        return text.to_owned();
    }
    text.chars().take(length.saturating_sub(1)).chain(['…']).collect()
}

fn size(value: &Value) -> usize {
    value.to_string().chars().count()
}

/// Cuts the longest texts in `value` until it prints within `room`.
pub fn fit(mut value: Value, room: usize) -> Value {
    while let excess @ 1.. = size(&value).saturating_sub(room) {
        let Some(text) = longest_text(&mut value).filter(|text| text.chars().count() > 8) else {
            return json!({});
        };
        // By half at most: several texts then share the loss, and escapes cannot overstate it.
        let length = text.chars().count();
        *text = cut(text, length - excess.min(length / 2));
    }
    value
}

fn longest_text(value: &mut Value) -> Option<&mut String> {
    let children: Vec<_> = match value {
        Value::String(text) => return Some(text),
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => return None,
    };
    children.into_iter().filter_map(longest_text).max_by_key(|text| text.chars().count())
}

#[derive(clap::Args)]
pub struct Paging {
    /// Show every entry, a page at a time, and not just the first ten
    #[arg(long)]
    all: bool,
    /// Which page of --all to show
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    page: Option<u32>,
}

impl Paging {
    pub fn wants_all(&self) -> bool {
        self.all || self.page.is_some()
    }

    /// Adds to `output` the wanted part of a list under `name`, and `truncated`. Unless all are
    /// wanted, `entries` may be just the first of `total`.
    pub fn show(&self, mut output: Value, name: &str, entries: Vec<Value>, total: usize) -> Result {
        output[name] = json!([]);
        output["truncated"] = Value::Null;
        // The heading is on every page, and must leave room for the list.
        let mut output = fit(output, room().saturating_sub(NOTICE).min(room() * 3 / 5).max(160));
        let room = room().saturating_sub(size(&output) + NOTICE);
        let most = if self.wants_all() { usize::MAX } else { GLANCE };
        let pages = into_pages(entries.into_iter().take(most), room);

        let number = self.page.unwrap_or(1) as usize;
        let Some(page) = pages.get(number - 1) else {
            let last = pages.len();
            return Err(Failure::new(format!("there is no page {number}; the last is {last}")));
        };
        output[name] = json!(page);
        output["truncated"] = match total.saturating_sub(pages[..number].iter().flatten().count()) {
            0 => Value::Null,
            more if self.wants_all() => {
                format!("{more} more; --all --page {} shows the next", number + 1).into()
            }
            more => format!("{more} more; --all shows them").into(),
        };
        Ok(output)
    }
}

fn into_pages(entries: impl Iterator<Item = Value>, room: usize) -> Vec<Vec<Value>> {
    let (mut pages, mut page, mut used) = (Vec::new(), Vec::new(), 0);
    for entry in entries.map(|entry| fit(entry, room)) {
        let size = size(&entry);
        if used + size > room && !page.is_empty() {
            pages.push(std::mem::take(&mut page));
            used = 0;
        }
        used += size + ",".len();
        page.push(entry);
    }
    pages.push(page);
    pages
}

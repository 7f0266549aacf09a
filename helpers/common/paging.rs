//! Shows a long list a page at a time, each of which fits into the bound on output.

use serde_json::{Value, json};

use super::bound::{fit, room, size};
use super::failure::{Failure, Result};

/// How many entries a list shows without `--all`.
pub const DEFAULT_ENTRIES: usize = 10;
/// The characters that are set aside for the text of `truncated`.
const NOTICE_ROOM: usize = 60;
/// The fields around the list may take this many characters, however small the bound is.
const MIN_HEADING_ROOM: usize = 160;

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
        let heading_room = room().saturating_sub(NOTICE_ROOM).min(room() * 3 / 5);
        let mut output = fit(output, heading_room.max(MIN_HEADING_ROOM));
        let list_room = room().saturating_sub(size(&output) + NOTICE_ROOM);
        let max_entries = if self.wants_all() { usize::MAX } else { DEFAULT_ENTRIES };
        let pages = into_pages(entries.into_iter().take(max_entries), list_room);

        let number = self.page.unwrap_or(1) as usize;
        let Some(page) = pages.get(number - 1) else {
            let last = pages.len();
            return Err(Failure::new(format!("there is no page {number}; the last is {last}")));
        };
        output[name] = json!(page);
        let shown_so_far = pages[..number].iter().flatten().count();
        output["truncated"] = match total.saturating_sub(shown_so_far) {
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
    let mut pages = Vec::new();
    let mut page = Vec::new();
    let mut used = 0;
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

//! The settings of pip and uv.

use std::collections::BTreeMap;

use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, TableLike, value};

use super::reader::{Reader, is_word};
use crate::registry::Host;

const PIP_URLS: [&str; 3] = ["index-url", "extra-index-url", "find-links"];
const PIP_WORDS: [&str; 6] = [
    "timeout",
    "retries",
    "require-virtualenv",
    "break-system-packages",
    "only-binary",
    "no-index",
];
/// Those of one of uv's indexes, beside its URL.
const UV_INDEX_KEYS: [&str; 4] = ["name", "default", "explicit", "format"];

pub fn pip(reader: &mut Reader) {
    let user = reader.in_config("pip/pip.conf");
    let mut settings = BTreeMap::new();
    for file in
        ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf", &user, "$PIP_CONFIG_FILE"]
    {
        settings.extend(pip_settings(&reader.text(file)));
    }
    let get = |reader: &Reader, key: &str| {
        let variable = format!("PIP_{}", key.to_ascii_uppercase().replace('-', "_"));
        let in_file = |section: &str| settings.get(&format!("{section}.{key}")).map(String::as_str);
        let found = reader.variable(&variable).or(in_file("install")).or(in_file("global"));
        found.unwrap_or_default().to_owned()
    };
    reader.note_ca_file(&get(reader, "cert"));

    let mut text = String::new();
    for key in PIP_URLS.into_iter().chain(PIP_WORDS).chain(["trusted-host"]) {
        let mut kept = Vec::new();
        for word in get(reader, key).split_whitespace() {
            if PIP_URLS.contains(&key) {
                kept.extend(reader.url(word));
            } else if is_word(word) || word.parse::<Host>().is_ok() || word == ":all:" {
                kept.push(word.to_owned());
            }
        }
        if !kept.is_empty() {
            text += &format!("{key} = {}\n", kept.join(" "));
        }
    }
    // Beside downloading, pip would ask whether it is itself up to date.
    if !text.is_empty() {
        text = format!("[global]\n{text}disable-pip-version-check = true\n");
    }
    reader.give(".config/pip/pip.conf", text, "");
}

/// By `SECTION.KEY`. An indented line continues the value before it.
fn pip_settings(text: &str) -> Vec<(String, String)> {
    let mut settings: Vec<(String, String)> = Vec::new();
    let mut section = "";
    let mut key_indent = usize::MAX;
    for line in text.lines() {
        let indent = line.len() - line.trim_start().len();
        let line = line.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((_, value)) = settings.last_mut().filter(|_| indent > key_indent) {
            *value += &format!(" {line}");
        } else if let Some(name) = line.strip_prefix('[') {
            section = name.trim_end_matches(']');
            key_indent = usize::MAX;
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            let key = key.trim().to_ascii_lowercase().replace('_', "-");
            settings.push((format!("{section}.{key}"), value.trim().to_owned()));
            key_indent = indent;
        }
    }
    settings
}

pub fn uv(reader: &mut Reader) {
    let mut indexes = ArrayOfTables::new();
    // The first index wins, so variables come before the user's file, and that before the system's.
    for (name, is_default) in [
        ("UV_INDEX", false),
        ("UV_EXTRA_INDEX_URL", false),
        ("UV_DEFAULT_INDEX", true),
        ("UV_INDEX_URL", true),
    ] {
        for word in reader.variable(name).unwrap_or_default().split_whitespace() {
            let named = word.split_once('=').filter(|(name, _)| is_word(name));
            if let Some(mut index) = uv_index(reader, named.map_or(word, |it| it.1), is_default) {
                if let Some((name, _)) = named {
                    index["name"] = value(name);
                }
                add_index(&mut indexes, index);
            }
        }
    }
    let mut kept = DocumentMut::new();
    for file in ["$UV_CONFIG_FILE", &reader.in_config("uv/uv.toml"), "/etc/uv/uv.toml"] {
        let Ok(document) = reader.text(file).parse::<DocumentMut>() else { continue };
        for table in uv_index_tables(document.get("index")) {
            let url = table.get("url").and_then(Item::as_str).unwrap_or_default();
            let Some(mut index) = uv_index(reader, url, false) else { continue };
            for key in UV_INDEX_KEYS {
                copy_plain(table, &mut index, key);
            }
            add_index(&mut indexes, index);
        }
        let pip = document.get("pip").and_then(Item::as_table_like);
        for table in [document.as_table() as &dyn TableLike].into_iter().chain(pip) {
            let extra = table.get("extra-index-url").and_then(Item::as_array);
            let extra = extra.into_iter().flat_map(Array::iter).map(|url| (url.as_str(), false));
            for (url, is_default) in
                extra.chain([(table.get("index-url").and_then(Item::as_str), true)])
            {
                if let Some(index) = uv_index(reader, url.unwrap_or_default(), is_default) {
                    add_index(&mut indexes, index);
                }
            }
        }
        if !kept.contains_key("index-strategy") {
            copy_plain(document.as_table(), &mut kept, "index-strategy");
        }
    }
    kept["index"] = Item::ArrayOfTables(indexes);
    reader.give(".config/uv/uv.toml", kept.to_string(), "");
}

fn uv_index_tables(item: Option<&Item>) -> Vec<&dyn TableLike> {
    let mut tables: Vec<&dyn TableLike> = Vec::new();
    for table in item.and_then(Item::as_array_of_tables).into_iter().flatten() {
        tables.push(table);
    }
    for entry in item.and_then(Item::as_array).into_iter().flatten() {
        tables.extend(entry.as_inline_table().map(|table| table as &dyn TableLike));
    }
    tables
}

fn uv_index(reader: &mut Reader, url: &str, is_default: bool) -> Option<Table> {
    let mut index = Table::new();
    index["url"] = value(reader.url(url)?);
    index["default"] = value(is_default);
    Some(index)
}

/// uv refuses a file with two defaults, or with one name twice.
fn add_index(indexes: &mut ArrayOfTables, index: Table) {
    let is_default = |index: &Table| index.get("default").and_then(Item::as_bool) == Some(true);
    let name = |index: &Table| index.get("name").and_then(Item::as_str).map(str::to_owned);
    let clashes = |other: &Table| {
        is_default(other) && is_default(&index)
            || name(other).is_some_and(|it| Some(it) == name(&index))
    };
    if !indexes.iter().any(clashes) {
        indexes.push(index);
    }
}

/// Copies a word or a boolean, without the comment beside it.
fn copy_plain(from: &dyn TableLike, to: &mut Table, key: &str) {
    let Some(item) = from.get(key) else { return };
    if let Some(flag) = item.as_bool() {
        to[key] = value(flag);
    } else if let Some(word) = item.as_str().filter(|word| is_word(word)) {
        to[key] = value(word);
    }
}

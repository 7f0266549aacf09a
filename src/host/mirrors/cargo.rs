//! cargo's settings.

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::reader::Reader;

/// In the home folder.
pub const CONFIG: &str = ".cargo/config.toml";

/// `*` stands for any key.
const URLS: [&str; 3] = ["source.*.registry", "source.*.git", "registries.*.index"];
/// These are kept with all that is below them. `env` is not among them, since it may have tokens.
const KEPT: [&str; 21] = [
    "alias",
    "build.incremental",
    "build.jobs",
    "build.rustdocflags",
    "build.rustflags",
    "build.target",
    "cargo-new",
    "net.git-fetch-with-cli",
    "net.offline",
    "net.retry",
    "profile",
    "registries.*.protocol",
    "registry.default",
    "resolver",
    "source.*.branch",
    "source.*.directory",
    "source.*.local-registry",
    "source.*.replace-with",
    "target",
    "term",
    "unstable",
];

pub fn config(reader: &mut Reader) {
    let home = reader.variable("CARGO_HOME").unwrap_or("~/.cargo");
    let mut text = reader.text(&format!("{home}/config"));
    if text.is_empty() {
        text = reader.text(&format!("{home}/config.toml"));
    }
    reader.note_ca_file(reader.variable("CARGO_HTTP_CAINFO").unwrap_or_default());
    let Ok(document) = text.parse::<DocumentMut>() else { return };
    let kept = allowed(reader, document.as_table(), &[]);
    reader.give(CONFIG, DocumentMut::from(kept).to_string(), "");
}

/// What the allow-lists have of `table`, which lies at `path`.
fn allowed(reader: &mut Reader, table: &dyn TableLike, path: &[&str]) -> Table {
    let mut kept = Table::new();
    kept.set_implicit(true);
    for (key, item) in table.iter() {
        let path = [path, &[key]].concat();
        if let Some(inner) = item.as_table_like() {
            let inner = allowed(reader, inner, &path);
            if !inner.is_empty() {
                kept[key] = Item::Table(inner);
            }
        } else if path == ["http", "cainfo"] {
            reader.note_ca_file(item.as_str().unwrap_or_default());
        } else if is_below(&URLS, &path) {
            if let Some(url) = item.as_str().and_then(|url| reader.url(url)) {
                kept[key] = toml_edit::value(url);
            }
        } else if is_below(&KEPT, &path)
            && let Some(value) = item.as_value()
        {
            kept[key] = Item::Value(without_comments(value));
        }
    }
    kept
}

fn is_below(patterns: &[&str], path: &[&str]) -> bool {
    patterns.iter().any(|pattern| {
        let mut keys = path.iter();
        pattern
            .split('.')
            .all(|wanted| keys.next().is_some_and(|key| wanted == "*" || wanted == *key))
    })
}

fn without_comments(value: &Value) -> Value {
    if let Some(array) = value.as_array() {
        return array.iter().map(without_comments).collect();
    }
    let mut value = value.clone();
    value.decor_mut().clear();
    value
}

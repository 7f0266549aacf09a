//! Merges settings into a harness's file, and keeps its other keys, its comments and its layout.

use std::io::{self, Write};
use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, TableLike};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// These lists are sets, and are added to. Any other value is replaced.
const SETS: [&str; 2] = ["deny", "env_vars"];
const BOM: char = '\u{feff}';

fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "toml")
}

/// A missing file is an empty one.
pub fn read(file: &Path) -> io::Result<String> {
    match std::fs::read_to_string(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        text => text,
    }
}

/// No error quotes the text, which may hold keys.
pub fn parse(file: &Path, text: &str) -> Result<Value> {
    let text = text.trim_start_matches(BOM);
    if !is_toml(file) {
        return Ok(CstRootNode::parse(text, &Default::default())?
            .to_serde_value()
            .unwrap_or_default());
    }
    toml::from_str(text).map_err(|error| {
        let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
        format!("{} on line {line}", error.message()).into()
    })
}

pub fn merged(file: &Path, text: &str, settings: &Value) -> Result<String> {
    if let Some(text) = text.strip_prefix(BOM) {
        return Ok(format!("{BOM}{}", merged(file, text.trim_start_matches(BOM), settings)?));
    }
    let old = parse(file, text)?;
    let settings = settings.as_object().ok_or("there is nothing to set")?;
    if is_toml(file) {
        let mut document: DocumentMut = text.parse()?;
        merge_toml(document.as_table_mut(), &old, settings)?;
        let merged = document.to_string();
        if text.contains("\r\n") {
            return Ok(merged.replace("\r\n", "\n").replace('\n', "\r\n"));
        }
        return Ok(merged);
    }
    let root = CstRootNode::parse(text, &Default::default())?;
    merge_json(&root.object_value_or_create().ok_or("it is not a JSON object")?, &old, settings)?;
    Ok(root.to_string())
}

/// What is to stand where `old` does; `None` if that will do.
fn changed(key: &str, old: &Value, new: &Value) -> Option<Value> {
    let mut value = new.clone();
    if let Some((old, new)) = old.as_array().zip(new.as_array()).filter(|_| SETS.contains(&key)) {
        value = old.iter().chain(new.iter().filter(|item| !old.contains(item))).cloned().collect();
    }
    (value != *old).then_some(value)
}

fn merge_json(object: &CstObject, old: &Value, settings: &Map<String, Value>) -> Result<()> {
    let names =
        object.properties().into_iter().filter_map(|entry| entry.name()?.decoded_value().ok());
    let names: Vec<_> = names.collect();
    for (key, new) in settings {
        if names.iter().filter(|name| *name == key).count() > 1 {
            return Err(format!("it has `{key}` twice. Remove one").into());
        }
        // Among opencode's permissions, the last that fits holds.
        if let Some(entry) = object.get(key).filter(|_| key == "bash")
            && last_rule(old, key).is_some_and(|(name, _)| name != key)
        {
            entry.remove();
            object.append(key, json_input(new));
            continue;
        }
        if let Value::Object(inner) = new {
            // opencode's short form of one answer for everything.
            if let Some((answer, entry)) = old[key]
                .as_str()
                .zip(object.get(key))
                .filter(|_| key == "permission" || key == "read")
            {
                entry.set_value(CstInputValue::Object(vec![("*".into(), answer.into())]));
            }
            let entry = object
                .object_value_or_create(key)
                .ok_or_else(|| format!("its `{key}` is not an object"))?;
            merge_json(&entry, &old[key], inner)?;
            continue;
        }
        match (changed(key, &old[key], new), object.get(key)) {
            (None, _) => {}
            (Some(value), None) => drop(object.append(key, json_input(&value))),
            (Some(Value::Array(items)), Some(_)) if SETS.contains(&&**key) => {
                let list =
                    object.array_value(key).ok_or_else(|| format!("its `{key}` is not a list"))?;
                items
                    .iter()
                    .skip(list.elements().len())
                    .for_each(|item| drop(list.append(json_input(item))));
            }
            (Some(value), Some(entry)) => entry.set_value(json_input(&value)),
        }
    }
    Ok(())
}

/// The last entry of `rules` whose name, as a pattern, fits `tool`.
pub fn last_rule<'a>(rules: &'a Value, tool: &str) -> Option<(&'a String, &'a Value)> {
    let fits = |name: &str| glob::Pattern::new(name).is_ok_and(|pattern| pattern.matches(tool));
    rules.as_object()?.iter().rfind(|(name, _)| fits(name))
}

fn json_input(value: &Value) -> CstInputValue {
    match value {
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.clone().into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_input).collect()),
        Value::Null | Value::Object(_) => CstInputValue::Null,
    }
}

fn merge_toml(table: &mut dyn TableLike, old: &Value, settings: &Map<String, Value>) -> Result<()> {
    for (key, new) in settings {
        match new {
            Value::Object(inner) => {
                let mut empty = toml_edit::Table::new();
                empty.set_implicit(true);
                if !table.contains_key(key) {
                    table.insert(key, empty.into());
                }
                let entry = table.get_mut(key).and_then(Item::as_table_like_mut);
                merge_toml(
                    entry.ok_or_else(|| format!("its `{key}` is not a table"))?,
                    &old[key],
                    inner,
                )?;
            }
            Value::Array(rules) if rules.iter().any(Value::is_object) => {
                let list = table.entry(key).or_insert(toml_edit::array()).as_array_of_tables_mut();
                let list = list.ok_or_else(|| format!("its `{key}` is not a list of tables"))?;
                for rule in rules
                    .iter()
                    .filter(|rule| !old[key].as_array().is_some_and(|old| old.contains(rule)))
                {
                    let mut entry = toml_edit::Table::new();
                    merge_toml(&mut entry, &Value::Null, rule.as_object().unwrap_or(&Map::new()))?;
                    list.push(entry);
                }
            }
            _ => {
                // These values read the same in JSON and in TOML.
                let Some(value) = changed(key, &old[key], new) else { continue };
                let mut value: toml_edit::Value = value.to_string().parse()?;
                match table.get_mut(key).and_then(Item::as_value_mut) {
                    Some(entry) => {
                        *value.decor_mut() = entry.decor().clone();
                        *entry = value;
                    }
                    None => drop(table.insert(key, value.into())),
                }
            }
        }
    }
    Ok(())
}

/// Replaces the file in one step, with its mode and behind any link. The first version that
/// wardsh replaces is kept beside it.
pub fn replace(file: &Path, text: &str) -> io::Result<()> {
    // A link is written through, and never replaced, even if its target is missing.
    let file = if file.is_symlink() { file.canonicalize()? } else { file.to_owned() };
    let folder = file.parent().unwrap_or(&file);
    std::fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(text.as_bytes())?;
    if let Ok(old) = file.metadata() {
        new.as_file().set_permissions(old.permissions())?;
        let backup = file.with_added_extension("before-wardsh");
        if !backup.exists() {
            std::fs::copy(&file, backup)?;
        }
    }
    new.as_file().sync_all()?;
    new.persist(file).map(drop).map_err(Into::into)
}

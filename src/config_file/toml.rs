//! Changes a document of TOML.

use std::error::Error;

use serde_json::{Map, Value};
use toml_edit::{Array, Item, Table, TableLike};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// `table` has the keys `old`, and gets those of `target`.
pub fn rewrite(
    table: &mut dyn TableLike,
    old: &Map<String, Value>,
    target: &Map<String, Value>,
) -> Result<()> {
    for key in old.keys().filter(|key| !target.contains_key(*key)) {
        table.remove(key);
    }
    for (key, new) in target.iter().filter(|(key, new)| old.get(*key) != Some(new)) {
        match (table.get_mut(key), old.get(key), new) {
            (Some(item), Some(Value::Object(old)), Value::Object(new)) => {
                rewrite(
                    item.as_table_like_mut().ok_or(format!("its `{key}` is not a table"))?,
                    old,
                    new,
                )?;
            }
            (Some(Item::ArrayOfTables(tables)), Some(Value::Array(old)), Value::Array(new)) => {
                let mut wanted = new.iter().peekable();
                let mut old = old.iter();
                tables.retain(|_| wanted.next_if_eq(&old.next().unwrap_or(&Value::Null)).is_some());
                for keys in wanted {
                    tables.push(new_table(keys)?);
                }
            }
            (
                Some(Item::Value(toml_edit::Value::Array(list))),
                Some(Value::Array(old)),
                Value::Array(new),
            ) => {
                rewrite_list(list, old, new)?;
            }
            (Some(Item::Value(entry)), ..) if !new.is_object() => {
                let decor = entry.decor().clone();
                *entry = new_value(new)?;
                *entry.decor_mut() = decor;
            }
            _ => drop(table.insert(key, new_item(new)?)),
        }
    }
    Ok(())
}

fn rewrite_list(list: &mut Array, old: &[Value], new: &[Value]) -> Result<()> {
    let mut wanted = new.iter().peekable();
    let mut old = old.iter();
    list.retain(|_| wanted.next_if_eq(&old.next().unwrap_or(&Value::Null)).is_some());
    for item in wanted {
        // In a list of many lines, the new entry goes below the last one and its comment.
        let trailing = list.trailing().as_str().unwrap_or_default().to_owned();
        match trailing.strip_suffix('\n') {
            Some(comments) => {
                list.push_formatted(new_value(item)?.decorated(format!("{comments}\n  "), ""));
                list.set_trailing("\n");
            }
            None => list.push(new_value(item)?),
        }
    }
    Ok(())
}

fn new_item(value: &Value) -> Result<Item> {
    Ok(match value {
        Value::Object(_) => new_table(value)?.into(),
        Value::Array(items) if items.iter().any(Value::is_object) => {
            Item::ArrayOfTables(items.iter().map(new_table).collect::<Result<_>>()?)
        }
        _ => new_value(value)?.into(),
    })
}

fn new_table(keys: &Value) -> Result<Table> {
    let mut table = Table::new();
    let keys = keys.as_object().ok_or("a list of tables has another value in it")?;
    table.set_implicit(!keys.is_empty());
    rewrite(&mut table, &Map::new(), keys)?;
    Ok(table)
}

fn new_value(value: &Value) -> Result<toml_edit::Value> {
    Ok(match value {
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(new_value).collect::<Result<Array>>()?.into(),
        Value::Object(_) => new_table(value)?.into_inline_table().into(),
        // These read the same in JSON and in TOML.
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string().parse()?,
    })
}

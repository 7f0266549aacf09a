//! Changes a document of JSON, which may have comments.

use jsonc_parser::cst::{CstInputValue, CstObject};
use serde_json::{Map, Value};

/// `object` has the members `old`, and gets those of `target`, in their order.
pub fn rewrite(
    object: &CstObject,
    old: &Map<String, Value>,
    target: &Map<String, Value>,
) -> Result<(), String> {
    let names =
        object.properties().into_iter().filter_map(|entry| entry.name()?.decoded_value().ok());
    let names: Vec<_> = names.collect();
    let is_changed = |key: &&String| old.get(*key) != target.get(*key);
    for key in old.keys().filter(is_changed) {
        if names.iter().filter(|name| *name == key).count() > 1 {
            return Err(format!("it has `{key}` twice. Remove one"));
        }
        if let Some(entry) = object.get(key).filter(|_| !target.contains_key(key)) {
            entry.remove();
        }
    }
    // Once a member has to go to the end, so do all that follow it.
    let mut later_keys = old.keys();
    for (key, new) in target {
        let is_in_place = later_keys.any(|later| later == key);
        match (object.get(key), old.get(key), new) {
            (Some(entry), ..) if !is_in_place => {
                entry.remove();
                object.append(key, input(new));
            }
            (None, ..) => drop(object.append(key, input(new))),
            (Some(entry), Some(Value::Object(old)), Value::Object(new)) => {
                rewrite(&entry.object_value_or_set(), old, new)?;
            }
            (Some(_), Some(old), new) if old == new => {}
            (Some(entry), Some(Value::Array(old)), Value::Array(new)) => {
                let list = entry.array_value_or_set();
                let mut wanted = new.iter().peekable();
                for (element, item) in list.elements().into_iter().zip(old) {
                    if wanted.next_if_eq(&item).is_none() {
                        element.remove();
                    }
                }
                wanted.for_each(|item| drop(list.append(input(item))));
            }
            (Some(entry), ..) => entry.set_value(input(new)),
        }
    }
    Ok(())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.clone().into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}

//! Adds wardsh's settings to the user's, and takes them out again.

use serde_json::{Map, Value, json};

/// These lists are sets, and are added to. Any other value is replaced.
const SETS: [&str; 4] = ["allow", "deny", "env_vars", "rule"];
/// In opencode, each of these may be one answer for everything.
const SHORT_FORMS: [&str; 2] = ["permission", "read"];

pub fn merged(old: &Value, settings: &Value) -> Result<Value, String> {
    let mut result = old.as_object().cloned().unwrap_or_default();
    for (key, new) in settings.as_object().into_iter().flatten() {
        // Among opencode's permissions, the last that fits holds.
        let overriding = last_rule(old, key).filter(|(name, _)| *name != key);
        if let Some((_, answer)) = overriding.filter(|_| key == "bash" || key == "read")
            && let Some(own) = result.shift_remove(key)
        {
            result.insert(key.clone(), if answer.is_string() { answer.clone() } else { own });
        }
        let value = match (long_form(key, result.get(key)), new) {
            (None, _) => new.clone(),
            (Some(old @ Value::Object(_)), Value::Object(_)) => merged(&old, new)?,
            (Some(_), Value::Object(_)) => return Err(format!("its `{key}` is not an object")),
            (Some(Value::Array(old)), Value::Array(new)) if SETS.contains(&&**key) => {
                old.iter().chain(new.iter().filter(|item| !old.contains(item))).cloned().collect()
            }
            (Some(_), _) if SETS.contains(&&**key) => {
                return Err(format!("its `{key}` is not a list"));
            }
            (Some(_), _) => new.clone(),
        };
        result.insert(key.clone(), value);
    }
    Ok(result.into())
}

fn long_form(key: &str, value: Option<&Value>) -> Option<Value> {
    match value? {
        Value::String(answer) if SHORT_FORMS.contains(&key) => Some(json!({ "*": answer })),
        value => Some(value.clone()),
    }
}

/// The last entry of `rules` whose name, as a pattern, fits `tool`.
pub fn last_rule<'a>(rules: &'a Value, tool: &str) -> Option<(&'a String, &'a Value)> {
    let fits = |name: &str| glob::Pattern::new(name).is_ok_and(|pattern| pattern.matches(tool));
    rules.as_object()?.iter().rfind(|(name, _)| fits(name))
}

/// `current` without the change that led from `before` to `after`. What the user has changed since
/// stays. `None` stands for a key that is absent.
pub fn undone(
    current: Option<&Value>,
    before: Option<&Value>,
    after: Option<&Value>,
) -> Option<Value> {
    if current == after {
        return before.cloned();
    }
    let result = match (current?, after) {
        (Value::Object(members), Some(Value::Object(after))) => {
            let mut result = Map::new();
            let removed = before.and_then(Value::as_object).into_iter().flat_map(Map::keys);
            for key in members.keys().chain(removed) {
                let earlier = match before {
                    Some(answer @ Value::String(_)) => Some(answer).filter(|_| key == "*"),
                    _ => before.and_then(|before| before.get(key)),
                };
                // Half an entry for wardsh, or for a server that it has moved, would be of no use.
                let is_server =
                    key == "wardsh" || after.get(key).is_some_and(|it| it["mcp"] == true);
                let is_own_server = is_server && earlier.is_none();
                let value =
                    undone(members.get(key), earlier, after.get(key)).filter(|_| !is_own_server);
                result.extend(value.map(|value| (key.clone(), value)));
            }
            Value::from(result)
        }
        (Value::Array(items), Some(Value::Array(after))) => {
            let before = before.and_then(Value::as_array);
            let is_added = |item: &&Value| {
                after.contains(item) && before.is_none_or(|list| !list.contains(item))
            };
            items.iter().filter(|item| !is_added(item)).cloned().collect()
        }
        (current, _) => return Some(current.clone()),
    };
    let is_left_empty = before.is_none() && (result == json!({}) || result == json!([]));
    (!is_left_empty).then_some(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn undoing_takes_out_what_was_added_and_keeps_what_the_user_has_changed() {
        let before =
            json!({ "deny": ["a"], "permission": "ask", "on": true, "other": 1, "moved": {} });
        let settings = json!({ "deny": ["a", "b"], "permission": { "bash": "deny" }, "on": false, "other": 2, "mcp": { "wardsh": { "a": 1 } } });
        let mut after = merged(&before, &settings).unwrap();
        after.as_object_mut().unwrap().remove("moved");
        assert_eq!(undone(Some(&after), Some(&before), Some(&after)), Some(before.clone()));

        let changes = json!({ "deny": ["c"], "permission": { "edit": "allow" }, "other": 3, "mcp": { "wardsh": { "b": 1 } } });
        let current = merged(&after, &changes).unwrap();
        assert_eq!(
            undone(Some(&current), Some(&before), Some(&after)).unwrap(),
            json!({ "deny": ["a", "c"], "permission": { "*": "ask", "edit": "allow" }, "on": true, "other": 3, "moved": {} })
        );
    }
}

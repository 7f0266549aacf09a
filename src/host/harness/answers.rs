//! The answers that a harness may save under `wardsh launch`, such as that a folder is trusted.
//!
//! They lie in files that also name programs to start, so only the listed keys reach those files.

use std::path::Path;

use serde_json::{Map, Value};

use super::table;
use crate::policy::{AnswerFile, Machine};

pub fn files(machine: &Machine, harness: &str, cwd: &Path) -> Vec<AnswerFile> {
    let root = &machine.workspace.root;
    let copied = table::files(machine, harness, &["copy"]);
    let mut files = Vec::new();
    for line in table::lines(harness, "answers") {
        let mut paths = match table::moved(machine, harness, line[0]) {
            name if name.starts_with(['~', '/']) => vec![table::in_home(&machine.home, &name)],
            name => vec![root.join(&name), cwd.join(&name)],
        };
        paths.dedup();
        let mut keys = Vec::new();
        for (key, folder) in line[1..].iter().flat_map(|key| [(key, &**root), (key, cwd)]) {
            let part = |part: &str| part.replace("PROJECT", &folder.to_string_lossy());
            keys.push(key.split('.').map(part).collect());
        }
        for path in paths {
            let is_copied = copied.contains(&path) && path.parent() == Some(&machine.home);
            files.push(AnswerFile { is_copied, path, keys: keys.clone() });
        }
    }
    files
}

/// `real`, with the answers that `written` has. A list only grows, so no rule of the user's is lost.
pub fn taken(real: &Value, written: &Value, keys: &[Vec<String>]) -> Value {
    let mut result = real.clone();
    for key in keys {
        let Some(answer) = key.iter().try_fold(written, |value, part| value.get(part)) else {
            continue;
        };
        let place = key.iter().try_fold(&mut result, |value, part| {
            if value.is_null() {
                *value = Map::new().into();
            }
            Some(value.as_object_mut()?.entry(part).or_insert(Value::Null))
        });
        match (place, answer) {
            (Some(Value::Array(old)), Value::Array(new)) => {
                let added = Vec::from_iter(new.iter().filter(|item| !old.contains(item)).cloned());
                old.extend(added);
            }
            (Some(Value::Array(_)) | None, _) => {}
            (Some(old), new) => *old = new.clone(),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_listed_key_is_taken_and_a_list_loses_nothing() {
        let keys = [["permissions", "allow"], ["permissions", "deny"], ["ui", "theme"]];
        let keys = keys.map(|key| Vec::from(key.map(String::from)));
        let real = json!({ "permissions": { "deny": ["a"] }, "hooks": 1 });
        let written = json!({ "permissions": { "deny": ["b"], "allow": ["c"] }, "hooks": 2, "ui": { "theme": "d", "x": 3 } });
        let expected = json!({ "permissions": { "deny": ["a", "b"], "allow": ["c"] }, "hooks": 1, "ui": { "theme": "d" } });
        assert_eq!(taken(&real, &written, &keys), expected);
        assert_eq!(taken(&real, &json!({ "permissions": { "deny": null } }), &keys), real);
    }
}

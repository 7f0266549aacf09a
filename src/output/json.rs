//! Bounds one of wardsh's own answers in JSON. Cutting its text would leave it invalid, so its
//! strings and lists are shortened instead.

use std::path::Path;

use super::saved::Saved;
use crate::redact::{Redacted, RedactedJson, Redactor};

/// wardsh's own sentences are no longer than this, and so stay whole.
const MIN_STRING: usize = 100;

/// `answer` as one line of at most `limit` characters, or as near to that as it can get. If it has
/// to be shortened, the whole is saved in `folder`, and the field `truncated` says how to read it.
pub fn bound_json(mut answer: RedactedJson, limit: usize, folder: &Path) -> Redacted {
    let fits = |answer: &RedactedJson| {
        String::from_utf8_lossy(answer.to_line().bytes()).chars().count() <= limit
    };
    if fits(&answer) {
        return answer.to_line();
    }
    let advice = match Saved::create(folder, answer.to_pretty().bytes()) {
        Ok(saved) => format!("to read all of it: wardsh output {}", saved.id),
        Err(_) => "some of this is left out".to_owned(),
    };
    answer.set_field("truncated", Redactor::default().finish(advice.as_bytes()));
    let mut max_string = limit;
    while !fits(&answer) && max_string > MIN_STRING {
        max_string = MIN_STRING.max(max_string * 3 / 4);
        answer.shorten(max_string);
    }
    answer.to_line()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::output::saved;

    #[test]
    fn a_long_answer_is_shortened_to_valid_json_and_saved_whole() {
        let folder = tempfile::tempdir().unwrap();
        let whole = json!({ "status": "dry-run", "body": "é ".repeat(2000), "ids": vec![7; 500] });
        let answer = Redactor::default().redact_json(whole.clone());
        assert_eq!(
            bound_json(answer.clone(), 9000, folder.path()).bytes(),
            answer.to_line().bytes()
        );

        let line = String::from_utf8(bound_json(answer, 500, folder.path()).into_bytes()).unwrap();
        assert!(line.chars().count() <= 500, "{line}");
        let shown: Value = serde_json::from_str(&line).unwrap();
        assert_eq!(shown["status"], "dry-run");
        let id = shown["truncated"].as_str().unwrap().rsplit(' ').next().unwrap();
        let file = std::fs::read(saved::find(id, [folder.path().into()]).unwrap()).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&file).unwrap(), whole);
    }
}

//! Posts a comment. It carries the write's key in a marker, so that it can be found again.

use serde_json::{Value, json};

use crate::api::{self, Api};
use crate::common::write::{self, Stage};
use crate::common::{Failure, Result};
use crate::pull::Pull;

/// GitHub takes 65,536 characters, and the marker needs some of them.
const MAX_BODY: usize = 65_400;
const MARKER_PREFIX: &str = "<!-- wardsh:";

pub fn run(pull: &Pull, body: &str, stage: &Stage) -> Result {
    if body.trim().is_empty() || body.chars().count() > MAX_BODY {
        return Err(Failure::new(format!("--body must have 1 to {MAX_BODY} characters")));
    }
    let path = pull.comments_path();
    if stage.preview {
        return Ok(json!({
            "wouldCall": format!("POST {}", api::server()?.join(&path)?),
            "wouldSend": { "body": body },
            "note": "Nothing was posted. The comment gets an invisible marker, so that a retry never posts it twice.",
        }));
    }

    let api = Api::new()?;
    let marker = format!("{MARKER_PREFIX}{} -->", write::key()?);
    if stage.check {
        let ours = |comment: &Value| match comment["body"].as_str() {
            Some(body) if body.contains(&marker) => Some(posted(comment)),
            _ => None,
        };
        return write::check(&api.server, || Ok(api.list(&path, "", ours)?.pop()));
    }
    let reply = api.send("POST", &path, &json!({ "body": marked(body, &marker) }).to_string())?;
    Ok(posted(&api.read(&reply, |comment| comment["html_url"].is_string())?))
}

fn posted(comment: &Value) -> Value {
    json!({ "status": "posted", "commentUrl": comment["html_url"] })
}

/// The marker goes last, so that it does not disturb a bot that reads commands from the first line.
/// But a code block that was left open would display it there, and then it goes first.
fn marked(body: &str, marker: &str) -> String {
    let is_open =
        |fence| body.lines().filter(|line| line.trim().starts_with(fence)).count() % 2 == 1;
    if is_open("```") || is_open("~~~") {
        return format!("{marker}\n\n{body}");
    }
    format!("{body}\n\n{marker}")
}

/// A comment as people see it.
pub fn unmarked(body: &str) -> String {
    let is_marker = |line: &&str| {
        let key = line.strip_prefix(MARKER_PREFIX).and_then(|rest| rest.strip_suffix(" -->"));
        key.is_some_and(|key| key.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    let lines: Vec<_> = body.lines().filter(|line| !is_marker(line)).collect();
    lines.join("\n").trim_matches('\n').to_owned()
}

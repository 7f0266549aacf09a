//! Shows a request for approval to a person.

use serde_json::{Value, json};

use super::show;
use crate::failure::{Cannot, Result};
use crate::ledger::Approval;
use crate::redact::MASK_PREFIX;

const MASKED: &str =
    "Part of this write looks like a secret, and is masked. The program would get it unmasked.\n";

pub fn parse(preview: &str) -> Result<Value> {
    serde_json::from_str(preview).cannot("read the request's preview")
}

pub fn readable(approval: &Approval, preview: &str) -> Result<String> {
    let mut preview = parse(preview)?;
    let request = preview.get_mut("request").filter(|it| it["method"].is_string()).map(Value::take);
    let mut sections = vec![show::fields("", &preview)];
    sections.extend(request.as_ref().map(http_request));
    // The command comes last, where no preview is long enough to push it off the screen.
    sections.push(show::fields("", &describe(approval)));
    let text = sections.join("\n");
    // The agent can dress any text up as a secret.
    Ok(if text.contains(MASK_PREFIX) { text + MASKED } else { text })
}

pub fn describe(approval: &Approval) -> Value {
    json!({
        "id": approval.id,
        "state": approval.state.name(),
        "requested": show::time(approval.requested),
        "expires": show::time(approval.expires),
        "command": approval.command,
    })
}

/// A body's nulls and empty lists mean something, so it is shown as JSON. Its texts of several lines
/// follow once more, as they will read.
fn http_request(request: &Value) -> String {
    let [method, url] = ["method", "url"].map(|name| request[name].as_str().unwrap_or_default());
    let mut text = format!("{}\n", show::line(&format!("{method} {url}")));
    text += &show::fields("header", &request["headers"]);
    match &request["body"] {
        body @ (Value::Object(_) | Value::Array(_)) => {
            text += &show::fields("body", &format!("{body:#}\n").into());
            text += &long_texts("body", body);
        }
        body => text += &show::fields("body", body),
    }
    text
}

fn long_texts(path: &str, value: &Value) -> String {
    let inner = |name: &dyn std::fmt::Display, value| long_texts(&format!("{path}.{name}"), value);
    match value {
        Value::String(text) if text.trim_end().contains('\n') => show::fields(path, value),
        Value::Object(all) => all.iter().map(|(name, value)| inner(name, value)).collect(),
        Value::Array(all) => (1..).zip(all).map(|(number, value)| inner(&number, value)).collect(),
        _ => String::new(),
    }
}

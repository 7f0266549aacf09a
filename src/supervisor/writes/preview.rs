//! Says what a write would do, for a dry run and for a person who is asked to approve it.

use serde_json::{Map, Value, json};

use super::locked::{Intent, LockedWrite};
use crate::failure::{Failure, Result};
use crate::policy::{Decided, Launch, McpCall};
use crate::supervisor::call::ActiveCall;
use crate::supervisor::outcome::End;
use crate::supervisor::running::output::MAX_KEPT;
use crate::supervisor::running::runner::{Given, Runner};

/// An action's preview cannot set these fields of the gate's answer.
const RESERVED: [&str; 2] = ["status", "confirm"];
/// The request shows what becomes of a longer input.
const MAX_STDIN_BESIDE_REQUEST: usize = 1000;

/// `from_wire` is what a run of the program has shown. The result has not been redacted yet.
pub async fn make(
    locked: &LockedWrite<'_>,
    intent: &Intent,
    from_wire: Map<String, Value>,
    runner: &Runner,
    call: &mut ActiveCall,
) -> Result<Map<String, Value>> {
    let write = locked.write;
    let spec = &write.launch.spec;
    let stdin = Some(&intent.stdin.bytes).filter(|bytes| !bytes.is_empty());
    let mut fields = Map::new();
    fields.insert("tool".into(), json!(write.tool));
    fields.insert("action".into(), json!(write.action));
    fields.insert("argv".into(), spec.argv().iter().map(|arg| arg.to_string_lossy()).collect());
    if let Some(McpCall::Tool { params, .. }) = &write.launch.mcp {
        let shown = |texts: &[Option<String>]| match texts {
            [None] => json!(true),
            [only] => json!(only),
            _ => json!(texts),
        };
        let shown = params.iter().map(|(name, texts)| (name.clone(), shown(texts)));
        fields.insert("arguments".into(), Value::Object(shown.collect()));
    }
    fields.insert("directory".into(), json!(spec.cwd().to_string_lossy()));
    let has_request = from_wire.get("request").is_some_and(Value::is_object);
    let shown = |bytes: &Vec<u8>| match bytes.len() {
        length @ MAX_STDIN_BESIDE_REQUEST.. if has_request => json!({ "bytes": length }),
        _ => json!(String::from_utf8_lossy(bytes)),
    };
    fields.insert("stdin".into(), stdin.map_or(Value::Null, shown));
    if stdin.is_some() && !intent.stdin.is_last {
        fields.insert("stdinGoesOn".into(), true.into());
    }
    fields.insert("key".into(), json!(intent.key.whole));
    if let Some(again) = write.again.argument() {
        fields.insert("repeats".into(), format!("an earlier write, on purpose, by {again}").into());
    }
    fields.extend(from_wire);

    let Some(launch) = &write.preview else { return Ok(fields) };
    match run_actions_own(launch, locked, intent, runner, call).await? {
        Value::Object(own) => {
            for (name, value) in own.into_iter().filter(|(name, _)| !RESERVED.contains(&&**name)) {
                fields.entry(name).or_insert(value);
            }
        }
        text => _ = fields.insert("preview".into(), text),
    }
    Ok(fields)
}

async fn run_actions_own(
    launch: &Decided<Launch>,
    locked: &LockedWrite<'_>,
    intent: &Intent,
    runner: &Runner,
    call: &mut ActiveCall,
) -> Result<Value> {
    let given = Given { variables: locked.variables(intent), ..Given::default() };
    let mut inputs = locked.input.copy(&intent.stdin.bytes)?;
    let ran = runner.run_quietly(launch, given, &mut inputs, locked.snapshot, call).await?;
    if ran.end? != End::Exited(0) {
        let output = [ran.kept.stdout, ran.kept.stderr].concat();
        return Err(Failure::refused(format_args!(
            "the preview failed: {}",
            String::from_utf8_lossy(&output).trim()
        )));
    }
    if ran.kept.stdout.len() > MAX_KEPT {
        return Err(Failure::refused("the preview is over 4 MiB. Send less in one write"));
    }
    Ok(json_or_text(&String::from_utf8_lossy(&ran.kept.stdout)))
}

pub fn json_or_text(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

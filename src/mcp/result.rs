//! Turns the outcome of a call into an MCP result.

use rmcp::model::{CallToolResult, ContentBlock};

use crate::supervisor::{Outcome, with_final_newline};

/// A tool's stdout is also given as a value, if it is JSON.
pub fn of(outcome: &Outcome, streams: &[Vec<u8>; 2], is_tool: bool) -> CallToolResult {
    let [stdout, stderr] = outcome.texts(streams);
    let mut report = outcome.report(streams);
    if is_tool && let Ok(value) = serde_json::from_str(&stdout) {
        report["result"] = value;
    }
    let text = if stderr.is_empty() { stdout } else { with_final_newline(&stdout) + &stderr };
    let mut result = match outcome.end.exit_status() {
        0 if text.is_empty() => {
            CallToolResult::success(vec![ContentBlock::text("[exit status 0]")])
        }
        0 => CallToolResult::success(vec![ContentBlock::text(text)]),
        code => {
            let text = format!("{}[exit status {code}]", with_final_newline(&text));
            CallToolResult::error(vec![ContentBlock::text(text)])
        }
    };
    result.structured_content = Some(report);
    result
}

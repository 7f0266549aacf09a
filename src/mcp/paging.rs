//! Reads an output that was cut, a page at a time.

use rmcp::model::{CallToolResult, ContentBlock};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::failure::{Cannot, Failure, Result};
use crate::host::Host;
use crate::output::{self, Lines};
use crate::supervisor::with_final_newline;

pub const NAME: &str = "read_output";
pub const DESCRIPTION: &str = "Reads an output that was cut, a page at a time. The marker in that output has the id and the lines";

pub fn schema() -> Value {
    let properties = json!({
        "id": { "type": "string" },
        "lines": { "type": "string", "description": "10-20, 10- or 10. By default all" },
        "offset": { "type": "integer", "minimum": 0, "description": "The `next` of the page before, for the same lines" },
    });
    json!({ "type": "object", "properties": properties, "required": ["id"], "additionalProperties": false })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Page {
    id: String,
    lines: Option<String>,
    #[serde(default)]
    offset: usize,
}

impl Page {
    pub fn read(&self, host: &Host) -> Result<CallToolResult> {
        let lines: Lines =
            self.lines.as_deref().unwrap_or("1-").parse().map_err(Failure::refused)?;
        let mut all = Vec::new();
        output::show(
            &output::find(&self.id, [host.inventory.machine.workspace.outputs()])?,
            &lines,
            &mut all,
        )
        .cannot("read the output")?;
        let all = String::from_utf8_lossy(&all);
        let rest = &all[all.floor_char_boundary(self.offset)..];
        let page = match rest.char_indices().nth(host.registry().shell.max_output.get() as usize) {
            Some((end, _)) => &rest[..rest[..end].rfind('\n').map_or(end, |at| at + 1)],
            None => rest,
        };
        let next = (page.len() < rest.len()).then(|| all.len() - rest.len() + page.len());
        let text = next.map_or(page.to_owned(), |next| {
            format!("{}[wardsh: there is more; go on with offset {next}]", with_final_newline(page))
        });
        let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
        result.structured_content = Some(json!({ "text": page, "next": next }));
        Ok(result)
    }
}

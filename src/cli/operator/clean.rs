//! `wardsh clean`: shows what the state folder keeps for each workspace, and frees it.

use serde_json::{Value, json};

use super::show::{self, Format};
use crate::dirs::Dirs;
use crate::failure::{Cannot, Result};
use crate::host::{self, Kept};

pub const EXAMPLES: &str =
    "It removes each workspace's home folder, /tmp and saved output. The ledger, the audit log and
private settings stay, and so does all of a workspace that a call or an MCP server is using.

Example: wardsh clean --dry-run";

pub fn run(is_dry_run: bool, format: Format) -> Result<String> {
    let dirs = Dirs::find()?;
    let mut all =
        host::clean(&dirs, !is_dry_run).cannot(format_args!("clean {}", dirs.state.display()))?;
    all.retain(|kept| kept.bytes > 0);
    all.sort_by_key(|kept| std::cmp::Reverse(kept.bytes));
    if format == Format::Json {
        let row = |kept: &Kept| json!({ "workspace": kept.workspace.to_string_lossy(), "bytes": kept.bytes, "removed": !is_dry_run && !kept.is_in_use });
        return Ok(show::json(&Value::from_iter(all.iter().map(row))));
    }

    let mut text = String::new();
    for kept in &all {
        let note = if kept.is_in_use { " (in use, so it stays)" } else { "" };
        text += &format!(
            "{:>10}  {}{note}\n",
            size(kept.bytes),
            show::line(&kept.workspace.to_string_lossy())
        );
    }
    let freed = size(all.iter().filter(|kept| !kept.is_in_use).map(|kept| kept.bytes).sum());
    Ok(text + &format!("{} {freed}\n", if is_dry_run { "would free" } else { "freed" }))
}

fn size(bytes: u64) -> String {
    match bytes {
        0..1_000_000 => format!("{} kB", bytes.div_ceil(1000)),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

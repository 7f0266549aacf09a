//! Keeps an agent from saving a mask in the place of the value that it hides.

use std::ffi::OsStr;

use super::call::ActiveCall;
use crate::failure::{Failure, Result};
use crate::policy::{Call, Origin, Request};
use crate::redact::{Counts, whole_mask};
use crate::registry::Registry;

/// Refuses a shell command that has a mask in it. A tool's write is checked by the gate.
pub fn check_command(registry: &Registry, request: &Request, call: &mut ActiveCall) -> Result<()> {
    if matches!(request.origin, Origin::Shim(_) | Origin::Launch) {
        return Ok(());
    }
    let first_mask = |word: &OsStr| whole_mask(&word.to_string_lossy()).map(str::to_owned);
    let Some(mask) = request.call.words().find_map(first_mask) else { return Ok(()) };
    if let Call::Program { name, .. } = &request.call
        && name.to_str().is_some_and(|name| registry.tools.contains_key(name))
    {
        call.say(format!("warning: {mask} is a mask. It is not the value that it hides"));
        return Ok(());
    }
    Err(Failure::refused(format!(
        "the command has the mask {mask} in it, so nothing was run. A mask stands for a value that is hidden \
         from you, and saving it would destroy that value. Change only the other lines, as with sed or a patch, \
         and leave the masked ones as they are. If you do mean this text, spell it in two pieces, as in \
         '[REDACTED'':name]', or in a pattern as \\[REDACTED:name\\]"
    )))
}

/// The line for stderr when a tool's output was masked on its way into the shell.
pub fn note_for_shell(tool: &Call, masks: &Counts) -> Option<String> {
    let count: u64 = masks.values().sum();
    let name = tool.words().next()?.to_string_lossy();
    let values = if count == 1 { "1 value was".into() } else { format!("{count} values were") };
    (count > 0).then(|| {
        format!("{values} masked in the output of {name}, so a file or a patch made from it is not the original")
    })
}

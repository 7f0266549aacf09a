//! What may run on a machine where wardsh cannot have a seccomp listener.
//!
//! The mounts and Landlock are the boundary, and need none. But whatever else the operator has
//! declared must not lapse in silence.

use super::decision::Launch;
use super::facts::HostFacts;
use crate::failure::{Failure, Result};
use crate::registry::Registry;

pub const CAUSE: &str =
    "another program listens on seccomp for every process here, and Linux allows only one";
pub const CURE: &str = "On WSL2, set networkingMode=nat in .wslconfig and run `wsl --shutdown`. Elsewhere, run wardsh \
    outside that other sandbox";

pub fn check(registry: &Registry, facts: &HostFacts, launch: &Launch) -> Result<()> {
    if facts.machine.can_listen {
        return Ok(());
    }
    let tool =
        launch.tool.as_deref().and_then(|name| facts.installed.tools.get(name)?.as_ref().ok());
    if facts.installed.harness.is_some() {
        Err(refusal("`wardsh launch`"))
    } else if tool.is_some_and(|tool| !tool.interpreters.is_empty()) {
        Err(refusal("a tool that is a script, and has its interpreter not in `runs`,"))
    } else if launch.spec.runs_agents_code && !registry.shell.deny.is_empty() {
        Err(refusal("the shell's `deny`"))
    } else if !launch.spec.published_ports.is_empty() {
        Err(refusal("the shell's `publish`"))
    } else {
        Ok(())
    }
}

pub fn refusal(what: &str) -> Failure {
    Failure::error(format!("{what} needs a seccomp listener, but {CAUSE}. {CURE}"))
}

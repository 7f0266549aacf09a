//! The policy's one entry point for a request.

use super::decision::{Decided, Decision};
use super::facts::HostFacts;
use super::request::{Call, Origin, Request};
use super::shell::Shell;
use super::tool_call;
use super::tool_launch::ToolCall;
use crate::failure::{Failure, Result};
use crate::registry::Registry;

/// An error is a refusal, or says what the host lacks.
pub fn decide(registry: &Registry, facts: &HostFacts, request: &Request) -> Result<Decision> {
    if let Call::Program { name, args } = &request.call
        && let Some((name, tool)) =
            name.to_str().and_then(|name| registry.tools.get_key_value(name))
        && !matches!(request.origin, Origin::Launch)
    {
        let call = ToolCall::new(registry, facts, request, name, tool.as_ref());
        if let Some(decision) = tool_call::decide(&call, args)? {
            return Ok(decision);
        }
    }

    let shell = Shell { registry, facts, cwd: &request.cwd };
    Ok(match (&request.origin, &request.call) {
        (Origin::Shim(_), _) => Decision::InCallersShell,
        (Origin::Launch, Call::Program { name, .. }) => {
            Decision::OnTerminal(Decided::new(shell.harness(name)?))
        }
        (Origin::Interactive, Call::Shell(args)) => {
            Decision::OnTerminal(Decided::new(shell.interactive(args)?))
        }
        (Origin::Mcp, Call::Shell(args)) => {
            let command = args.last().cloned().unwrap_or_default();
            if command.as_encoded_bytes().contains(&0) {
                return Err(Failure::error(
                    "the command holds a NUL character, which bash cannot take",
                ));
            }
            Decision::InSession { command, new_shell: shell.session().map(Decided::new) }
        }
        (_, Call::Shell(args)) => Decision::Run(Decided::new(shell.bash(args)?)),
        (_, Call::Program { name, args }) => {
            Decision::Run(Decided::new(shell.command(name, args)?))
        }
    })
}

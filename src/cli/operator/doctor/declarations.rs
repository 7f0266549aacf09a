//! Looks for each declared tool, and reads each credential.

use super::finding::Finding;
use crate::policy::{self, Grant, HostFacts};
use crate::registry::Tool;
use crate::supervisor::Supervisor;

const HOLDS_REAL: &str = "Only the program's own good behaviour and the redactor keep it from the agent. If the program speaks \
    HTTP or PostgreSQL's protocol, set placeholder = true in its `inject`";

const CREDENTIAL_ADVICE: &str = "Supply it, or change its entry in the registry. If it comes from a command, run that yourself to see why it fails";

pub async fn try_all(supervisor: &Supervisor, facts: &HostFacts) -> Vec<Finding> {
    let inventory = &supervisor.host.inventory;
    let mut findings = Vec::new();
    for (name, tool) in &inventory.registry.tools {
        findings.push(match &inventory.installed.tools[name] {
            Ok(_) => Finding::ok(format!("the tool {name} is installed")),
            Err(failure) => {
                Finding::failed(format!("the tool {name} cannot start"), &failure.message)
            }
        });
        findings.push(what_it_holds(name, tool.as_ref()));
    }
    for service in policy::services_of(&inventory.registry, facts) {
        let name = service.name;
        findings.push(match service.grant {
            Ok(grant) => match supervisor.credentials.load(&grant).await {
                Ok(_) => Finding::ok(format!("the service {name} has a placeholder for the shell")),
                Err(cause) => Finding::warning(
                    format!("the service {name} has no credential"),
                    cause.to_string(),
                ),
            },
            Err(failure) => {
                Finding::failed(format!("the service {name} cannot be used"), failure.message)
            }
        });
    }
    for name in inventory.registry.credentials.keys() {
        findings.push(try_credential(supervisor, name).await);
    }
    findings
}

fn what_it_holds(name: &str, tool: &Tool) -> Finding {
    match &tool.credential {
        None => Finding::ok(format!("the tool {name} holds no credential")),
        Some(_) if tool.has_placeholder() => {
            Finding::ok(format!("the tool {name} holds only a placeholder"))
        }
        Some(credential) => Finding::warning(
            format!("the tool {name} holds the real credential {credential}"),
            HOLDS_REAL,
        ),
    }
}

/// Reads the credential `name` as each of its tools would, and gives it to none.
async fn try_credential(supervisor: &Supervisor, name: &str) -> Finding {
    let inventory = &supervisor.host.inventory;
    let uses_it =
        |tool: &&Tool| tool.credential.as_ref().is_some_and(|its| **its.as_ref() == *name);
    let tools = inventory.registry.tools.values().map(|tool| tool.as_ref());
    let mut users: Vec<_> = tools.filter(uses_it).map(Some).collect();
    if users.is_empty() {
        users.push(None);
    }
    for tool in users {
        let grant = match Grant::new(&inventory.registry, &inventory.machine, name, tool) {
            Ok(grant) => grant,
            Err(failure) => {
                return Finding::failed(
                    format!("the credential {name} cannot be used"),
                    failure.message,
                );
            }
        };
        match supervisor.credentials.load(&grant).await.map(|loaded| loaded.warning) {
            Ok(None) => {}
            Ok(Some(warning)) => {
                return Finding::warning(
                    format!("the credential {name} cannot be masked"),
                    warning,
                );
            }
            // Only its own tools need it, and its owner may just not have signed in yet.
            Err(cause) => {
                return Finding::warning(
                    format!("the credential {name} is not available"),
                    format!("{cause}. {CREDENTIAL_ADVICE}"),
                );
            }
        }
    }
    Finding::ok(format!("the credential {name} resolves"))
}

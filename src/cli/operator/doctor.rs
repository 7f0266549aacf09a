//! `wardsh doctor`: what holds on this machine, and the fix for whatever does not.

use clap::ValueEnum;
use serde::Serialize;

use super::proofs;
use super::show::Format;
use crate::cli::call::block_on;
use crate::cli::filters;
use crate::cli::options::Options;
use crate::cli::startup::Startup;
use crate::failure::{Cannot, Result};
use crate::harness::{self, Harness};
use crate::policy::{self, Grant, HostFacts};
use crate::registry::Tool;
use crate::supervisor::{Supervisor, printable};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    status: Status,
    check: String,
    /// The cause and the fix.
    detail: Option<String>,
}

const NO_NAMESPACES: &str = "they are not, so wardsh carries out each call on a file itself: files are slower, and the shell has \
    no loopback of its own. On Ubuntu load wardsh's AppArmor profile; elsewhere see user.max_user_namespaces, or the \
    container's seccomp profile";

const HOLDS_REAL: &str = "Only the program's own good behaviour and the redactor keep it from the agent. If the program speaks \
    HTTP or PostgreSQL's protocol, set placeholder = true in its `inject`";

const CREDENTIAL_ADVICE: &str = "Supply it, or change its entry in the registry. If it comes from a command, run that yourself to see why it fails";

/// `status` is for when there is a `fault`.
fn finding(check: impl Into<String>, fault: Option<String>, status: Status) -> Finding {
    Finding {
        status: if fault.is_some() { status } else { Status::Ok },
        check: check.into(),
        detail: fault,
    }
}

/// Ends with 1 if anything failed.
pub fn run(format: Format, options: &Options) -> Result<u8> {
    let startup = Startup::read(options)?;
    let dirs = &startup.invocation.dirs;
    let (proofs, backend) = proofs::run(&dirs.wardsh).cannot("make a workspace for the canary")?;
    let mut findings: Vec<_> = proofs
        .into_iter()
        .map(|(promise, fault)| finding(promise, fault, Status::Failed))
        .collect();

    let check = format!(
        "user namespaces are allowed (Landlock is at version {})",
        crate::sandbox::landlock_abi()
    );
    let fault = (backend.as_deref() != Some("namespaces")).then(|| NO_NAMESPACES.into());
    findings.push(finding(check, fault, Status::Warning));

    let host = startup.host().and_then(|host| host.scan().map(|snapshot| (host, snapshot)));
    let fault = host.as_ref().err().map(|failure| failure.message.clone());
    findings.push(finding("the registry and the workspace are usable", fault, Status::Failed));
    if let Ok((host, snapshot)) = host {
        let supervisor = Supervisor::new(host, None);
        findings.extend(block_on(async { Ok(declarations(&supervisor, &snapshot.facts).await) })?);
    }

    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_installed = |harness: &&Harness| {
        std::env::split_paths(&path).any(|folder| folder.join(harness.name()).is_file())
    };
    for harness in Harness::value_variants().iter().filter(is_installed) {
        let name = harness.name();
        let fault = harness::fault(*harness, &dirs.home)
            .map(|fault| format!("{fault}. Run: wardsh setup {name} --write"));
        let is = if fault.is_some() { "is not" } else { "is" };
        findings.push(finding(
            format!("{name} {is} routed through wardsh"),
            fault,
            Status::Warning,
        ));
    }

    let line = |Finding { status, check, detail }: &Finding| {
        let status = ["ok", "warning", "FAILED"][*status as usize];
        let detail =
            detail.as_ref().map(|detail| format!("         {}\n", printable(detail, 2000)));
        format!("{status:8} {check}\n{}", detail.unwrap_or_default())
    };
    filters::print(&match format {
        Format::Json => format!("{:#}\n", serde_json::json!(findings)),
        Format::Text => findings.iter().map(line).collect(),
    })?;
    Ok(findings.iter().any(|finding| finding.status == Status::Failed).into())
}

async fn declarations(supervisor: &Supervisor, facts: &HostFacts) -> Vec<Finding> {
    let inventory = &supervisor.host.inventory;
    let mut findings = Vec::new();
    for (name, tool) in &inventory.installed.tools {
        let fault = tool.as_ref().err().map(|failure| failure.message.clone());
        findings.push(finding(format!("the tool {name} is installed"), fault, Status::Failed));
    }
    for (name, tool) in &inventory.registry.tools {
        findings.push(what_it_holds(name, tool.as_ref()));
    }
    for service in policy::services_of(&inventory.registry, facts) {
        let fault = match service.grant {
            Ok(grant) => {
                supervisor.credentials.load(&grant).await.err().map(|cause| cause.to_string())
            }
            Err(failure) => Some(failure.message),
        };
        let check = format!("the service {} has a placeholder for the shell", service.name);
        findings.push(finding(check, fault, Status::Failed));
    }
    for name in inventory.registry.credentials.keys() {
        let check = format!("the credential {name} resolves");
        findings.push(match try_credential(supervisor, name).await {
            Ok(warning) => finding(check, warning, Status::Warning),
            Err(fault) => finding(check, Some(fault), Status::Failed),
        });
    }
    findings
}

fn what_it_holds(name: &str, tool: &Tool) -> Finding {
    let (holds, fault) = match &tool.credential {
        None => ("no credential".into(), None),
        Some(_) if tool.has_placeholder() => ("only a placeholder".into(), None),
        Some(credential) => (format!("the real credential {credential}"), Some(HOLDS_REAL.into())),
    };
    finding(format!("the tool {name} holds {holds}"), fault, Status::Warning)
}

/// Reads the credential `name` as each of its tools would, and gives it to none. Returns a warning.
async fn try_credential(
    supervisor: &Supervisor,
    name: &str,
) -> std::result::Result<Option<String>, String> {
    let inventory = &supervisor.host.inventory;
    let uses_it =
        |tool: &&Tool| tool.credential.as_ref().is_some_and(|its| **its.as_ref() == *name);
    let tools = inventory.registry.tools.values().map(|tool| tool.as_ref());
    let mut users: Vec<_> = tools.filter(uses_it).map(Some).collect();
    if users.is_empty() {
        users.push(None);
    }
    let mut warning = None;
    for tool in users {
        let grant = Grant::new(&inventory.registry, &inventory.machine, name, tool)
            .map_err(|failure| failure.message)?;
        let loaded = supervisor
            .credentials
            .load(&grant)
            .await
            .map_err(|cause| format!("{cause}. {CREDENTIAL_ADVICE}"))?;
        warning = warning.or(loaded.warning);
    }
    Ok(warning)
}

//! Runs every trial, and prints the report.

use super::finding::{Finding, Status};
use super::{declarations, harnesses, proofs};
use crate::cli::call::block_on;
use crate::cli::filters;
use crate::cli::operator::open_ledger::with_ledger;
use crate::cli::operator::show::{self, Format};
use crate::cli::options::Options;
use crate::cli::startup::Startup;
use crate::failure::{Cannot, Result};
use crate::policy::listener;
use crate::registry::{self, Registry};
use crate::sandbox;
use crate::supervisor::Supervisor;

const NO_NAMESPACES: &str = "wardsh carries out each call on a file itself, which is slower. On Ubuntu, load wardsh's \
    AppArmor profile. Elsewhere see user.max_user_namespaces, or the container's seccomp profile";

/// Ends with 1 if anything failed.
pub fn run(format: Format, options: &Options) -> Result<u8> {
    let startup = Startup::read(options)?;
    let (proofs, backend) =
        proofs::run(&startup.invocation.dirs.wardsh).cannot("make a workspace for the canary")?;
    let mut findings = Vec::new();
    for (promise, fault) in proofs {
        findings.push(match fault {
            None => Finding::ok(promise),
            Some(fault) => Finding::failed(format!("it could not be shown that {promise}"), fault),
        });
    }
    findings.extend(kernel(backend.as_deref()));

    match startup.host().and_then(|host| host.scan().map(|snapshot| (host, snapshot))) {
        Err(failure) => findings
            .push(Finding::failed("the registry or the workspace cannot be used", failure.message)),
        Ok((host, snapshot)) => {
            findings.push(registry_in_use(&startup, host.registry()));
            findings.push(Finding::ok(format!("the workspace is {}", host.workspace().display())));
            let supervisor = Supervisor::new(host);
            findings.extend(block_on(async {
                Ok(declarations::try_all(&supervisor, &snapshot.facts).await)
            })?);
            findings.push(ledger(options));
            findings.extend(harnesses::try_all(&supervisor.host, &startup.invocation.dirs));
        }
    }

    filters::print(&match format {
        Format::Json => show::json(&serde_json::json!(findings)),
        Format::Text => findings.iter().map(Finding::text).collect(),
    })?;
    Ok(findings.iter().any(|finding| finding.status == Status::Failed).into())
}

/// `backend` is that in which the proofs ran, if any did.
fn kernel(backend: Option<&str>) -> Vec<Finding> {
    let landlock = format!("Landlock is at version {}", sandbox::landlock_abi());
    let mut findings = vec![match backend {
        Some("namespaces") => Finding::ok(format!("user namespaces are allowed, and {landlock}")),
        Some(_) => Finding::warning(
            format!("user namespaces are not allowed, and {landlock}"),
            NO_NAMESPACES,
        ),
        None => Finding::failed(
            format!("no sandbox started, and {landlock}"),
            "The lines above have the cause",
        ),
    }];
    if !sandbox::can_listen() {
        let detail = format!(
            "So `wardsh launch` is refused, no rule on a command's arguments applies, and git cannot change its \
             configuration. {}",
            listener::CURE
        );
        findings.push(Finding::warning(listener::CAUSE, detail));
    }
    findings
}

fn registry_in_use(startup: &Startup, registry: &Registry) -> Finding {
    let origin = registry::origin(startup.invocation.registry_file.as_deref());
    let enforced =
        if registry.enforce { ". It is enforced, so no other registry is used" } else { "" };
    Finding::ok(format!("the registry is {origin}{enforced}"))
}

fn ledger(options: &Options) -> Finding {
    let is_shared = with_ledger(options, async |ledger, _| {
        ledger.list(None, 1).await.map(|_| ledger.is_shared())
    });
    match is_shared {
        Ok(true) => Finding::ok("the ledger answers, from its PostgreSQL server"),
        Ok(false) => Finding::ok("the ledger opens, in the state folder"),
        Err(failure) => Finding::failed("the ledger cannot be used", failure.message),
    }
}

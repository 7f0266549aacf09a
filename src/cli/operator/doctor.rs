//! `wardsh doctor`: what holds on this machine, and the fix for whatever does not.

use clap::ValueEnum;
use serde::Serialize;

use super::routing::Harness;
use super::{Format, proofs, setup};
use crate::cli::call::block_on;
use crate::cli::setting::Setting;
use crate::cli::{Options, filters};
use crate::credential::ASK_THE_OPERATOR;
use crate::failure::{Cannot, Result};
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

const NO_NAMESPACES: &str = "they are not, so a warden stands in: files are slower, and the shell has no loopback of its own. \
    On Ubuntu load wardsh's AppArmor profile; elsewhere see user.max_user_namespaces, or the container's seccomp profile";

const MEND: &str = "Supply it, or change its entry in the registry. If it comes from a command, run that yourself to see why it fails";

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
    let setting = Setting::read(options)?;
    let (proofs, has_namespaces) =
        proofs::run(&setting.places.wardsh).cannot("make a workspace for the canary")?;
    let mut findings: Vec<_> = proofs
        .into_iter()
        .map(|(promise, fault)| finding(promise, fault, Status::Failed))
        .collect();

    let (fault, version) =
        ((!has_namespaces).then(|| NO_NAMESPACES.into()), crate::sandbox::landlock_abi());
    findings.push(finding(
        format!("user namespaces are allowed (Landlock is at version {version})"),
        fault,
        Status::Warning,
    ));

    let supervisor = setting.supervisor();
    let fault = supervisor.as_ref().err().map(|failure| failure.message.clone());
    findings.push(finding("the registry and the workspace are usable", fault, Status::Failed));
    if let Ok(supervisor) = supervisor {
        findings.extend(block_on(async { Ok(declarations(&supervisor).await) })?);
    }

    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_installed = |harness: &&Harness| {
        std::env::split_paths(&path).any(|folder| folder.join(harness.name()).is_file())
    };
    for harness in Harness::value_variants().iter().filter(is_installed) {
        let name = harness.name();
        let fault = setup::fault(*harness, &setting.places.home)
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

async fn declarations(supervisor: &Supervisor) -> Vec<Finding> {
    let (policy, mut findings) = (&supervisor.policy, Vec::new());
    for name in policy.registry.tools.keys() {
        let fault = policy.tool_fault(name).map(|failure| failure.message.clone());
        findings.push(finding(format!("the tool {name} is installed"), fault, Status::Failed));
    }
    for name in policy.registry.credentials.keys() {
        let (fault, status) = match supervisor.try_credential(name).await {
            Ok(warning) => (warning, Status::Warning),
            Err(failure) => (Some(failure.message.replace(ASK_THE_OPERATOR, MEND)), Status::Failed),
        };
        findings.push(finding(format!("the credential {name} resolves"), fault, status));
    }
    findings
}

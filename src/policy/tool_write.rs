//! Describes a call that is a write: its launches, and what makes two such writes the same.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::again::Again;
use super::argv::Arguments;
use super::decision::{Decided, Launch, Write};
use super::frozen::Frozen;
use super::paths::{Entry, is_within};
use super::request::Call;
use super::request_limits::RequestLimits;
use super::stdin::{Offered, Stdin};
use super::tool_launch::{Role, ToolCall};
use super::wire_rules::Changes;
use super::{named_paths, refusals, sandbox_paths};
use crate::failure::{Result, RuleRef};
use crate::registry::{Preview, Repeat, WorkspaceAccess};

/// An upload in parts, or a script of SQL, is too many requests for a person to approve one by one.
const APPROVED_BY_WORDS: [&str; 2] = ["aws", "psql"];

/// What a call by rules and a call of an action each work out in their own way.
pub struct WriteParts<'a> {
    /// Makes the write's own launch, or that of its dry run.
    pub launch: &'a dyn Fn(Role) -> Result<Launch>,
    /// An action's preview.
    pub preview: Option<Launch>,
    /// What follows the tool's name in the ledger.
    pub words: &'a [OsString],
    pub identity: Vec<OsString>,
    pub files: Vec<PathBuf>,
    pub needs_approval: bool,
    pub limits: RequestLimits,
}

/// An unconfirmed write with the tool's settings.
pub fn describe(call: &ToolCall, parts: WriteParts) -> Result<Write> {
    let ToolCall { facts, name, tool, .. } = *call;
    let WriteParts { words, files, needs_approval, mut preview, .. } = parts;
    let mut identity = vec![name.into(), call.variables.len().to_string().into()];
    for (name, value) in &call.variables {
        identity.extend([name.clone(), value.clone()]);
    }
    identity.extend(parts.identity);

    let mut launch = (parts.launch)(Role::Write)?;
    let mut folders = Vec::new();
    if tool.repeat != Repeat::Always || needs_approval {
        folders = named_paths::meant_as_paths(facts, words, &call.cwd);
        folders.retain(|path| is_agents(call, path) && facts.machine.disk.is_folder(path));
    }

    let mut dry_run = None;
    if tool.preview == Preview::Wire {
        dry_run = Some((parts.launch)(Role::DryRun)?);
    }
    let mut frozen = None;
    if needs_approval && dry_run.is_some() && !APPROVED_BY_WORDS.contains(&&*call.program_name()) {
        launch.wire_rules.changes = Changes::Approved;
    } else if needs_approval && tool.mcp {
        // Its sandbox is there already, so a person approves the arguments alone.
        frozen = Some(Frozen::new(facts, &identity, Vec::new()));
    } else if needs_approval {
        folders.extend(named_by_registry(call));
        let mut named = files.clone();
        named.retain(|path| is_agents(call, path) && is_file(call, path));
        named.extend(folders.clone());
        let frozen = frozen.insert(Frozen::new(facts, &identity, named));
        for launch in [Some(&mut launch), preview.as_mut(), dry_run.as_mut()].into_iter().flatten()
        {
            frozen.apply(facts, &mut launch.spec);
        }
    }

    let covered = facts.scan.protections.covered.keys();
    Ok(Write {
        passed_variables: passed_variables(call, &launch),
        launch,
        ancestry: ancestry(call, words),
        dry_run: dry_run.map(Decided::new),
        preview: preview.map(Decided::new),
        check: None,
        tool: name.to_owned(),
        action: None,
        command: Call::Program { name: name.into(), args: words.to_vec() }.line(),
        is_confirmed: false,
        again: Again::default(),
        needs_approval,
        frozen,
        limits: parts.limits,
        budget: tool.budget,
        repeat: tool.repeat,
        unknown_exits: tool.unknown_exits.clone(),
        identity,
        stdin: Stdin::of_write(words, false, needs_approval),
        is_stdin_shared: call.request.stdin == Offered::Shared,
        files,
        covered: covered.filter(|path| is_within(path, &folders)).cloned().collect(),
        folders,
        checkout: checkout(call),
        changes_files: tool.workspace == WorkspaceAccess::Write,
    })
}

fn passed_variables(call: &ToolCall, launch: &Launch) -> Vec<(String, OsString)> {
    let mut passed = Vec::new();
    for name in call.tool.pass_env.iter().chain(&call.tool.inherit_env) {
        let name = name.as_ref().to_string();
        if let Some(value) = launch.spec.env.get(OsStr::new(&name)) {
            passed.push((name, value.clone()));
        }
    }
    passed
}

/// The agent's files and folders that the tool's fixed arguments name.
fn named_by_registry(call: &ToolCall) -> Vec<PathBuf> {
    let args = call.with_fixed_args(&[]);
    let mut named = named_paths::on_host(call.facts, &args, &call.cwd);
    named.retain(|path| is_file(call, path));
    let mut folders = named_paths::meant_as_paths(call.facts, &args, &call.cwd);
    folders.retain(|path| call.facts.machine.disk.is_folder(path));
    named.extend(folders);
    named.retain(|path| is_agents(call, path));
    named
}

/// A push does not say on the wire whether it is forced, so git is asked, in the same repository.
fn ancestry(call: &ToolCall, words: &[OsString]) -> Option<Decided<Launch>> {
    if call.program_name() != "git" || call.tool.preview != Preview::Wire {
        return None;
    }
    let subcommand = Arguments::parse(words, refusals::syntax("git")).first_word()?;
    let mut args = words[..subcommand].to_vec();
    let question = "--no-replace-objects -c core.commitGraph=false rev-list --max-count=1 --stdin";
    args.extend(question.split(' ').map(Into::into));
    let rule = RuleRef::listed(&["tools", call.name, "preview"], "wire");
    let mut launch = call.launch(&args, Role::Preview, rule).ok()?;
    launch.spec.env.insert("GIT_GRAFT_FILE".into(), "/dev/null".into());
    Some(Decided::new(launch))
}

/// Whether the agent can write to it, and the tool can see it.
fn is_agents(call: &ToolCall, on_host: &Path) -> bool {
    let workspace = &call.facts.machine.workspace;
    workspace.is_writable(on_host) && call.tool.workspace != WorkspaceAccess::None
        || on_host.starts_with(workspace.tmp())
}

fn is_file(call: &ToolCall, on_host: &Path) -> bool {
    matches!(call.facts.machine.disk.entry(on_host), Entry::File { .. })
}

/// The host's folder of the checkout around the working directory, if the tool sees one.
fn checkout(call: &ToolCall) -> Option<PathBuf> {
    // A database is the same on every branch.
    if call.tool.workspace == WorkspaceAccess::None || call.program_name() == "psql" {
        return None;
    }
    let disk = &call.facts.machine.disk;
    let mut folders =
        call.cwd.ancestors().map_while(|folder| sandbox_paths::visible_on_host(call.facts, folder));
    folders.find(|folder| {
        !matches!(disk.entry(&folder.join(".git")), Entry::Missing | Entry::Forbidden)
    })
}

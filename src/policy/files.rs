//! The files of one sandbox: what it may read, write and load as code.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::facts::{HostFacts, Programs};
use super::machine::STANDARD_FOLDERS;
use super::paths::is_within;
use super::spec::{Access, Content, OUTPUTS, PROFILE, PathRule, SCRATCH, SHIMS, TMP, VAR_TMP};
use super::{home, sandbox_paths};
use crate::registry::{Registry, WorkspaceAccess};

/// git's configuration, for a shell that has no home folder of its own.
const GIT_CONFIG: &str = "/.wardsh/git/config";
const HELPER_FOLDERS: [&str; 2] = ["/usr/libexec", "/usr/local/libexec"];

/// `path` is the shell's PATH.
pub fn for_shell(registry: &Registry, facts: &HostFacts, path: &[PathBuf]) -> Vec<PathRule> {
    let view = &facts.installed.view;
    let wardsh = Content::Host { source: facts.installed.wardsh.clone(), access: Access::CODE };
    let outputs = Content::Host { source: facts.machine.workspace.outputs(), access: Access::DATA };
    let mut rules =
        vec![PathRule::new(format!("{SHIMS}/wardsh"), wardsh), PathRule::new(OUTPUTS, outputs)];
    // A harness gets no shims. It reaches a tool through `wardsh`, whose output is bounded.
    if facts.installed.harness.is_none() {
        for name in registry.tools.keys() {
            rules.push(PathRule::new(format!("{SHIMS}/{name}"), Content::Symlink("wardsh".into())));
        }
    }
    for (path, source) in home::private_folders(&facts.machine, &facts.installed) {
        rules.push(PathRule::new(path, Content::Private { source, access: Access::ALL }));
    }
    if let Some(harness) = &facts.installed.harness {
        let access = Access::WRITABLE_DATA;
        if view.replaces_home(VAR_TMP.as_ref()) {
            rules.push(PathRule::new(VAR_TMP, Content::Scratch(access)));
        }
        if view.replaces_home(&facts.machine.home) {
            let home = Content::Private { source: harness.home.clone(), access };
            rules.push(PathRule::new(&facts.machine.home, home));
        }
    }
    add_view(&mut rules, facts, Some(Access::ALL), Access::ALL);

    let is_harnesses_home =
        facts.installed.harness.is_some() && view.replaces_home(&facts.machine.home);
    let file =
        if is_harnesses_home { facts.machine.home.join(".bash_profile") } else { PROFILE.into() };
    rules.push(PathRule::new(file, Content::File(profile(facts, path).into())));
    add_git_files(&mut rules, facts, GIT_CONFIG.into(), facts.scan.shell_git_config());
    rules
}

/// The system's profile replaces the PATH in a nested `bash -l`, and this puts it back.
fn profile(facts: &HostFacts, path: &[PathBuf]) -> String {
    let quoted =
        |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let word = |folder: &PathBuf| match folder.strip_prefix(&facts.machine.home) {
        // Without namespaces, HOME is another path.
        Ok(rest) if !facts.installed.view.shows(folder) => format!("\"$HOME\"/{}", quoted(rest)),
        _ => quoted(folder),
    };
    format!("export PATH={}\n", path.iter().map(word).collect::<Vec<_>>().join(":"))
}

/// Where the shell's git configuration is, if it cannot be `~/.gitconfig`.
pub fn unusual_git_config(facts: &HostFacts) -> Option<&'static str> {
    let is_taken = facts.installed.view.shows(&facts.machine.home.join(".gitconfig"));
    (is_taken || !home::is_private(facts)).then_some(GIT_CONFIG)
}

pub fn for_tool(facts: &HostFacts, programs: &Programs, access: WorkspaceAccess) -> Vec<PathRule> {
    let workspace = &facts.machine.workspace;
    let code_folders = &programs.allowlist.folders;
    let may_start_anything = code_folders.iter().any(|folder| folder.parent().is_none());
    let mut rules = vec![PathRule::new(SCRATCH, Content::Scratch(Access::WRITABLE_DATA))];
    if !may_start_anything {
        withhold_other_programs(&mut rules, facts, programs);
    }
    let write = access == WorkspaceAccess::Write;
    let runs_agents_code = is_within(&workspace.root, code_folders)
        || code_folders.iter().any(|folder| workspace.is_writable(folder));
    let in_workspace = Some(Access { read: true, write, code: runs_agents_code })
        .filter(|_| access != WorkspaceAccess::None);
    add_view(
        &mut rules,
        facts,
        in_workspace,
        Access { read: true, write, code: may_start_anything },
    );
    add_git_files(
        &mut rules,
        facts,
        Path::new(SCRATCH).join(".gitconfig"),
        facts.scan.git_config.clone(),
    );
    rules
}

/// The dynamic loader runs any file that it can map. So for a tool the folders of programs are
/// data, and only what it may start is code.
fn withhold_other_programs(rules: &mut Vec<PathRule>, facts: &HostFacts, programs: &Programs) {
    let allowlist = &programs.allowlist;
    let existing = |path: PathBuf| {
        let resolved = facts.machine.disk.resolve(&path);
        resolved.exists().then_some(resolved.target)
    };
    let toolchains = facts.installed.shell.toolchains.iter().chain(&programs.toolchains);
    let system = STANDARD_FOLDERS.iter().chain(&HELPER_FOLDERS).map(PathBuf::from);
    let folders: BTreeSet<_> =
        system.chain(toolchains.map(|prefix| prefix.join("bin"))).filter_map(existing).collect();
    let mut withheld = Vec::from_iter(folders);
    withheld.retain(|folder| {
        is_within(folder, &facts.installed.view.readable)
            && !is_within(folder, &allowlist.folders)
            && !facts.machine.workspace.is_writable(folder)
    });
    let allowed = allowlist.files.iter().chain(&allowlist.folders).cloned().filter_map(existing);
    let allowed: BTreeSet<_> = allowed.filter(|path| is_within(path, &withheld)).collect();
    rules.extend(withheld.iter().map(|folder| PathRule::host(folder, Access::DATA)));
    rules.extend(allowed.iter().map(|path| PathRule::host(path, Access::CODE)));
}

/// Adds what is visible of the host, and sorts. `in_workspace` is the access to the folders that
/// the shell can write to, or `None` to leave them out.
fn add_view(
    rules: &mut Vec<PathRule>,
    facts: &HostFacts,
    in_workspace: Option<Access>,
    in_tmp: Access,
) {
    let view = &facts.installed.view;
    rules.push(PathRule::new(
        TMP,
        Content::Private { source: facts.machine.workspace.tmp(), access: in_tmp },
    ));
    for (path, target) in &view.symlinks {
        rules.push(PathRule::new(path, Content::Symlink(target.clone())));
    }
    rules.extend(view.readable.iter().map(|path| PathRule::host(path, Access::CODE)));
    if let Some(access) = in_workspace {
        rules.extend(view.writable.iter().map(|folder| PathRule::host(folder, access)));
    }
    // An empty file keeps git from pruning such a worktree.
    for pointer in facts
        .scan
        .unseen_worktrees
        .iter()
        .filter(|_| in_workspace.is_some_and(|access| access.write))
    {
        rules.push(PathRule::new(pointer, Content::File(Vec::new())));
    }
    // The agent writes to /tmp, so a path of the host below it needs a parent that cannot be swapped.
    for parent in sandbox_paths::host_folders_in_tmp(&facts.machine, view) {
        if rules.iter().all(|rule| rule.path != parent) {
            rules.push(PathRule::new(parent, Content::Scratch(in_tmp)));
        }
    }
    rules.sort_by(|one, other| one.path.cmp(&other.path));
}

fn add_git_files(rules: &mut Vec<PathRule>, facts: &HostFacts, path: PathBuf, config: Vec<u8>) {
    rules.push(PathRule::new(path, Content::File(config)));
    for (path, text) in &facts.scan.git_files {
        rules.push(PathRule::new(path, Content::File(text.clone())));
    }
}

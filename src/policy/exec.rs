//! Decides whether a process of a sandbox may start a program.
//!
//! The kernel enforces the allowlist by itself. This decision is what gives a refusal its
//! explanation, and it adds the rules on arguments, which are a guard rail and no boundary.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::facts::{HostFacts, Programs, ToolFacts};
use super::paths::{Entry, file_name};
use super::{home, refusals, sandbox_paths};
use crate::failure::{Failure, Result, RuleRef};
use crate::registry::Registry;

/// What the programs that one sandbox starts are judged by.
#[derive(Clone)]
pub struct ExecRules {
    programs: Arc<Programs>,
    /// `None` for the shell.
    tool: Option<String>,
    /// Those of the allowlist's files, found when a program is first started by another name.
    file_ids: Arc<OnceLock<HashSet<(u64, u64)>>>,
}

/// A program's file, with no symlink in either path.
struct ProgramFile {
    in_sandbox: PathBuf,
    on_host: PathBuf,
}

/// What is no visible program passes, since the kernel will say what is wrong with it.
pub fn decide_exec(
    registry: &Registry,
    facts: &HostFacts,
    rules: &ExecRules,
    program: &Path,
    args: &[OsString],
) -> Result<()> {
    match ProgramFile::find(facts, program).filter(|file| file.is_visible(facts)) {
        Some(file) => rules.check_file(registry, facts, program, &file, args),
        None => Ok(()),
    }
}

impl ExecRules {
    pub(super) fn for_shell(programs: Arc<Programs>) -> Self {
        Self { programs, tool: None, file_ids: Arc::default() }
    }

    pub(super) fn for_tool(name: &str, tool: &ToolFacts) -> Self {
        Self {
            programs: tool.programs.clone(),
            tool: Some(name.to_owned()),
            file_ids: Arc::default(),
        }
    }

    /// `None` if there is no such program.
    pub(super) fn check(
        &self,
        registry: &Registry,
        facts: &HostFacts,
        program: &Path,
        args: &[OsString],
    ) -> Option<Result<()>> {
        let file = ProgramFile::find(facts, program)?;
        Some(self.check_file(registry, facts, program, &file, args))
    }

    fn check_file(
        &self,
        registry: &Registry,
        facts: &HostFacts,
        program: &Path,
        file: &ProgramFile,
        args: &[OsString],
    ) -> Result<()> {
        let disk = &*facts.machine.disk;
        let name = file_name(program);
        let real_name = file_name(&file.in_sandbox);
        // The agent's own script may be called `env` without being it.
        let is_installed =
            file.on_host == file.in_sandbox && !facts.machine.workspace.is_writable(&file.on_host);
        if is_installed {
            // Run by hand, the dynamic loader is one more way to spell its argument.
            let is_loader = real_name.starts_with("ld-linux") || real_name.starts_with("ld-musl");
            let is_loaded =
                |arg: &OsString| Path::new(arg).is_absolute() && disk.is_program(arg.as_ref());
            if is_loader
                && let Some(at) = args.iter().position(is_loaded)
                && let Some(checked) =
                    self.check(registry, facts, args[at].as_ref(), &args[at + 1..])
            {
                return checked;
            }
            refusals::check(&registry.shell, &name, args, false)?;
            if real_name != name {
                refusals::check(&registry.shell, &real_name, args, false)?;
            }
        }
        if self.allows(facts, file)
            && file.is_visible(facts)
            && !self.misuses_interpreter(facts, file, args)
        {
            return Ok(());
        }
        Err(self.refusal(registry, name))
    }

    /// Whether the registry declares the file.
    fn allows(&self, facts: &HostFacts, file: &ProgramFile) -> bool {
        let disk = &facts.machine.disk;
        let allowlist = &self.programs.allowlist;
        let id = |path: &PathBuf| match disk.target(path) {
            Entry::File { id, .. } => Some(id),
            _ => None,
        };
        let file_ids = || allowlist.files.iter().filter_map(id).collect();
        // What the host shows inside the shell's home folder is not what the agent has installed.
        let private = home::private_folders(&facts.machine, &facts.installed);
        let mut folders = allowlist
            .folders
            .iter()
            .filter(|folder| private.iter().all(|(path, _)| path != *folder));
        folders.any(|folder| file.in_sandbox.starts_with(folder))
            || allowlist.files.contains(&file.on_host)
            || id(&file.on_host).is_some_and(|id| self.file_ids.get_or_init(file_ids).contains(&id))
    }

    /// Whether a tool is turning its script's interpreter on other code.
    fn misuses_interpreter(
        &self,
        facts: &HostFacts,
        file: &ProgramFile,
        args: &[OsString],
    ) -> bool {
        let Some(Ok(tool)) = self.tool.as_deref().and_then(|name| facts.installed.tools.get(name))
        else {
            return false;
        };
        let script = args.iter().find(|arg| !arg.as_encoded_bytes().starts_with(b"-"));
        tool.interpreters.contains(&file.on_host)
            && script.is_none_or(|script| *script != tool.program)
    }

    fn refusal(&self, registry: &Registry, name: String) -> Failure {
        if let Some(tool) = &self.tool {
            let runs =
                registry.tools.get(&**tool).into_iter().flat_map(|tool| tool.as_ref().runs.iter());
            return Failure::refused(format_args!(
                "the tool {tool} may not start `{name}`. The operator can add it to that tool's `runs`"
            ))
            .on(RuleRef::missing(&["tools", tool, "runs"], runs, name));
        }
        if registry.tools.contains_key(&*name) {
            return Failure::refused(format_args!(
                "`{name}` is a tool. Call it by that name alone, not by its path"
            ));
        }
        Failure::refused(format_args!(
            "`{name}` is not a declared program. Use another, or ask the operator to add it to the shell's `commands`"
        ))
        .on(RuleRef::missing(&["shell", "commands"], registry.shell.commands.iter(), name))
    }
}

impl ProgramFile {
    fn find(facts: &HostFacts, program: &Path) -> Option<Self> {
        let in_sandbox = sandbox_paths::resolve(facts, "/".as_ref(), program).target;
        let on_host = sandbox_paths::on_host(facts, &in_sandbox)?;
        facts.machine.disk.is_program(&on_host).then_some(Self { in_sandbox, on_host })
    }

    fn is_visible(&self, facts: &HostFacts) -> bool {
        sandbox_paths::visible_on_host(facts, &self.in_sandbox).is_some()
    }
}

//! The launches of the shell's sandbox, which holds no credential.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::decision::{Decided, Launch};
use super::exec::ExecRules;
use super::facts::HostFacts;
use super::guards::Files;
use super::machine::join_path;
use super::network;
use super::paths::{Entry, file_name};
use super::request::WorkingDirectory;
use super::spec::{Content, HARNESS_FILE, PathRule, SHIMS, Spec};
use super::wire_rules::WireRules;
use super::{
    environment, files, guards, home, listener, named_paths, refusals, sandbox_paths, services,
};
use crate::failure::{Failure, Result, RuleRef};
use crate::registry::catalogue::Catalogue;
use crate::registry::{Network, Redact, Registry, Weakening, WorkspaceAccess};

/// wardsh serves the commands of an MCP connection when it is started under this name.
pub const SESSION_SHELL: &str = "wardsh-session";

pub struct Shell<'a> {
    pub registry: &'a Registry,
    pub facts: &'a HostFacts,
    pub cwd: &'a WorkingDirectory,
}

/// Has git print what the last commit has for the host's `file`, as the agent could.
pub fn read_committed(
    registry: &Registry,
    facts: &HostFacts,
    file: &Path,
) -> Option<Decided<Launch>> {
    let cwd = WorkingDirectory::OnHost(file.parent()?.to_owned());
    let git = facts.machine.trusted_programs("git").next()?;
    let mut object = OsString::from("HEAD:./");
    object.push(file.file_name()?);
    let args = ["cat-file".into(), "blob".into(), object];
    let mut launch =
        Shell { registry, facts, cwd: &cwd }.launch(&git, "git".as_ref(), &args).ok()?;
    // A program that it may not start is no refusal of the agent's.
    launch.exec_rules = None;
    launch.services.clear();
    Some(Decided::new(launch))
}

impl Shell<'_> {
    /// bash, for one call.
    pub fn bash(&self, args: &[OsString]) -> Result<Launch> {
        if let Some(script) = &self.facts.installed.script {
            let args = [script.clone().into()];
            named_paths::check(self.registry, self.facts, &args, self.cwd.path())?;
        }
        self.launch(&self.facts.installed.bash, "bash".as_ref(), args)
    }

    /// The declared command that `wardsh run` names.
    pub fn command(&self, name: &OsStr, args: &[OsString]) -> Result<Launch> {
        let cwd = sandbox_paths::working_directory(self.facts, self.cwd)?;
        self.launch(&self.find_command(name, args, &cwd)?, name, args)
    }

    pub fn interactive(&self, args: &[OsString]) -> Result<Launch> {
        let mut launch = self.bash(args)?;
        launch.spec.is_persistent = true;
        Ok(launch)
    }

    /// A sandbox that runs each command of an MCP connection in a new bash.
    pub fn session(&self) -> Result<Launch> {
        let wardsh = Path::new(SHIMS).join("wardsh");
        let bash = self.facts.installed.bash.clone().into();
        let mut launch = self.launch(&wardsh, SESSION_SHELL.as_ref(), &[bash])?;
        launch.spec.is_persistent = true;
        Ok(launch)
    }

    /// The registry and the facts are the harness's own, with its settings in place of the shell's.
    pub fn harness(&self, name: &OsStr) -> Result<Launch> {
        let harness = self.facts.installed.harness.as_ref();
        let harness = harness.ok_or_else(|| Failure::error("name the harness"))?;
        let mut launch = self.launch(&harness.program, name, &harness.args)?;
        launch.exec_rules = None;
        let declared = self.registry.harnesses.get(&*harness.name);
        launch.refuses_metadata = declared.is_none_or(|declared| declared.network.is_none());
        launch.spec.is_persistent = true;
        let paths = &mut launch.spec.paths;
        paths.push(PathRule::new(HARNESS_FILE, Content::File(harness.name.clone().into())));
        Ok(launch)
    }

    pub(super) fn launch(&self, program: &Path, name: &OsStr, args: &[OsString]) -> Result<Launch> {
        let Self { registry, facts, .. } = *self;
        let settings = &registry.shell;
        let cwd = sandbox_paths::working_directory(facts, self.cwd)?;

        let path = [vec![SHIMS.into()], home::search_path(facts)].concat();
        let paths = files::for_shell(registry, facts, &path);
        let mut env =
            environment::for_shell(settings, facts, join_path(path.iter().map(PathBuf::as_path)));
        if let Some(file) = files::unusual_git_config(facts) {
            env.entry("GIT_CONFIG_GLOBAL".into()).or_insert(file.into());
        }

        // A harness must obey no setting that is the sandbox's own.
        let is_harness = facts.installed.harness.is_some();
        let own_files = if is_harness { Files::Own(WorkspaceAccess::Write) } else { Files::Shells };
        let mut launch = Launch {
            spec: Spec {
                program: program.to_owned(),
                argv: [name.to_owned()].into_iter().chain(args.iter().cloned()).collect(),
                env,
                cwd,
                paths,
                guards: guards::of(facts, own_files),
                copies: facts.machine.workspace.copies(),
                exec: facts.installed.shell.allowlist.clone(),
                network: network::of_shell(settings),
                published_ports: network::published_ports(settings, facts),
                is_screened: is_harness && settings.network == Network::Any,
                has_shims: true,
                runs_agents_code: true,
                is_persistent: false,
                may_share_loopback: registry.sandbox.accept.contains(&Weakening::SharedLoopback),
                short_tmp: facts.machine.workspace.short_tmp(),
                max_processes: settings.max_processes.get(),
                max_open_files: settings.max_open_files.get(),
            },
            tool: None,
            files: own_files,
            mcp: None,
            refuses_metadata: false,
            credential: None,
            services: services::services_of(registry, facts),
            exec_rules: Some(ExecRules::for_shell(facts.installed.shell.clone())),
            takes_input: true,
            timeout: settings.timeout.0,
            max_output: settings.max_output.get() as usize,
            redact: Redact::default(),
            ca_file: None,
            authorities: None,
            downloads: Vec::new(),
            wire_rules: WireRules::default(),
            rule: self
                .declaring_entry(program)
                .map(|entry| RuleRef::listed(&["shell", "commands"], entry)),
        };
        network::connect_shell(&mut launch, settings, facts)?;
        listener::check(registry, facts, &launch)?;
        Ok(launch)
    }

    /// The first program of that name which the shell may start.
    fn find_command(&self, name: &OsStr, args: &[OsString], cwd: &Path) -> Result<PathBuf> {
        let Self { registry, facts, .. } = *self;
        refusals::check(&registry.shell, &file_name(name.as_ref()), args, false)?;
        let candidates: Vec<PathBuf> = if name.as_encoded_bytes().contains(&b'/') {
            vec![cwd.join(name)]
        } else {
            let files = facts.machine.search_path.all.iter().map(|folder| folder.join(name));
            files.filter(|file| facts.machine.disk.target(file) != Entry::Missing).collect()
        };
        let rules = ExecRules::for_shell(facts.installed.shell.clone());
        let mut refusal = None;
        for program in candidates {
            match rules.check(registry, facts, &program, args) {
                Some(Ok(())) => {
                    named_paths::check(registry, facts, args, cwd)?;
                    return Ok(program);
                }
                Some(Err(failure)) => refusal = refusal.or(Some(failure)),
                None => {}
            }
        }
        named_paths::check(registry, facts, &[name.to_owned()], cwd)?;
        let mut in_home = home::search_path(facts).into_iter().map(|folder| folder.join(name));
        if let Some(program) = in_home.find(|file| home::has_program(facts, file)) {
            named_paths::check(registry, facts, args, cwd)?;
            return Ok(program);
        }
        Err(refusal.unwrap_or_else(|| {
            Failure::not_found(format!("{}: no such tool or program", name.display()))
        }))
    }

    /// The entry of `commands` that is the likeliest to stand for `program`.
    fn declaring_entry(&self, program: &Path) -> Option<&str> {
        let name = file_name(program);
        let is_named = |entry: &str| match entry.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => entry == name,
        };
        let stands_for_program = |entry: &&str| {
            if let Some(group) = entry.strip_prefix('@') {
                let names = Catalogue::get().groups.get(group);
                names.is_some_and(|names| names.split_ascii_whitespace().any(is_named))
            } else if entry.contains('/') {
                self.facts
                    .machine
                    .resolve(entry)
                    .is_some_and(|path| program.starts_with(path.target))
            } else {
                is_named(entry)
            }
        };
        self.registry.shell.commands.iter().map(|entry| &**entry).find(stands_for_program)
    }
}

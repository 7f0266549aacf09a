//! Judges one request.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::argv::{self, Arguments};
use super::environment::{self, Environment};
use super::mounts::{GIT_CONFIG, SCRATCH, SHIMS, TMP};
use super::programs::{self, Declared, is_program};
use super::{Policy, refusals, tool};
use crate::credential::Grant;
use crate::failure::{Failure, Result};
use crate::registry::{self, Redact, Tool, WorkspaceAccess};
use crate::sandbox::{Mount, Network, Plan};

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Request {
    pub call: Call,
    pub cwd: OsString,
    /// The environment of the shell that calls, when the request comes through a shim.
    pub shell: Option<Vec<(OsString, OsString)>>,
    /// Whether the caller will show the command, and so needs it redacted.
    pub echo: bool,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub enum Call {
    /// bash, with these arguments.
    Shell(Vec<OsString>),
    /// A tool or a declared command.
    Program { name: OsString, args: Vec<OsString> },
}

impl Call {
    /// As a shell would take it.
    pub fn line(&self) -> String {
        let (name, args) = match self {
            Self::Shell(args) => (OsStr::new("bash"), args),
            Self::Program { name, args } => (&**name, args),
        };
        let quoted = |word: &OsStr| {
            shlex::try_quote(&word.to_string_lossy()).map_or(String::new(), Into::into)
        };
        [name]
            .into_iter()
            .chain(args.iter().map(|arg| &**arg))
            .map(quoted)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

#[must_use]
pub enum Verdict {
    Launch(Box<Launch>),
    /// A shell command: the shim that asked runs it where it is, with no credential.
    InShell,
}

/// Only the policy makes one, and nothing else can be launched.
#[non_exhaustive]
pub struct Launch {
    pub plan: Plan,
    pub credential: Option<Grant>,
    pub timeout: Duration,
    pub max_output: usize,
    /// The tool's own settings, beside the registry's.
    pub redact: Redact,
    /// The tool's name; `None` for the shell.
    pub tool: Option<String>,
    pub(super) declared: Arc<Declared>,
}

impl Policy {
    pub fn judge(&self, request: &Request) -> Result<Verdict> {
        let cwd = Path::new(&request.cwd);
        let tool = |name: &OsStr| self.registry.tools.get_key_value(name.to_str()?);
        if let Call::Program { name, args } = &request.call
            && let Some((name, tool)) = tool(name)
            && self.is_for_tool(name, tool.as_ref(), args)?
        {
            return self
                .tool_launch(name, tool.as_ref(), args, request)
                .map(|launch| Verdict::Launch(launch.into()));
        }
        if request.shell.is_some() {
            return Ok(Verdict::InShell);
        }
        let cwd = if self.view.shows(cwd) && !self.guards.hides(cwd) {
            cwd
        } else {
            &self.workspace.root
        };
        let (program, name, args) = match &request.call {
            Call::Shell(args) => (self.bash.clone(), OsStr::new("bash"), args),
            Call::Program { name, args } => (self.command(name, args, cwd)?, &**name, args),
        };
        Ok(Verdict::Launch(self.shell_launch(program, name, args, cwd).into()))
    }

    /// Whether these arguments go to the tool, rather than to a shell command of the same name.
    fn is_for_tool(&self, name: &str, tool: &Tool, args: &[OsString]) -> Result<bool> {
        let program = file_name(tool.program.as_deref().unwrap_or(name).as_ref());
        let mut syntax = refusals::syntax(&program);
        syntax.value_flags.extend(tool.value_flags.iter().map(String::as_str));
        syntax.plain_flags.extend(tool.plain_flags.iter().map(String::as_str));
        let parsed = Arguments::parse(args, syntax);
        let write = tool.writes.iter().find(|rule| parsed.may_match(rule));
        let is_read = tool.reads.iter().any(|rule| parsed.must_match(rule));
        let is_command = write.is_none() && !is_read && self.is_command(name);

        // A denied option guards the credential, and the shell's own command has none.
        if let Some(rule) = tool
            .deny
            .iter()
            .find(|rule| parsed.may_match(rule) && (!is_command || argv::has_words(rule)))
        {
            return Err(Failure::refused(format_args!(
                "the registry denies `{rule}` for {name}. Leave it out, or ask the operator"
            )));
        }
        if is_command {
            return Ok(false);
        }
        let all_args: Vec<OsString> =
            tool.args.iter().map(Into::into).chain(args.iter().cloned()).collect();
        refusals::check(&self.registry.shell, &program, &all_args, true)?;
        if name != program {
            refusals::check(&self.registry.shell, name, args, true)?;
        }
        if let Some(rule) = write {
            return Err(Failure::refused(format_args!(
                "`{name} {rule}` is a write, and this wardsh runs only reads. Ask the operator to run it"
            )));
        }
        if !is_read {
            let reads: Vec<_> = tool.reads.iter().map(|rule| format!("`{name} {rule}`")).collect();
            return Err(Failure::refused(
                match tool.reads.iter().find(|rule| parsed.may_match(rule)) {
                    Some(rule) => format!(
                        "an option makes this call ambiguous. Start with `{name} {rule}`, and put the options after it"
                    ),
                    None if reads.is_empty() => format!(
                        "the registry declares no call of {name}. Ask the operator to add one to its `reads`"
                    ),
                    None => format!(
                        "that call of {name} is not declared. You can run {}",
                        reads.join(", ")
                    ),
                },
            ));
        }
        Ok(true)
    }

    fn is_command(&self, name: &str) -> bool {
        self.shell.executable.names.contains(name.as_ref())
            && self.search.find(name.as_ref(), &self.workspace).next().is_some()
    }

    fn tool_launch(
        &self,
        name: &str,
        tool: &Tool,
        args: &[OsString],
        request: &Request,
    ) -> Result<Launch> {
        let cwd = self.route_inside("/".as_ref(), request.cwd.as_ref()).end;
        self.check_paths(args, &cwd, tool.credential.is_some())?;
        let resolved = self.tools[name].as_ref().map_err(Clone::clone)?;

        let path = programs::join(
            tool::search_order(self.search.trusted())
                .into_iter()
                .filter(|folder| self.reaches(folder)),
        );
        let mut env = environment::base(&self.registry, path, SCRATCH.as_ref(), SCRATCH);
        let shell: Option<Environment> =
            request.shell.as_ref().map(|shell| shell.iter().cloned().collect());
        environment::declare(&mut env, &tool.env, &tool.pass_env, shell.as_ref());

        let has_workspace = tool.workspace != WorkspaceAccess::None;
        let is_private_tmp =
            self.on_host(&cwd).is_some_and(|on_host| on_host != cwd && on_host.is_dir());
        let sees_cwd = is_private_tmp && request.shell.is_some()
            || self.view.shows(&cwd) && !self.guards.hides(&cwd);
        let cwd = match (has_workspace, sees_cwd) {
            (true, true) => cwd,
            (true, false) => self.workspace.root.clone(),
            (false, _) => SCRATCH.into(),
        };
        let argv = [resolved.program.clone().into()]
            .into_iter()
            .chain(tool.args.iter().map(Into::into))
            .chain(args.iter().cloned());
        let mounts = self.tool_mounts(tool.workspace, &resolved.declared);
        let plan = self.plan(
            resolved.program.clone(),
            argv.collect(),
            env,
            cwd,
            mounts,
            &resolved.declared,
        );
        Ok(Launch {
            plan: Plan { network: network(&tool.network), shims: false, ..plan },
            credential: tool
                .credential
                .as_ref()
                .zip(tool.inject.as_ref())
                .map(|(name, inject)| self.grant(name.as_ref(), inject))
                .transpose()?,
            timeout: tool.timeout.unwrap_or(self.registry.shell.timeout).0,
            max_output: tool.max_output.get() as usize,
            redact: tool.redact.clone(),
            tool: Some(name.to_owned()),
            declared: resolved.declared.clone(),
        })
    }

    fn grant(&self, name: &str, inject: &registry::Inject) -> Result<Grant> {
        let credential = self.registry.credentials[name].as_ref();
        Ok(Grant {
            name: name.to_owned(),
            source: tool::source(name, credential, &self.search, &self.workspace)?,
            key: credential.key.clone(),
            cache: credential.cache.map(|period| period.0),
            timeout: credential.timeout.map(|period| period.0),
            inject: inject.clone(),
        })
    }

    /// Finds the shell command that `wardsh run` names.
    fn command(&self, name: &OsStr, args: &[OsString], cwd: &Path) -> Result<PathBuf> {
        refusals::check(&self.registry.shell, &file_name(name.as_ref()), args, false)?;
        let candidates: Vec<PathBuf> = match name.as_encoded_bytes().contains(&b'/') {
            true => vec![cwd.join(name)],
            false => self
                .search
                .all
                .iter()
                .map(|folder| folder.join(name))
                .filter(|file| file.exists())
                .collect(),
        };
        let mut refusal = None;
        for program in candidates {
            let Some(found) = self.program_at(&program) else { continue };
            match self.judge_program(&self.shell, None, &program, &found, &|| args.to_vec()) {
                Ok(()) => return self.check_paths(args, cwd, false).map(|()| program),
                Err(failure) => refusal = refusal.or(Some(failure)),
            }
        }
        self.check_paths(&[name.to_owned()], cwd, false)?;
        Err(refusal.unwrap_or_else(|| {
            Failure::not_found(format!("{}: no such tool or program", name.display()))
        }))
    }

    fn shell_launch(
        &self,
        program: PathBuf,
        name: &OsStr,
        args: &[OsString],
        cwd: &Path,
    ) -> Launch {
        let shell = &self.registry.shell;
        let folders =
            self.search.all.iter().filter(|folder| self.reaches(folder)).map(PathBuf::as_path);
        let path = programs::join([Path::new(SHIMS)].into_iter().chain(folders));
        let mounts = self.shell_mounts(&path);
        let mut env = environment::base(&self.registry, path, &self.workspace.home, TMP);
        if self.shell_git_config() == Path::new(GIT_CONFIG) {
            env.insert("GIT_CONFIG_GLOBAL".into(), GIT_CONFIG.into());
        }
        environment::declare(&mut env, &shell.env, &shell.pass_env, None);
        let argv = [name.to_owned()].into_iter().chain(args.iter().cloned()).collect();
        Launch {
            plan: self.plan(program, argv, env, cwd.to_owned(), mounts, &self.shell),
            credential: None,
            timeout: shell.timeout.0,
            max_output: shell.max_output.get() as usize,
            redact: Redact::default(),
            tool: None,
            declared: self.shell.clone(),
        }
    }

    /// A plan with the shell's network and shims.
    fn plan(
        &self,
        program: PathBuf,
        argv: Vec<OsString>,
        env: Environment,
        cwd: PathBuf,
        mounts: Vec<Mount>,
        declared: &Declared,
    ) -> Plan {
        let shell = &self.registry.shell;
        Plan {
            program,
            argv,
            env,
            cwd,
            mounts,
            executable: declared.executable.clone(),
            network: network(&shell.network),
            shims: true,
            max_processes: shell.max_processes.get(),
            max_open_files: shell.max_open_files.get(),
        }
    }

    /// Whether a folder of the caller's PATH has anything to find in the sandbox.
    fn reaches(&self, folder: &Path) -> bool {
        self.view.shows(folder)
            || self.view.tops().any(|top| top.starts_with(folder) || folder.starts_with(top))
    }

    /// Judges a program that a process of `launch` is about to start.
    pub fn judge_start(
        &self,
        launch: &Launch,
        program: &Path,
        args: &dyn Fn() -> Vec<OsString>,
    ) -> Result<()> {
        match self
            .program_at(program)
            .filter(|(end, on_host)| on_host != end || self.view.shows(end))
        {
            Some(found) => {
                self.judge_program(&launch.declared, launch.tool.as_deref(), program, &found, args)
            }
            None => Ok(()), // the kernel will say what is wrong with it
        }
    }

    /// Where `program` leads in the sandbox, and the host's file there, if that is a program.
    fn program_at(&self, program: &Path) -> Option<(PathBuf, PathBuf)> {
        let end = self.route_inside("/".as_ref(), program).end;
        self.on_host(&end).filter(|file| is_program(file)).map(|on_host| (end, on_host))
    }

    fn judge_program(
        &self,
        declared: &Declared,
        tool: Option<&str>,
        program: &Path,
        (end, on_host): &(PathBuf, PathBuf),
        args: &dyn Fn() -> Vec<OsString>,
    ) -> Result<()> {
        let (name, real_name) = (file_name(program), file_name(end));
        // The agent's own script may be called `env` without being it.
        let mut is_misused = false;
        if on_host == end && !self.workspace.is_writable(end) {
            let args = args();
            is_misused = tool
                .and_then(|tool| self.tools[tool].as_ref().ok())
                .is_some_and(|tool| tool.misuses(end, &args));
            // Run by hand, the loader is one more way to spell its argument.
            let loaded =
                args.iter().map(Path::new).find(|arg| arg.is_absolute() && is_program(arg));
            if let Some(loaded) = loaded
                .filter(|_| real_name.starts_with("ld-linux") || real_name.starts_with("ld-musl"))
                && let Some(found) = self.program_at(loaded)
            {
                let rest = args
                    .iter()
                    .skip_while(|arg| *arg != loaded)
                    .skip(1)
                    .cloned()
                    .collect::<Vec<_>>();
                return self.judge_program(declared, tool, loaded, &found, &|| rest.clone());
            }
            refusals::check(&self.registry.shell, &name, &args, false)?;
            if real_name != name {
                refusals::check(&self.registry.shell, &real_name, &args, false)?;
            }
        }
        if !is_misused && declared.allows(end, on_host) && (on_host != end || self.view.shows(end))
        {
            return Ok(());
        }
        Err(Failure::refused(match tool {
            Some(tool) => format!(
                "the tool {tool} may not start `{name}`. The operator can add it to that tool's `runs`"
            ),
            None if self.registry.tools.contains_key(&*name) => {
                format!("`{name}` is a tool. Call it by that name alone, not by its path")
            }
            None => format!(
                "`{name}` is not a declared program. Use another, or ask the operator to add it to the shell's `commands`"
            ),
        }))
    }
}

fn network(declared: &registry::Network) -> Network {
    match declared {
        registry::Network::None => Network::None,
        registry::Network::Any => Network::Any,
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

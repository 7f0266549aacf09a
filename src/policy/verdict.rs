//! Judges one request.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::environment::{self, Environment};
use super::mounts::{GIT_CONFIG, SHIMS, TMP};
use super::programs::{self, Declared, is_program};
use super::stdin::{Offered, Stdin};
use super::tool_call::ToolCall;
use super::{Policy, refusals};
use crate::credential::Grant;
use crate::failure::{Failure, Ground, Result};
use crate::gateway::ReadOnly;
use crate::registry::catalogue::Catalogue;
use crate::registry::{Host, Redact, Repeat, Weakening};
use crate::sandbox::{Mount, Network, Plan, keeper};

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Request {
    pub call: Call,
    pub cwd: OsString,
    /// Whether `cwd` is as a sandbox sees it, which has a /tmp of its own.
    pub is_inside: bool,
    /// Whether the supervisor was there before this call, so that its survey is out of date.
    pub is_later: bool,
    /// The environment of the shell that calls, when the request comes through a shim.
    pub shell: Option<Vec<(OsString, OsString)>>,
    /// Whether the caller will show the command, and so needs it redacted.
    pub echo: bool,
    pub stdin: Offered,
}

impl Request {
    /// The first call of a supervisor, from outside any sandbox.
    pub fn new(call: Call, cwd: &Path) -> Self {
        Self {
            call,
            cwd: cwd.into(),
            is_inside: false,
            is_later: false,
            shell: None,
            echo: false,
            stdin: Offered::Nothing,
        }
    }
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub enum Call {
    /// bash, with these arguments.
    Shell(Vec<OsString>),
    /// A tool or a declared command.
    Program { name: OsString, args: Vec<OsString> },
}

impl Call {
    pub fn words(&self) -> impl Iterator<Item = &OsStr> {
        let (name, args) = match self {
            Self::Shell(args) => (OsStr::new("bash"), args),
            Self::Program { name, args } => (&**name, args),
        };
        [name].into_iter().chain(args.iter().map(|arg| &**arg))
    }

    /// As a shell would take it.
    pub fn line(&self) -> String {
        let quoted = |word: &OsStr| {
            shlex::try_quote(&word.to_string_lossy()).map_or(String::new(), Into::into)
        };
        self.words().map(quoted).collect::<Vec<_>>().join(" ")
    }
}

#[must_use]
pub enum Verdict {
    Launch(Box<Launch>),
    /// Only the gate may launch it.
    Write(Box<Write>),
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
    pub takes_input: bool,
    /// What the gateway lets it reach, and the roots that those hosts are verified by.
    pub hosts: Vec<Host>,
    pub ca_file: Option<PathBuf>,
    /// With a placeholder, which requests change nothing.
    pub read_only: ReadOnly,
    /// The tool's own settings, beside the registry's.
    pub redact: Redact,
    /// The tool's name; `None` for the shell.
    pub tool: Option<String>,
    pub is_write: bool,
    pub ground: Option<Ground>,
    /// `None` for a harness, which may start anything.
    pub starts: Option<Starts>,
}

/// What the programs that a sandbox starts are judged by.
#[derive(Clone)]
pub struct Starts {
    pub(super) declared: Arc<Declared>,
    pub(super) tool: Option<String>,
}

pub struct Write {
    pub launch: Launch,
    pub preview: Option<Launch>,
    pub check: Option<Launch>,
    pub confirmed: bool,
    pub stdin: Stdin,
    pub tool: String,
    pub action: Option<String>,
    /// The call as the ledger shows it.
    pub command: String,
    /// With its input and the contents of `files`, this is what makes two writes the same.
    pub identity: Vec<OsString>,
    /// The host's files behind the paths that it names.
    pub files: Vec<PathBuf>,
    /// Those of them that are folders which the agent can write to.
    pub folders: Vec<PathBuf>,
    /// The host's folder of the checkout that it runs in, whose branch counts too.
    pub checkout: Option<PathBuf>,
    /// Whether the write itself may change the files or the branch.
    pub changes_files: bool,
    pub repeat: Repeat,
    pub needs_approval: bool,
    pub unknown_exits: Option<Vec<u8>>,
}

impl Policy {
    pub fn judge(&self, request: &Request) -> Result<Verdict> {
        let tool = |name: &OsStr| self.registry.tools.get_key_value(name.to_str()?);
        if let Call::Program { name, args } = &request.call
            && let Some((name, tool)) = tool(name)
            && let Some(verdict) = ToolCall::new(self, name, tool.as_ref(), request).judge(args)?
        {
            return Ok(verdict);
        }
        if request.shell.is_some() {
            return Ok(Verdict::InShell);
        }
        let cwd = &self.start_folder(request.cwd.as_ref(), request.is_inside)?;
        let (program, name, args) = match &request.call {
            Call::Shell(args) => (self.bash.clone(), OsStr::new("bash"), args),
            Call::Program { name, args } => (self.command(name, args, cwd)?, &**name, args),
        };
        let ground =
            self.command_entry(&program).map(|entry| Ground::listed(&["shell", "commands"], entry));
        Ok(Verdict::Launch(
            Launch { ground, ..self.shell_launch(program, name, args, cwd)? }.into(),
        ))
    }

    /// A shell's sandbox that lasts, and runs each command that it is sent.
    pub fn session(&self, cwd: &Path, is_inside: bool) -> Result<Launch> {
        let program = Path::new(SHIMS).join("wardsh");
        let cwd = &self.start_folder(cwd, is_inside)?;
        let mut launch =
            self.shell_launch(program, keeper::NAME.as_ref(), &[self.bash.clone().into()], cwd)?;
        launch.plan.lasts = true;
        Ok(launch)
    }

    /// A shell's sandbox that lasts for as long as bash, with these arguments, does.
    pub fn interactive(&self, args: &[OsString], cwd: &Path) -> Result<Launch> {
        let cwd = &self.start_folder(cwd, false)?;
        let mut launch = self.shell_launch(self.bash.clone(), "bash".as_ref(), args, cwd)?;
        launch.plan.lasts = true;
        Ok(launch)
    }

    /// The caller's working directory, as a sandbox names it. A call is never moved to another
    /// folder, where its relative paths would mean other files.
    pub(super) fn start_folder(&self, cwd: &Path, is_inside: bool) -> Result<PathBuf> {
        let cwd = if is_inside { self.route_inside("/".as_ref(), cwd).end } else { cwd.to_owned() };
        let is_private_tmp =
            is_inside && self.on_host(&cwd).is_some_and(|host| host != cwd && host.is_dir());
        let workspace = self.workspace.root.display();
        if self.survey().guards.hides(&cwd) {
            return Err(Failure::refused(format_args!(
                "the working directory {} is a secret path. Change to another folder of the workspace {workspace}",
                cwd.display()
            )));
        }
        if !self.view.shows(&cwd) && !is_private_tmp {
            return Err(Failure::refused(format_args!(
                "the working directory {} is outside the workspace {workspace}, so a new sandbox cannot start there. \
                 Change to the workspace first",
                cwd.display()
            )));
        }
        Ok(cwd)
    }

    /// The entry of `commands` that is the likeliest to stand for `program`.
    fn command_entry(&self, program: &Path) -> Option<&str> {
        let name = file_name(program);
        let is_named = |entry: &str| {
            entry.strip_suffix('*').map_or(entry == name, |start| name.starts_with(start))
        };
        let stands_for = |entry: &&str| match entry.strip_prefix('@') {
            Some(group) => Catalogue::get()
                .groups
                .get(group)
                .is_some_and(|names| names.split_ascii_whitespace().any(is_named)),
            None if entry.contains('/') => {
                self.workspace.route(entry).is_some_and(|route| program.starts_with(route.end))
            }
            None => is_named(entry),
        };
        self.registry.shell.commands.iter().map(|entry| &**entry).find(stands_for)
    }

    pub(super) fn is_command(&self, name: &str) -> bool {
        self.shell.executable.names.contains(name.as_ref())
            && self.search.find(name.as_ref(), &self.workspace).next().is_some()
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
                Ok(()) => return self.check_paths(args, cwd, false).map(|_| program),
                Err(failure) => refusal = refusal.or(Some(failure)),
            }
        }
        self.check_paths(&[name.to_owned()], cwd, false)?;
        Err(refusal.unwrap_or_else(|| {
            Failure::not_found(format!("{}: no such tool or program", name.display()))
        }))
    }

    pub(super) fn shell_launch(
        &self,
        program: PathBuf,
        name: &OsStr,
        args: &[OsString],
        cwd: &Path,
    ) -> Result<Launch> {
        let shell = &self.registry.shell;
        let folders =
            self.search.all.iter().filter(|folder| self.reaches(folder)).map(PathBuf::as_path);
        let path = programs::join([Path::new(SHIMS)].into_iter().chain(folders));
        let mounts = self.shell_mounts(&path);
        let mut env = environment::base(&self.registry, path, &self.workspace.home, TMP);
        if self.shell_git_config() == Path::new(GIT_CONFIG) {
            env.insert("GIT_CONFIG_GLOBAL".into(), GIT_CONFIG.into());
        }
        env.insert("SHELL".into(), self.bash.clone().into());
        environment::declare(&mut env, &shell.env, &shell.pass_env, None);
        let argv = [name.to_owned()].into_iter().chain(args.iter().cloned()).collect();
        let mut launch = Launch {
            plan: self.plan(program, argv, env, cwd.to_owned(), mounts, &self.shell),
            credential: None,
            timeout: shell.timeout.0,
            max_output: shell.max_output.get() as usize,
            takes_input: true,
            hosts: Vec::new(),
            ca_file: None,
            read_only: ReadOnly::default(),
            redact: Redact::default(),
            tool: None,
            is_write: false,
            ground: None,
            starts: Some(Starts { declared: self.shell.clone(), tool: None }),
        };
        self.connect(&mut launch, &shell.network, None).map(|()| launch)
    }

    /// A plan with shims and no network.
    pub(super) fn plan(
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
            guards: self.guards(Some(true)),
            lasts: false,
            short_tmp: self.workspace.short_tmp(),
            shares_loopback: self.registry.sandbox.accept.contains(&Weakening::SharedLoopback),
            executable: declared.executable.clone(),
            network: Network::None,
            shims: true,
            max_processes: shell.max_processes.get(),
            max_open_files: shell.max_open_files.get(),
        }
    }

    /// Whether a folder of the caller's PATH has anything to find in the sandbox.
    pub(super) fn reaches(&self, folder: &Path) -> bool {
        self.view.shows(folder)
            || self.view.tops().any(|top| top.starts_with(folder) || folder.starts_with(top))
    }

    /// Judges a program that a process of a sandbox is about to start.
    pub fn judge_start(
        &self,
        starts: &Starts,
        program: &Path,
        args: &dyn Fn() -> Vec<OsString>,
    ) -> Result<()> {
        match self
            .program_at(program)
            .filter(|(end, on_host)| on_host != end || self.view.shows(end))
        {
            Some(found) => {
                self.judge_program(&starts.declared, starts.tool.as_deref(), program, &found, args)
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
        let runs = |tool: &str| {
            self.registry.tools.get(tool).into_iter().flat_map(|tool| tool.as_ref().runs.iter())
        };
        Err(match tool {
            Some(tool) => Failure::refused(format_args!(
                "the tool {tool} may not start `{name}`. The operator can add it to that tool's `runs`"
            )).on(Ground::missing(&["tools", tool, "runs"], runs(tool), name)),
            None if self.registry.tools.contains_key(&*name) => Failure::refused(format_args!(
                "`{name}` is a tool. Call it by that name alone, not by its path"
            )),
            None => Failure::refused(format_args!(
                "`{name}` is not a declared program. Use another, or ask the operator to add it to the shell's `commands`"
            )).on(Ground::missing(&["shell", "commands"], self.registry.shell.commands.iter(), name)),
        })
    }
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

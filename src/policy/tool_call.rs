//! Judges a call of a tool: a read, a write, or a shell command of the same name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::argv::{self, Arguments, Syntax};
use super::environment::{self, Environment};
use super::mounts::SCRATCH;
use super::stdin::{self, Stdin};
use super::verdict::{Call, Launch, Request, Starts, Verdict, Write, file_name};
use super::{Policy, action, git, network, programs, refusals, tool};
use crate::credential::Grant;
use crate::failure::{Failure, Ground, Result};
use crate::gateway::ReadOnly;
use crate::registry::{Action, CONFIRM, Effect, Pattern, Tool, Type, WorkspaceAccess};
use crate::sandbox::Plan;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Read,
    Write,
    /// With no credential and no network.
    Preview,
    Check,
}

/// Fills in the tool's first host, so that a preset can point its program there.
fn with_host(tool: &Tool, text: &str) -> String {
    tool.network.hosts().first().map_or(text.to_owned(), |host| host.fill(text))
}

pub struct ToolCall<'a> {
    policy: &'a Policy,
    name: &'a str,
    tool: &'a Tool,
    request: &'a Request,
    cwd: PathBuf,
    /// What the registry adds to the environment.
    declared: Environment,
}

impl<'a> ToolCall<'a> {
    pub fn new(policy: &'a Policy, name: &'a str, tool: &'a Tool, request: &'a Request) -> Self {
        let shell: Option<Environment> =
            request.shell.as_ref().map(|shell| shell.iter().cloned().collect());
        let mut declared = Environment::new();
        environment::declare(&mut declared, &Default::default(), &tool.inherit_env, None);
        let fixed =
            tool.env.iter().map(|(name, value)| (name.clone(), with_host(tool, value))).collect();
        environment::declare(&mut declared, &fixed, &tool.pass_env, shell.as_ref());
        Self {
            policy,
            name,
            tool,
            request,
            cwd: policy.route_inside("/".as_ref(), request.cwd.as_ref()).end,
            declared,
        }
    }

    /// `None` is for the shell command.
    pub fn judge(&self, args: &[OsString]) -> Result<Option<Verdict>> {
        let first = args.iter().position(|arg| arg != CONFIRM);
        let action =
            first.and_then(|at| Some((at, self.tool.actions.get_key_value(args[at].to_str()?)?)));
        match action {
            Some((at, (name, action))) => self
                .action(name, action.as_ref(), &[&args[..at], &args[at + 1..]].concat())
                .map(Some),
            None => self.pass_through(args),
        }
    }

    fn pass_through(&self, given: &[OsString]) -> Result<Option<Verdict>> {
        let Self { name, tool, policy, .. } = *self;
        let args = &Arguments::parse(given, self.syntax()).without(given, CONFIRM);
        let parsed = Arguments::parse(args, self.syntax());
        let (write, read) = match parsed.deciding_rule(&tool.writes) {
            Some(exception) if exception.starts_with('!') => (None, Some(("writes", exception))),
            write => {
                let read = tool.reads.iter().find(|rule| parsed.must_match(rule));
                (write.map(|rule| ("writes", rule)), read.map(|rule| ("reads", rule)))
            }
        };
        let (is_write, is_read) = (write.is_some(), read.is_some());
        let is_command = !is_write && !is_read && policy.is_command(name);

        // A denied option guards the credential, and the shell's own command has none.
        if let Some(rule) = tool
            .deny
            .iter()
            .find(|rule| parsed.may_match(rule) && (!is_command || argv::has_words(rule)))
        {
            return Err(Failure::refused(format_args!(
                "the registry denies `{rule}` for {name}. Leave it out, or ask the operator"
            ))
            .on(Ground::listed(&["tools", name, "deny"], rule)));
        }
        if is_command {
            return Ok(None);
        }
        self.check_refusals(args)?;
        // What might be a write is gated, but it must be a declared call in every reading too.
        if !is_read && !tool.writes.iter().any(|rule| parsed.must_match(rule)) {
            let words: Vec<_> = parsed.words(false).take(2).collect();
            let entry = if words.is_empty() { "*".into() } else { words.join(" ") };
            return Err(self.undeclared(&parsed).on(Ground::missing(
                &["tools", name, "reads"],
                tool.reads.iter(),
                entry,
            )));
        }
        let files = policy.check_paths(args, &self.cwd, tool.credential.is_some())?;
        if !tool.stdin {
            self.check_needs_no_input(&self.all_args(args))?;
        }
        if !is_write {
            self.check_read_arguments(args)?;
        }
        let mut launch = self.launch(args, if is_write { Role::Write } else { Role::Read })?;
        launch.ground =
            write.or(read).map(|(key, rule)| Ground::listed(&["tools", name, key], rule));
        if !is_write {
            return Ok(Some(Verdict::Launch(launch.into())));
        }
        let place = [policy.workspace.root.clone().into(), self.cwd.clone().into()];
        let identity = [OsString::new()].into_iter().chain(place).chain(args.iter().cloned());
        Ok(Some(Verdict::Write(
            self.write(launch, args, args.len() != given.len(), identity, files).into(),
        )))
    }

    fn undeclared(&self, parsed: &Arguments) -> Failure {
        let Self { name, tool, .. } = *self;
        let rules =
            || tool.reads.iter().chain(tool.writes.iter().filter(|rule| !rule.starts_with('!')));
        let calls: Vec<_> = rules()
            .map(|rule| &**rule)
            .chain(tool.actions.keys().map(|action| &**action))
            .map(|call| format!("`{name} {call}`"))
            .collect();
        Failure::refused(match rules().find(|rule| parsed.may_match(rule)) {
            Some(rule) => format!(
                "an option makes this call ambiguous. Start with `{name} {rule}`, and put the options after it"
            ),
            None if calls.is_empty() => format!(
                "the registry declares no call of {name}. Ask the operator to add one to its `reads`"
            ),
            None => {
                format!("that call of {name} is not declared. You can run {}", calls.join(", "))
            }
        })
    }

    fn action(&self, name: &str, action: &Action, given: &[OsString]) -> Result<Verdict> {
        let invalid = |fault: String| {
            Failure::refused(format_args!(
                "{0} {name}: {fault}. Usage: {0} {name} {1}",
                self.name,
                action.usage()
            ))
        };
        let mut bound = action::bind(action, given).map_err(invalid)?;
        self.start_folder()?;
        let mut files = Vec::new();
        for param in bound
            .values
            .keys()
            .copied()
            .filter(|param| bound.kind(param) == Type::Path)
            .collect::<Vec<_>>()
        {
            let (path, file) = self.policy.path_value(bound.values[param].as_ref(), &self.cwd)?;
            bound.values.insert(param, path.to_string_lossy().into_owned());
            files.push(file);
        }
        let launch = |template: &[String], role: Role| {
            let args = bound.argv(template).map_err(invalid)?;
            self.check_refusals(&args)?;
            self.policy.check_own_credential(&args, &self.cwd)?;
            let mut launch = self.launch(&args, role)?;
            launch
                .plan
                .env
                .insert("WARDSH_MAX_OUTPUT".into(), launch.max_output.to_string().into());
            launch.takes_input = action.stdin;
            launch.ground = Some(Ground::listed(&["tools", self.name, "actions", name], ""));
            Ok(launch)
        };
        let role = if action.effect == Effect::Read { Role::Read } else { Role::Write };
        let main = launch(action.args.as_deref().unwrap_or(&[name.to_owned()]), role)?;
        if !action.stdin {
            self.check_needs_no_input(&main.plan.argv[1..])?;
        }
        if role == Role::Read {
            return Ok(Verdict::Launch(main.into()));
        }
        let values = || {
            bound.values.iter().map(|(param, value)| OsString::from(format!("--{param}={value}")))
        };
        let call: Vec<OsString> = [name.into()].into_iter().chain(values()).collect();
        let needs_approval = action.approval.unwrap_or(self.tool.approval);
        Ok(Verdict::Write(Box::new(Write {
            action: Some(name.to_owned()),
            preview: action
                .preview
                .as_ref()
                .map(|template| launch(template, Role::Preview))
                .transpose()?,
            check: action
                .check
                .as_ref()
                .map(|template| launch(template, Role::Check))
                .transpose()?,
            repeat: action.repeat.unwrap_or(self.tool.repeat),
            needs_approval,
            stdin: Stdin::of_write(&[], action.stdin, needs_approval),
            ..self.write(main, &call, bound.confirmed, call.iter().cloned(), files)
        })))
    }

    fn write(
        &self,
        launch: Launch,
        args: &[OsString],
        confirmed: bool,
        identity: impl Iterator<Item = OsString>,
        files: Vec<PathBuf>,
    ) -> Write {
        let variables =
            self.declared.iter().flat_map(|(name, value)| [name.clone(), value.clone()]);
        let variables = [self.declared.len().to_string().into()].into_iter().chain(variables);
        Write {
            launch,
            preview: None,
            check: None,
            confirmed,
            stdin: Stdin::of_write(args, false, self.tool.approval),
            tool: self.name.to_owned(),
            action: None,
            command: Call::Program { name: self.name.into(), args: args.to_vec() }.line(),
            identity: [self.name.into()].into_iter().chain(variables).chain(identity).collect(),
            folders: files.iter().filter(|path| self.is_agents_folder(path)).cloned().collect(),
            files,
            checkout: self.checkout(),
            changes_files: self.tool.workspace == WorkspaceAccess::Write,
            repeat: self.tool.repeat,
            needs_approval: self.tool.approval,
            unknown_exits: self.tool.unknown_exits.clone(),
        }
    }

    fn is_agents_folder(&self, on_host: &Path) -> bool {
        let workspace = &self.policy.workspace;
        let is_seen =
            workspace.is_writable(on_host) && self.tool.workspace != WorkspaceAccess::None;
        (is_seen || on_host.starts_with(workspace.tmp())) && on_host.is_dir()
    }

    fn checkout(&self) -> Option<PathBuf> {
        if self.tool.workspace == WorkspaceAccess::None {
            return None;
        }
        let mut folders = self.cwd.ancestors().map_while(|folder| self.policy.visible_file(folder));
        folders.find(|folder| git::is_checkout(folder))
    }

    /// Whether the operator has lifted the built-in refusals of its program.
    fn is_not_denied(&self) -> bool {
        self.policy.registry.shell.not_denied.iter().any(|name| **name == self.program_name())
    }

    fn program_name(&self) -> String {
        file_name(self.tool.program.as_deref().unwrap_or(self.name).as_ref())
    }

    fn syntax(&self) -> Syntax<'a> {
        let mut syntax = refusals::syntax(&self.program_name());
        syntax.value_flags.extend(self.tool.value_flags.iter().map(String::as_str));
        syntax
            .plain_flags
            .extend(self.tool.plain_flags.iter().map(String::as_str).chain([CONFIRM]));
        syntax
    }

    fn all_args(&self, args: &[OsString]) -> Vec<OsString> {
        self.tool.args.iter().map(Into::into).chain(args.iter().cloned()).collect()
    }

    fn check_refusals(&self, args: &[OsString]) -> Result<()> {
        let (shell, program) = (&self.policy.registry.shell, self.program_name());
        refusals::check(shell, &program, &self.all_args(args), true)?;
        if self.name == program { Ok(()) } else { refusals::check(shell, self.name, args, true) }
    }

    fn check_needs_no_input(&self, args: &[OsString]) -> Result<()> {
        stdin::check_needs_none(self.name, &self.program_name(), args, self.request.stdin)
    }

    fn check_read_arguments(&self, args: &[OsString]) -> Result<()> {
        let Some(pattern) = &self.tool.read_arguments else { return Ok(()) };
        let pattern = Pattern::try_from(format!("^(?:{pattern})$")).map_err(Failure::error)?;
        args.iter().find(|arg| !pattern.0.is_match(arg.as_encoded_bytes())).map_or(Ok(()), |arg| {
            Err(Failure::refused(format_args!(
                "a read of {} may not have the argument {arg:?}. `wardsh tools` shows its calls",
                self.name
            )))
        })
    }

    fn launch(&self, args: &[OsString], role: Role) -> Result<Launch> {
        let Self { name, tool, policy, .. } = *self;
        let resolved = policy.tools[name].as_ref().map_err(Clone::clone)?;
        let path = programs::join(
            tool::search_order(policy.search.trusted())
                .into_iter()
                .filter(|folder| policy.reaches(folder)),
        );
        let mut env = environment::base(&policy.registry, path, SCRATCH.as_ref(), SCRATCH);
        if role == Role::Write {
            env.extend(tool.write_env.iter().map(|(name, value)| ((**name).into(), value.into())));
        }
        env.extend(self.declared.clone());
        env.extend(
            tool.read_env
                .iter()
                .filter(|_| role != Role::Write)
                .map(|(name, value)| ((**name).into(), value.into())),
        );
        let only_looks = matches!(role, Role::Preview | Role::Check);
        let workspace =
            if only_looks { tool.workspace.min(WorkspaceAccess::Read) } else { tool.workspace };

        let argv = [resolved.program.clone().into()]
            .into_iter()
            .chain(self.all_args(args))
            .chain(tool.read_args.iter().filter(|_| role == Role::Read).map(Into::into))
            .collect();
        let mounts = policy.tool_mounts(workspace, &resolved.declared);
        let plan = policy.plan(
            resolved.program.clone(),
            argv,
            env,
            self.start_folder()?,
            mounts,
            &resolved.declared,
        );
        let credential =
            tool.credential.as_ref().filter(|_| tool.inject.is_some() && role != Role::Preview);
        let mut launch = Launch {
            plan: Plan {
                shims: false,
                shares_loopback: false,
                guards: policy.guards(
                    (workspace != WorkspaceAccess::None)
                        .then_some(workspace == WorkspaceAccess::Write),
                ),
                ..plan
            },
            is_write: role == Role::Write,
            ground: None,
            hosts: Vec::new(),
            ca_file: None,
            read_only: ReadOnly {
                is_enforced: role != Role::Write,
                posts: tool.read_posts.clone(),
                graphql: tool.graphql.clone(),
                masks_secrets: role != Role::Write
                    && self.program_name() == "kubectl"
                    && !self.is_not_denied(),
            },
            credential: credential
                .map(|name| policy.grant(name.as_ref(), Some(tool)))
                .transpose()?,
            timeout: tool.timeout.unwrap_or(policy.registry.shell.timeout).0,
            max_output: tool.max_output.get() as usize,
            takes_input: tool.stdin,
            redact: tool.redact.clone(),
            tool: Some(name.to_owned()),
            starts: Some(Starts {
                declared: resolved.declared.clone(),
                tool: Some(name.to_owned()),
            }),
        };
        if role != Role::Preview {
            policy.connect(&mut launch, &tool.network, tool.ca_file.as_deref())?;
            if self.program_name() == "psql" {
                network::verify_postgres(&mut launch, tool.ca_file.is_some());
            }
        }
        Ok(launch)
    }

    fn start_folder(&self) -> Result<PathBuf> {
        match self.tool.workspace {
            WorkspaceAccess::None => Ok(SCRATCH.into()),
            _ => self.policy.start_folder(self.request.cwd.as_ref(), self.request.is_inside),
        }
    }
}

impl Policy {
    fn grant(&self, name: &str, tool: Option<&Tool>) -> Result<Grant> {
        let credential = self.registry.credentials[name].as_ref();
        let mut inject = tool.and_then(|tool| tool.inject.clone()).unwrap_or_default();
        inject.template = inject.template.zip(tool).map(|(text, tool)| with_host(tool, &text));
        let user = tool.map(|tool| tool.user.clone()).unwrap_or_default();
        let source = tool::source(name, credential, &self.search, &self.workspace)?;
        Ok(Grant { inject, user, ..Grant::new(name, credential, source) })
    }

    /// Each way in which the credential `name` is given.
    pub fn grants(&self, name: &str) -> Result<Vec<Grant>> {
        let tools = self.registry.tools.values().map(|tool| tool.as_ref());
        let uses =
            |tool: &&Tool| tool.credential.as_ref().is_some_and(|its| **its.as_ref() == *name);
        let users: Vec<_> = tools.filter(uses).map(Some).collect();
        (if users.is_empty() { vec![None] } else { users })
            .into_iter()
            .map(|tool| self.grant(name, tool))
            .collect()
    }

    /// Why the tool `name` cannot be launched.
    pub fn tool_fault(&self, name: &str) -> Option<&Failure> {
        self.tools.get(name)?.as_ref().err()
    }
}

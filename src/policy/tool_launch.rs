//! The launches of a tool's sandbox, which holds one credential.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::argv::Arguments;
use super::decision::{Authorities, Launch};
use super::exec::ExecRules;
use super::facts::HostFacts;
use super::grant::{Grant, with_first_host};
use super::guards::Files;
use super::machine::{Environment, join_path};
use super::network;
use super::paths::file_name;
use super::request::{Origin, Request};
use super::spec::{AUTHORITIES_FILE, SCRATCH, Spec};
use super::wire_rules::{Changes, WireRules};
use super::{environment, files, guards, like_shell, listener, refusals, sandbox_paths, trusted};
use crate::failure::{Result, RuleRef};
use crate::registry::{Network, Registry, SandboxKind, Tool, WorkspaceAccess};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Read,
    Write,
    /// Runs a write up to its first changing request.
    DryRun,
    /// Shows what a write would do, with no credential and no network.
    Preview,
    /// Finds out whether an action's write happened.
    Check,
}

/// One call of one tool.
pub struct ToolCall<'a> {
    pub registry: &'a Registry,
    pub facts: &'a HostFacts,
    pub request: &'a Request,
    pub name: &'a str,
    pub tool: &'a Tool,
    /// Where the paths in its arguments begin.
    pub cwd: PathBuf,
    /// What the registry adds to its environment.
    pub variables: Environment,
}

impl<'a> ToolCall<'a> {
    pub fn new(
        registry: &'a Registry,
        facts: &'a HostFacts,
        request: &'a Request,
        name: &'a str,
        tool: &'a Tool,
    ) -> Self {
        let mut variables = Environment::new();
        environment::copy(&mut variables, &tool.inherit_env, &facts.machine.variables);
        environment::copy(&mut variables, &tool.pass_env, &facts.machine.variables);
        if let Origin::Shim(shells) = &request.origin {
            environment::copy(&mut variables, &tool.pass_env, shells);
        }
        for (name, value) in &tool.env {
            variables.insert(name.to_string().into(), with_first_host(tool, value).into());
        }
        // An MCP server outlives the call that starts it.
        let cwd = if tool.mcp { &facts.machine.workspace.root } else { request.cwd.path() };
        let cwd = sandbox_paths::resolve(facts, "/".as_ref(), cwd).target;
        Self { registry, facts, request, name, tool, cwd, variables }
    }

    pub fn program_name(&self) -> String {
        file_name(self.tool.program.as_deref().unwrap_or(self.name).as_ref())
    }

    pub fn with_fixed_args(&self, args: &[OsString]) -> Vec<OsString> {
        self.tool.args.iter().map(Into::into).chain(args.iter().cloned()).collect()
    }

    /// Where its program starts.
    pub fn working_directory(&self) -> Result<PathBuf> {
        if self.tool.workspace == WorkspaceAccess::None {
            return Ok(SCRATCH.into());
        }
        if self.tool.mcp {
            return Ok(self.facts.machine.workspace.root.clone());
        }
        sandbox_paths::working_directory(self.facts, &self.request.cwd)
    }

    pub fn launch(&self, args: &[OsString], role: Role, rule: RuleRef) -> Result<Launch> {
        let Self { registry, facts, name, tool, .. } = *self;
        let installed = facts.installed.tools[name].as_ref().map_err(Clone::clone)?;
        let access = match role {
            Role::Read | Role::Write => tool.workspace,
            Role::DryRun | Role::Preview | Role::Check => tool.workspace.min(WorkspaceAccess::Read),
        };
        let mut argv = vec![installed.program.clone().into()];
        argv.extend(self.with_fixed_args(args));
        if role == Role::Read {
            argv.extend(tool.read_args.iter().map(Into::into));
        }
        let cwd = self.working_directory()?;

        let mut credential = None;
        let mut network = Network::None;
        if role != Role::Preview {
            network = tool.network.clone();
            if let Network::Hosts(hosts) = &mut network {
                hosts.extend(tool.redirects.clone());
            }
            if let Some(name) = tool.credential.as_ref().filter(|_| tool.inject.is_some()) {
                credential = Some(Grant::new(registry, &facts.machine, name.as_ref(), Some(tool))?);
            }
        }

        let mut env = self.environment(role);
        let ca_file = network::ca_file(&facts.machine, &network, tool.ca_file.as_deref())?;
        let mut authorities = ca_file.clone().map(Authorities::File);
        if credential.as_ref().is_some_and(|grant| grant.inject.placeholder) {
            authorities = Some(Authorities::Gateway);
        }
        if authorities == Some(Authorities::Gateway) {
            env.insert("PGSSLROOTCERT".into(), AUTHORITIES_FILE.into());
        }
        network::trust(&mut env, authorities.as_ref());

        let own = Launch {
            spec: Spec {
                program: installed.program.clone(),
                argv,
                env,
                cwd,
                paths: files::for_tool(facts, &installed.programs, access),
                guards: guards::of(facts, Files::Own(access)),
                copies: facts.machine.workspace.copies(),
                exec: installed.programs.allowlist.clone(),
                network,
                published_ports: Vec::new(),
                is_screened: false,
                has_shims: false,
                runs_agents_code: false,
                is_persistent: false,
                may_share_loopback: false,
                short_tmp: facts.machine.workspace.short_tmp(),
                max_processes: registry.shell.max_processes.get(),
                max_open_files: registry.shell.max_open_files.get(),
            },
            tool: Some(name.to_owned()),
            files: Files::Own(access),
            mcp: None,
            refuses_metadata: false,
            credential,
            services: Vec::new(),
            exec_rules: Some(ExecRules::for_tool(name, installed)),
            takes_input: tool.stdin,
            timeout: tool.timeout.unwrap_or(registry.shell.timeout).0,
            max_output: tool.max_output.get() as usize,
            redact: tool.redact.clone(),
            wire_rules: self.wire_rules(args, role, ca_file.clone()),
            ca_file,
            authorities,
            downloads: Vec::new(),
            rule: Some(rule),
        };
        listener::check(registry, facts, &own)?;
        if tool.sandbox == SandboxKind::Own || matches!(role, Role::Preview | Role::Check) {
            return Ok(own);
        }
        let mut launch =
            like_shell::launch(registry, facts, self.request, own, self.variables_for(role))?;
        if role == Role::DryRun {
            like_shell::make_read_only(&mut launch.spec, &facts.machine.home);
        }
        Ok(launch)
    }

    fn environment(&self, role: Role) -> Environment {
        let machine = &self.facts.machine;
        let mut folders: Vec<&Path> = machine.trusted_folders().collect();
        folders.retain(|folder| sandbox_paths::has_programs_of(self.facts, folder));
        folders.sort_by_key(|folder| trusted::is_version_managers(folder));
        let mut env = environment::base(machine, join_path(folders), SCRATCH.as_ref(), SCRATCH);
        env.extend(self.variables_for(role));
        env
    }

    fn variables_for(&self, role: Role) -> Environment {
        let mut env = Environment::new();
        let is_write = matches!(role, Role::Write | Role::DryRun);
        if is_write {
            environment::set(&mut env, &self.tool.write_env);
        }
        env.extend(self.variables.clone());
        if !is_write {
            environment::set(&mut env, &self.tool.read_env);
        }
        env
    }

    fn wire_rules(&self, args: &[OsString], role: Role, ca_file: Option<PathBuf>) -> WireRules {
        let Self { registry, tool, .. } = *self;
        let is_kubernetes = self.program_name() == "kubectl";
        let is_apply = is_kubernetes
            && Arguments::parse(args, refusals::syntax("kubectl")).must_match("apply");
        let keeper = if is_kubernetes { "kubectl" } else { "aws" };
        WireRules {
            hosts: tool.network.hosts().to_vec(),
            redirects: tool.redirects.clone(),
            ca_file,
            has_own_ca_file: tool.ca_file.is_some(),
            changes: match role {
                Role::Write => Changes::Gated,
                Role::DryRun => Changes::Held,
                Role::Read | Role::Preview | Role::Check => Changes::Refused,
            },
            url_paths: tool.url_paths.clone(),
            read_posts: tool.read_posts.clone(),
            graphql: tool.graphql.clone(),
            is_kubernetes,
            withholds_secrets: !registry.shell.not_denied.iter().any(|name| **name == *keeper),
            needs_secrets: role == Role::Write && is_apply,
            is_for_model: false,
        }
    }
}

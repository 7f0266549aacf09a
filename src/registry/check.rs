//! Checks what must hold between the registry's keys. Each value has checked itself already.

use toml::Spanned;

use super::catalogue::Catalogue;
use super::check_action::{check_action, check_param};
use super::fault::{Conflict, Fault};
use super::hosts::{Host, Network};
use super::schema::{
    AWS_FIELDS, Credential, Inject, Preview, Registry, SandboxKind, Tool, WorkspaceAccess,
};
use super::service::Service;
use super::values::{Location, Name, Pattern, Variable};

/// Of one list of programs.
const MAX_UNKNOWN_GROUPS: usize = 100;

/// `registry` was parsed from `text`.
pub fn check(registry: &Registry, text: &str) -> Vec<Fault> {
    let mut checker = Checker { registry, text, faults: Vec::new() };
    checker.version();
    checker.groups(&registry.shell.commands, 0);
    checker.passed_variables(&registry.shell.pass_env);
    for harness in registry.harnesses.values() {
        checker.passed_variables(&harness.pass_env);
    }
    for (name, credential) in &registry.credentials {
        checker.table("credential", name, credential, check_source);
        checker.table("credential", name, credential, |it| check_section(registry, name, it));
    }
    checker.published_ports();
    checker.ledger();
    checker.audit();
    for (name, tool) in &registry.tools {
        checker.tool(name, tool);
    }
    for (name, service) in &registry.services {
        checker.usable_credential(&service.as_ref().credential);
        checker.table("service", name, service, |it| check_service(registry, it));
    }
    checker.faults
}

struct Checker<'a> {
    registry: &'a Registry,
    text: &'a str,
    faults: Vec<Fault>,
}

impl Checker<'_> {
    /// Runs `check` on the `table` that declares the `kind` of thing that is called `name`.
    fn table<T>(
        &mut self,
        kind: &str,
        name: &str,
        table: &Spanned<T>,
        check: impl FnOnce(&T) -> Result<(), Conflict>,
    ) {
        if let Err(conflict) = check(table.as_ref()) {
            self.faults.push(conflict.in_table(kind, name, table.span()));
        }
    }

    fn audit(&mut self) {
        if self.registry.audit.syslog.as_ref().is_some_and(|socket| socket.is_relative()) {
            let at = self.text.find("syslog").unwrap_or(0);
            self.faults.push(Fault::new(at..at, "give `syslog` a full path, such as \"/dev/log\""));
        }
    }

    fn version(&mut self) {
        match &self.registry.version {
            None => {
                let fault = Fault::new(0..0, "add `version = 1` as the first line");
                self.faults.push(fault.for_lack_of(&["version"]));
            }
            Some(version) if *version.as_ref() != 1 => {
                let fix = "this wardsh reads `version = 1`; write that, or upgrade wardsh";
                self.faults.push(Fault::new(version.span(), fix));
            }
            Some(_) => {}
        }
    }

    /// The agent's server would get whatever is meant for the one that is declared there.
    fn published_ports(&mut self) {
        let Registry { shell, tools, services, .. } = self.registry;
        let tools = tools.values().map(Spanned::get_ref);
        let of_tools = tools.flat_map(|tool| tool.network.hosts().iter().chain(&tool.redirects));
        let of_services = services.values().flat_map(|service| &service.as_ref().network);
        let declared =
            of_tools.chain(of_services).chain(shell.network.hosts()).chain(&shell.downloads);
        let is_local =
            |host: &&Host| host.is_loopback() || host.name.rsplit('.').next() == Some("localhost");
        let is_published = |port| shell.publish.iter().any(|published| published.get() == port);
        if let Some(host) = declared.filter(is_local).find(|host| is_published(host.port)) {
            let at = self.text.find("publish").map_or(0..0, |start| start..start + "publish".len());
            let fix = format!(
                "{host} is a declared host, and the shell's server would take its place; publish another port"
            );
            self.faults.push(Fault::new(at, fix));
        }
    }

    fn ledger(&mut self) {
        let ledger = &self.registry.ledger;
        if let Some(credential) = &ledger.credential {
            self.credential_exists(credential);
        } else if let Some(ca_file) = &ledger.ca_file {
            let fix = "without a `credential` that holds a URL the ledger is local; add one, or \
                       remove `ca_file`";
            self.faults.push(Fault::new(ca_file.span(), fix));
        }
    }

    fn tool(&mut self, name: &Name, table: &Spanned<Tool>) {
        let tool = table.as_ref();
        if let Some(credential) = &tool.credential {
            self.usable_credential(credential);
        }
        self.table("tool", name, table, |tool| check_tool(name, tool));
        self.groups(&tool.runs, table.span().start);
        self.passed_variables(&tool.pass_env);
        self.passed_variables(&tool.inherit_env);
        for (name, action) in &tool.actions {
            self.table("action", name, action, check_action);
            for (name, param) in &action.as_ref().params {
                self.table("parameter", name, param, |param| check_param(name, param));
            }
        }
    }

    fn usable_credential(&mut self, name: &Spanned<Name>) {
        self.credential_exists(name);
        if self.registry.ledger.credential.as_ref() == Some(name) {
            let fix = "with the ledger's credential the agent could approve its own writes; \
                       name another";
            self.faults.push(Fault::new(name.span(), fix));
        }
    }

    fn credential_exists(&mut self, name: &Spanned<Name>) {
        let credentials = &self.registry.credentials;
        if !credentials.contains_key(name.as_ref()) {
            let fix = format!("there is no such credential: add [credentials.{name}]");
            self.faults
                .push(Fault::new(name.span(), fix).suggest(name.as_ref(), credentials.keys()));
        }
    }

    /// Each `@group` among `programs` must exist. They are written somewhere after the byte `from`.
    fn groups(&mut self, programs: &[Location], from: usize) {
        let groups = &Catalogue::get().groups;
        let unknown = programs
            .iter()
            .filter(|entry| entry.strip_prefix('@').is_some_and(|name| !groups.contains_key(name)));
        for entry in unknown.take(MAX_UNKNOWN_GROUPS) {
            let known: Vec<_> = groups.keys().map(|name| format!("@{name}")).collect();
            let fix = format!("there is no group {entry}: use one of {}", known.join(", "));
            let span = find_quoted(self.text, from, entry).unwrap_or(from..from);
            self.faults.push(Fault::new(span, fix).suggest(entry, known));
        }
    }

    /// Passing a credential's variable would put its value in a sandbox that was not given it.
    fn passed_variables(&mut self, variables: &[Spanned<Variable>]) {
        for variable in variables {
            let holder = self.registry.credentials.iter().find(|(_, credential)| {
                credential.as_ref().env.as_ref().is_some_and(|env| env.contains(variable.as_ref()))
            });
            if let Some((name, _)) = holder {
                let fix =
                    format!("{variable} holds the credential `{name}`: take it out of this list");
                self.faults.push(Fault::new(variable.span(), fix));
            }
        }
    }
}

/// Where `string` stands in quotes in `text`, after the byte `from`.
fn find_quoted(text: &str, from: usize, string: &str) -> Option<std::ops::Range<usize>> {
    let rest = text.get(from..)?;
    let offset =
        rest.find(&format!("\"{string}\"")).or_else(|| rest.find(&format!("'{string}'")))?;
    Some(from + offset..from + offset + string.len() + 2)
}

fn check_source(credential: &Credential) -> Result<(), Conflict> {
    let Credential { env, file, command, cache, timeout, .. } = credential;
    if !is_exactly_one([env.is_some(), file.is_some(), command.is_some()]) {
        let fix = "give exactly one of `env`, `file` and `command`";
        return Err(Conflict::for_lack_of(&["env", "file", "command"], fix));
    }
    if env.as_ref().is_some_and(|names| names.is_empty()) {
        return Err(Conflict::for_lack_of(&["env"], "name a variable in `env`"));
    }
    if command.as_ref().is_some_and(Vec::is_empty) {
        return Err(Conflict::for_lack_of(&["command"], "name a program in `command`"));
    }
    if command.is_none() && (cache.is_some() || timeout.is_some()) {
        let fix = "`cache` and `timeout` go with `command`; remove them";
        return Err(Conflict::for_lack_of(&["command"], fix));
    }
    Ok(())
}

fn check_section(
    registry: &Registry,
    name: &Name,
    credential: &Credential,
) -> Result<(), Conflict> {
    let Some(section) = &credential.section else { return Ok(()) };
    if section.is_empty() || section.starts_with('[') {
        return Err(Conflict::new("give `section` a name, without the brackets"));
    }
    if credential.env.as_ref().is_some_and(|names| names.len() > 1) {
        return Err(Conflict::new("a list of variables has no sections; remove `section`"));
    }
    // With no key to look up in the section, a tool would get the whole file, with every section.
    if credential.key.is_none() && is_used_whole(registry, name) {
        let fix = "`section` goes with `key`, or with a tool's `inject.fields`; add a `key`";
        return Err(Conflict::for_lack_of(&["key"], fix));
    }
    Ok(())
}

/// Whether the ledger or a tool takes the credential `name` as one value, and not as fields.
fn is_used_whole(registry: &Registry, name: &Name) -> bool {
    let names_it = |used: &Option<Spanned<Name>>| used.as_ref().map(Spanned::get_ref) == Some(name);
    let takes_it_whole = |tool: &Tool| {
        names_it(&tool.credential) && tool.inject.as_ref().is_some_and(|it| it.fields.is_empty())
    };
    names_it(&registry.ledger.credential)
        || registry.tools.values().map(Spanned::get_ref).any(takes_it_whole)
}

fn check_tool(name: &str, tool: &Tool) -> Result<(), Conflict> {
    if name == "wardsh" {
        return Err(Conflict::new("that name is taken; choose another"));
    }
    match (&tool.credential, &tool.inject) {
        (Some(_), Some(inject)) => check_inject(inject, tool)?,
        (Some(_), None) => {
            let fix = "say how it takes its credential, as in inject = { env = \"NAME\" }";
            return Err(Conflict::for_lack_of(&["inject"], fix));
        }
        (None, Some(_)) => {
            let fix = "name its `credential`, or remove `inject`";
            return Err(Conflict::for_lack_of(&["credential"], fix));
        }
        (None, None) => {}
    }
    if tool.preset.as_deref() == Some("psql") && !tool.has_placeholder() {
        let fix = "only the gateway keeps psql's reads from writing; set placeholder = true in \
                   `inject`, or remove `inject`";
        return Err(Conflict::for_lack_of(&["inject", "placeholder"], fix));
    }
    check_keys_of_wire(tool)?;
    check_mcp(tool)?;
    if tool.sandbox == SandboxKind::Shell && tool.workspace != WorkspaceAccess::Write {
        let fix = "the shell's sandbox can write to the workspace; add workspace = \"write\"";
        return Err(Conflict::for_lack_of(&["workspace"], fix));
    }
    if let Some(pattern) =
        tool.url_paths.iter().find(|it| glob::Pattern::new(it.trim_start_matches('!')).is_err())
    {
        return Err(Conflict::new(format!("{pattern:?} in `url_paths` is no pattern; fix it")));
    }
    if !tool.read_arguments.as_deref().is_none_or(Pattern::is_well_formed) {
        return Err(Conflict::new("`read_arguments` is no regular expression; fix it"));
    }
    Ok(())
}

/// These keys tell one start of a program from another, and a server is started once for all its calls.
fn check_mcp(tool: &Tool) -> Result<(), Conflict> {
    let keys = [
        ("preset", tool.preset.is_some()),
        ("actions", !tool.actions.is_empty()),
        ("preview", tool.preview == Preview::Wire),
        ("sandbox", tool.sandbox == SandboxKind::Shell),
        ("read_args", !tool.read_args.is_empty()),
        ("read_arguments", tool.read_arguments.is_some()),
        ("read_env", !tool.read_env.is_empty()),
        ("write_env", !tool.write_env.is_empty()),
    ];
    match keys.into_iter().find(|(_, is_set)| *is_set && tool.mcp) {
        Some((key, _)) => Err(Conflict::new(format!("an MCP server takes no `{key}`; remove it"))),
        None => Ok(()),
    }
}

/// Without a placeholder the gateway cannot read a connection, and these would guard nothing.
fn check_keys_of_wire(tool: &Tool) -> Result<(), Conflict> {
    let keys = [
        ("preview = \"wire\"", tool.preview == Preview::Wire),
        ("branches", tool.branches.is_some()),
        ("redirects", !tool.redirects.is_empty()),
        ("url_paths", !tool.url_paths.is_empty()),
        ("sandbox = \"shell\"", tool.sandbox == SandboxKind::Shell),
    ];
    match keys.into_iter().find(|(_, is_set)| *is_set && !tool.has_placeholder()) {
        Some((key, _)) => Err(Conflict::for_lack_of(
            &["inject", "placeholder"],
            format!(
                "`{key}` needs the gateway to read every request, which it does only for a tool \
                 with a placeholder; set placeholder = true in `inject`, or remove the key"
            ),
        )),
        None => Ok(()),
    }
}

fn check_inject(inject: &Inject, tool: &Tool) -> Result<(), Conflict> {
    let has_fields = !inject.fields.is_empty();
    if !is_exactly_one([!inject.env.is_empty(), inject.file.is_some(), has_fields]) {
        let fix = "give `inject` exactly one of `env`, `file` and `fields`";
        return Err(Conflict::for_lack_of(&["env", "file", "fields"], fix));
    }
    if has_fields && inject.template.is_some() {
        return Err(Conflict::new("`fields` takes no `template`; remove one"));
    }
    let has_field = |name: &&str| inject.fields.contains_key(*name);
    if has_fields
        && inject.placeholder
        && !AWS_FIELDS[..2].iter().map(|(name, _)| name).all(has_field)
    {
        return Err(Conflict::new(
            "`fields` takes a `placeholder` only for AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; \
             remove one",
        ));
    }
    if inject.placeholder && tool.network.hosts().is_empty() {
        let fix = "a placeholder is swapped only towards declared hosts: add network = [\"HOST\"]";
        return Err(Conflict::for_lack_of(&["network"], fix));
    }
    let names_place = !inject.header.is_empty() || inject.query.is_some() || inject.path.is_some();
    if names_place && !inject.placeholder {
        let fix = "`header`, `query` and `path` go with placeholder = true";
        return Err(Conflict::for_lack_of(&["placeholder"], fix));
    }
    check_path(inject.path.as_deref())
}

fn check_path(path: Option<&str>) -> Result<(), Conflict> {
    if path.is_some_and(|path| !path.starts_with('/') || path.matches("{value}").count() != 1) {
        return Err(Conflict::new("write `path` as the start of a path, like \"/bot{value}/\""));
    }
    Ok(())
}

fn check_service(registry: &Registry, service: &Service) -> Result<(), Conflict> {
    if service.network.is_empty() {
        return Err(Conflict::new("name its hosts, as in network = [\"HOST\"]"));
    }
    if registry.shell.network == Network::Any {
        return Err(Conflict::new(
            "with network = \"any\" the shell's connections pass no gateway; list the shell's hosts",
        ));
    }
    check_path(service.path.as_deref())
}

fn is_exactly_one(conditions: [bool; 3]) -> bool {
    conditions.into_iter().filter(|&holds| holds).count() == 1
}

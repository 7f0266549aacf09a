//! Decides a call of a tool that is an MCP server: `TOOL NAME --param value`, or `TOOL --list`.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::again::Again;
use super::argv::{self, Arguments, Syntax};
use super::decision::{Decided, Decision, Launch, McpCall, Write};
use super::named_paths;
use super::request::Origin;
use super::request_limits::RequestLimits;
use super::stdin::Stdin;
use super::tool_launch::{Role, ToolCall};
use super::tool_write::{self, WriteParts};
use super::wire_rules::Changes;
use crate::failure::{Failure, Result, RuleRef};
use crate::registry::{AGAIN, CONFIRM, Effect, Rule, Tool};

pub const LIST: &str = "--list";
/// A list that wardsh reads itself must not be cut.
const MAX_LISTING: usize = 16 << 20;

#[derive(Default)]
struct Parsed {
    name: Option<String>,
    params: BTreeMap<String, Vec<Option<String>>>,
    is_confirmed: bool,
    again: Again,
}

/// What the registry makes of the server's tool `name`. The server's own hints decide nothing.
pub fn effect_of<'t>(tool: &'t Tool, name: &str) -> Option<(Effect, &'t Rule)> {
    let words = [name.into()];
    let parsed = Arguments::parse(&words, Syntax::default());
    if name.starts_with('-') || tool.deny.iter().any(|rule| parsed.may_match(rule)) {
        return None;
    }
    match parsed.deciding_rule(&tool.writes) {
        Some(rule) if argv::is_exception(rule) => Some((Effect::Read, rule)),
        Some(rule) => Some((Effect::Write, rule)),
        None => {
            tool.reads.iter().find(|rule| parsed.must_match(rule)).map(|rule| (Effect::Read, rule))
        }
    }
}

pub fn decide(call: &ToolCall, args: &[OsString]) -> Result<Decision> {
    let ToolCall { registry, facts, name: server, tool, .. } = *call;
    if args.is_empty() || args == [LIST] || args == ["--help"] {
        let mut launch =
            launch(call, McpCall::List, RuleRef::listed(&["tools", server, "mcp"], "true"))?;
        if matches!(call.request.origin, Origin::Listing) {
            launch.max_output = MAX_LISTING;
        }
        return Ok(Decision::Run(Decided::new(launch)));
    }
    let usage = |fault: String| {
        Failure::refused(format_args!(
            "{fault}. Usage: {server} NAME [--PARAMETER VALUE]..., where `{server} {LIST}` has the names"
        ))
    };
    let Parsed { name, params, is_confirmed, again } = parse(args).map_err(usage)?;
    let name = name.ok_or_else(|| usage("name one of its tools".into()))?;
    let Some((effect, rule)) = effect_of(tool, &name) else {
        let missing = RuleRef::missing(&["tools", server, "writes"], tool.writes.iter(), &name);
        return Err(usage(format!("the registry does not allow `{name}` of {server}")).on(missing));
    };
    let mut words = vec![OsString::from(&name)];
    for (param, values) in &params {
        let word =
            |value: &Option<String>| format!("--{param}={}", value.as_deref().unwrap_or("true"));
        words.extend(values.iter().map(word).map(OsString::from));
    }
    let is_denied = |rule: &&Rule| Arguments::parse(&words, Syntax::default()).may_match(rule);
    if let Some(rule) = tool.deny.iter().find(is_denied) {
        return Err(usage(format!("the registry denies `{rule}` for {server}"))
            .on(RuleRef::listed(&["tools", server, "deny"], rule)));
    }
    named_paths::check_own_credential(registry, facts, &words, &call.cwd)?;

    let key = if effect == Effect::Read { "reads" } else { "writes" };
    let rule = RuleRef::listed(&["tools", server, key], rule);
    let wanted = McpCall::Tool { name: name.clone(), params };
    if effect == Effect::Read {
        return Ok(Decision::Run(Decided::new(launch(call, wanted, rule)?)));
    }
    let parts = WriteParts {
        launch: &|_| launch(call, wanted.clone(), rule.clone()),
        preview: None,
        words: &words,
        identity: [&[facts.machine.workspace.root.clone().into()], &words[..]].concat(),
        files: Vec::new(),
        needs_approval: tool.approval,
        limits: RequestLimits::new(server, tool, None),
    };
    Ok(Decision::Write(Decided::new(Write {
        action: Some(name),
        is_confirmed,
        again,
        stdin: Stdin::of_write(&[], false, false),
        ..tool_write::describe(call, parts)?
    })))
}

/// One sandbox serves all its calls, so a read's launch differs from a write's only in `wanted`.
fn launch(call: &ToolCall, wanted: McpCall, rule: RuleRef) -> Result<Launch> {
    let mut launch = call.launch(&[], Role::Read, rule)?;
    launch.spec.is_persistent = true;
    launch.takes_input = false;
    launch.wire_rules.changes = Changes::PerCall;
    launch.mcp = Some(wanted);
    Ok(launch)
}

/// Only the server knows which parameters are flags. So one that no value follows gets `None`.
fn parse(args: &[OsString]) -> std::result::Result<Parsed, String> {
    let args: Option<Vec<_>> = args.iter().map(|arg| arg.to_str()).collect();
    let mut args = args.ok_or("an argument is not UTF-8")?.into_iter().peekable();
    let mut parsed = Parsed::default();
    while let Some(arg) = args.next() {
        match arg.strip_prefix("--") {
            _ if arg == CONFIRM => parsed.is_confirmed = true,
            _ if arg.starts_with(AGAIN) => parsed.again.add(arg)?,
            None if parsed.name.is_none() => parsed.name = Some(arg.into()),
            None => return Err(format!("`{arg:.80}` follows no parameter")),
            Some(option) => {
                let (param, value) = match option.split_once('=') {
                    Some((param, value)) => (param, Some(value)),
                    None => (option, args.next_if(|next| !next.starts_with("--"))),
                };
                parsed.params.entry(param.into()).or_default().push(value.map(Into::into));
            }
        }
    }
    Ok(parsed)
}

//! Decides what a call of a tool is: a read, a write, a refusal, or a shell command of the same name.

use std::ffi::OsString;

use super::again::{self, Again};
use super::argv::{self, Arguments, Syntax};
use super::decision::{Decided, Decision, Launch, Write};
use super::request_limits::RequestLimits;
use super::stdin::{self, Stdin};
use super::tool_launch::{Role, ToolCall};
use super::tool_write::{self, WriteParts};
use super::{action, mcp_call, named_paths, refusals, services};
use crate::failure::{Failure, Result, RuleRef};
use crate::registry::{AGAIN, Action, CONFIRM, Effect, Pattern, Rule, Type};

/// `None` if the call is for the shell command of that name.
pub fn decide(call: &ToolCall, args: &[OsString]) -> Result<Option<Decision>> {
    let args = &again::joined(args);
    if call.tool.mcp {
        check_workspace(call)?;
        return mcp_call::decide(call, args).map(Some);
    }
    if let Some(at) = args.iter().position(|arg| !is_for_gate(&arg.to_string_lossy()))
        && let Some((name, action)) =
            args[at].to_str().and_then(|name| call.tool.actions.get_key_value(name))
    {
        let other_args = [&args[..at], &args[at + 1..]].concat();
        return decide_action(call, name, action.as_ref(), &other_args).map(Some);
    }
    decide_by_rules(call, args)
}

fn is_for_gate(argument: &str) -> bool {
    argument == CONFIRM || argument.starts_with(AGAIN)
}

/// For a call whose arguments go to the program as they are.
fn decide_by_rules(call: &ToolCall, given: &[OsString]) -> Result<Option<Decision>> {
    let ToolCall { registry, facts, name, tool, .. } = *call;
    let (for_gate, args) = &Arguments::parse(given, syntax(call)).take_options(given, is_for_gate);
    let is_confirmed = for_gate.iter().any(|option| option == CONFIRM);
    let parsed = Arguments::parse(args, syntax(call));
    let declared = declaration(call, args, is_confirmed);
    let is_shell_command = declared.is_none() && is_shell_command(call);

    // A denied option guards the credential, and the shell's own command has none.
    let is_denied =
        |rule: &&Rule| parsed.may_match(rule) && (!is_shell_command || argv::has_words(rule));
    if let Some(rule) = tool.deny.iter().find(is_denied) {
        return Err(Failure::refused(format_args!(
            "the registry denies `{rule}` for {name}. Leave it out, or ask the operator"
        ))
        .on(RuleRef::listed(&["tools", name, "deny"], rule)));
    }
    if is_shell_command {
        return Ok(None);
    }
    check_workspace(call)?;
    check_refusals(call, args)?;
    // What might be a write is gated, but it must be a declared call in every reading too.
    let is_certain =
        tool.reads.iter().chain(tool.writes.iter()).any(|rule| parsed.must_match(rule));
    let Some((effect, rule)) = declared.filter(|(effect, _)| *effect == Effect::Read || is_certain)
    else {
        return Err(undeclared(call, &parsed));
    };

    if tool.credential.is_some() {
        named_paths::check_not_expanded(args)?;
        named_paths::check_own_credential(registry, facts, args, &call.cwd)?;
    }
    let files = named_paths::check(registry, facts, args, &call.cwd)?;
    if !tool.stdin {
        check_needs_no_input(call, args)?;
    }
    if effect == Effect::Read {
        check_read_arguments(call, args)?;
        return Ok(Some(Decision::Run(Decided::new(call.launch(args, Role::Read, rule)?))));
    }

    let mut again = Again::default();
    for option in for_gate.iter().filter(|option| *option != CONFIRM) {
        again.add(option).map_err(Failure::refused)?;
    }
    // No action has an empty name, so this identity is never an action's.
    let mut identity =
        vec![OsString::new(), facts.machine.workspace.root.clone().into(), call.cwd.clone().into()];
    identity.extend(args.iter().cloned());
    let parts = WriteParts {
        launch: &|role| call.launch(args, role, rule.clone()),
        preview: None,
        words: args,
        identity,
        files,
        needs_approval: tool.approval,
        limits: RequestLimits::new(name, tool, Some(&parsed)),
    };
    let write = Write { is_confirmed, again, ..tool_write::describe(call, parts)? };
    Ok(Some(Decision::Write(Decided::new(write))))
}

/// The entry of `writes` or `reads` that the call falls under.
fn declaration(
    call: &ToolCall,
    args: &[OsString],
    is_confirmed: bool,
) -> Option<(Effect, RuleRef)> {
    let listed = |key: &str, rule: &Rule| RuleRef::listed(&["tools", call.name, key], rule);
    // An entry of `writes` may have `--confirm` in it, where only the caller knows what a call is.
    let mut as_called = args.to_vec();
    if is_confirmed {
        as_called.insert(0, CONFIRM.into());
    }
    if let Some(rule) = Arguments::parse(&as_called, syntax(call)).deciding_rule(&call.tool.writes)
    {
        let effect = if argv::is_exception(rule) { Effect::Read } else { Effect::Write };
        return Some((effect, listed("writes", rule)));
    }
    let parsed = Arguments::parse(args, syntax(call));
    let rule = call.tool.reads.iter().find(|rule| parsed.must_match(rule))?;
    Some((Effect::Read, listed("reads", rule)))
}

fn is_shell_command(call: &ToolCall) -> bool {
    call.facts.installed.shell.names.contains(call.name.as_ref())
        && call.facts.machine.trusted_programs(call.name).next().is_some()
}

fn undeclared(call: &ToolCall, parsed: &Arguments) -> Failure {
    let ToolCall { name, tool, .. } = *call;
    let rules = tool.reads.iter().chain(tool.writes.iter()).map(|rule| &**rule);
    let rules: Vec<&str> = rules.filter(|rule| !argv::is_exception(rule)).collect();
    let actions = tool.actions.keys().map(|action| &**action);
    let calls: Vec<_> =
        rules.iter().copied().chain(actions).map(|call| format!("`{name} {call}`")).collect();
    let reason = if let Some(rule) = rules.iter().find(|rule| parsed.may_match(rule)) {
        format!(
            "an option makes this call ambiguous. Start with `{name} {rule}`, and put the options after it"
        )
    } else if calls.is_empty() {
        format!("the registry declares no call of {name}. Ask the operator to declare one")
    } else {
        format!("that call of {name} is not declared. You can run {}", calls.join(", "))
    };
    let words: Vec<_> = parsed.words(false).take(2).collect();
    let entry = if words.is_empty() { "*".into() } else { words.join(" ") };
    // Nobody knows what the call does, so the remedy puts it behind the gate.
    Failure::refused(reason).on(RuleRef::missing(
        &["tools", name, "writes"],
        tool.writes.iter(),
        entry,
    ))
}

fn decide_action(
    call: &ToolCall,
    name: &str,
    action: &Action,
    given: &[OsString],
) -> Result<Decision> {
    let ToolCall { registry, facts, tool, .. } = *call;
    let invalid = |fault: String| {
        Failure::refused(format_args!(
            "{0} {name}: {fault}. Usage: {0} {name} {1}",
            call.name,
            action.usage()
        ))
    };
    check_workspace(call)?;
    let mut bound = action::bind(action, given).map_err(invalid)?;
    call.working_directory()?;
    let mut files = Vec::new();
    for (param, value) in &mut bound.values {
        if action.params[*param].as_ref().kind == Type::Path {
            let path = named_paths::path_value(registry, facts, value.as_ref(), &call.cwd)?;
            *value = path.in_sandbox.to_string_lossy().into_owned();
            files.push(path.on_host);
        }
    }

    let launch = |template: &[String], role: Role| -> Result<Launch> {
        let args = bound.argv(template).map_err(invalid)?;
        check_refusals(call, &args)?;
        // Its other values are text, even where they look like the paths of secrets.
        named_paths::check_own_credential(registry, facts, &args, &call.cwd)?;
        if !action.stdin && matches!(role, Role::Read | Role::Write) {
            check_needs_no_input(call, &args)?;
        }
        let mut launch =
            call.launch(&args, role, RuleRef::listed(&["tools", call.name, "actions", name], ""))?;
        launch.spec.env.insert("WARDSH_MAX_OUTPUT".into(), launch.max_output.to_string().into());
        launch.takes_input = action.stdin;
        Ok(launch)
    };
    let default_template = [name.to_owned()];
    let template = action.args.as_deref().unwrap_or(&default_template);
    if action.effect == Effect::Read {
        return Ok(Decision::Run(Decided::new(launch(template, Role::Read)?)));
    }

    let optional = |template: &Option<Vec<String>>, role: Role| {
        template.as_ref().map(|template| launch(template, role)).transpose()
    };
    let mut words = vec![OsString::from(name)];
    words.extend(bound.values.iter().map(|(param, value)| format!("--{param}={value}").into()));
    let needs_approval = action.approval.unwrap_or(tool.approval);
    let parts = WriteParts {
        launch: &|role| launch(template, role),
        preview: optional(&action.preview, Role::Preview)?,
        words: &words,
        identity: words.clone(),
        files,
        needs_approval,
        limits: RequestLimits::new(call.name, tool, None),
    };
    Ok(Decision::Write(Decided::new(Write {
        action: Some(name.to_owned()),
        check: optional(&action.check, Role::Check)?.map(Decided::new),
        is_confirmed: bound.confirmed,
        again: bound.again.clone(),
        repeat: action.repeat.unwrap_or(tool.repeat),
        stdin: Stdin::of_write(&[], action.stdin, needs_approval),
        ..tool_write::describe(call, parts)?
    })))
}

fn syntax<'a>(call: &ToolCall<'a>) -> Syntax<'a> {
    let mut syntax = refusals::syntax(&call.program_name());
    syntax.value_flags.extend(call.tool.value_flags.iter().map(String::as_str));
    syntax.plain_flags.extend(call.tool.plain_flags.iter().map(String::as_str));
    syntax.plain_flags.push(CONFIRM);
    syntax
}

fn check_workspace(call: &ToolCall) -> Result<()> {
    let ToolCall { name, tool, facts, .. } = *call;
    if services::is_here(tool.workspaces.as_deref(), &facts.machine) {
        return Ok(());
    }
    let root = facts.machine.workspace.root.display();
    let listed = tool.workspaces.iter().flatten();
    Err(Failure::refused(format_args!(
        "{name} may be called only in its `workspaces`, and {root} is none of them. Ask the operator"
    ))
    .on(RuleRef::missing(&["tools", name, "workspaces"], listed, root)))
}

/// Both the program's name and the tool's count.
fn check_refusals(call: &ToolCall, args: &[OsString]) -> Result<()> {
    let shell = &call.registry.shell;
    let program = call.program_name();
    refusals::check(shell, &program, &call.with_fixed_args(args), true)?;
    if call.name != program {
        refusals::check(shell, call.name, args, true)?;
    }
    Ok(())
}

fn check_needs_no_input(call: &ToolCall, args: &[OsString]) -> Result<()> {
    stdin::check_needs_none(
        call.name,
        &call.program_name(),
        &call.with_fixed_args(args),
        call.request.stdin,
    )
}

fn check_read_arguments(call: &ToolCall, args: &[OsString]) -> Result<()> {
    let Some(pattern) = &call.tool.read_arguments else { return Ok(()) };
    let pattern = Pattern::try_from(format!("^(?:{pattern})$")).map_err(Failure::error)?;
    match args.iter().find(|arg| !pattern.0.is_match(arg.as_encoded_bytes())) {
        Some(arg) => Err(Failure::refused(format_args!(
            "a read of {} may not have the argument {arg:?}. `wardsh tools` shows its calls",
            call.name
        ))),
        None => Ok(()),
    }
}

//! `wardsh explain`: shows the policy's decision on a call instead of carrying it out. It changes
//! nothing on the disk.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use serde_json::{Map, Value, json};

use super::show::{self, Format};
use crate::cli::filters;
use crate::cli::options::Options;
use crate::cli::startup::Startup;
use crate::failure::{Result, RuleRef};
use crate::policy::{self, Call, Decision, Launch, Origin, Protection, Spec};
use crate::redact::{Redactor, Rules};
use crate::registry::{self, Network};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value = "text")]
    format: Format,
    /// As for `wardsh run`, or -c and a string
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    argv: Vec<OsString>,
}

/// Ends with the status of the refusal, if it is one.
pub fn run(Args { format, mut argv }: Args, options: &Options) -> Result<u8> {
    let startup = Startup::read(options)?;
    let inventory = startup.inventory()?;
    let facts = inventory.facts(inventory.scan(&Default::default())?.scan);
    let call = if argv[0] == "-c" {
        Call::Shell(argv)
    } else {
        Call::Program { name: argv.remove(0), args: argv }
    };
    let request = startup.request(call, Origin::CommandLine);
    let decided = policy::decide(&inventory.registry, &facts, &request);

    let (verdict, reason, launch) = match &decided {
        Ok(decision) => describe(decision, &request.call),
        Err(failure) => ("refused", failure.reason(), None),
    };
    let mut report = Map::new();
    report.insert("verdict".into(), verdict.into());
    report.insert("reason".into(), reason.into());
    let rule = match &decided {
        Ok(_) => launch.and_then(|launch| launch.rule.as_ref()),
        Err(failure) => failure.rule.as_deref(),
    };
    if let Some(rule) = rule {
        if rule.present.is_some() {
            report.insert("remedy".into(), rule.remedy().into());
        } else {
            report.insert("rule".into(), rule.to_string().into());
            report.insert(
                "at".into(),
                place(rule, startup.invocation.registry_file.as_deref())?.into(),
            );
        }
    }
    if let Some(launch) = launch {
        report.extend(fields(launch).into_iter().map(|(name, value)| (name.to_owned(), value)));
    }

    let text = match format {
        Format::Json => show::json(&report.into()),
        Format::Text => report.iter().map(|(name, value)| row(name, value)).collect(),
    };
    let rules = Rules::new(&inventory.registry.redaction(None));
    filters::print(&Redactor::new(rules, Default::default()).whole(text))?;
    Ok(decided.map_or_else(|failure| failure.kind as u8, |_| 0))
}

/// The verdict, its reason, and what would be launched.
fn describe<'a>(
    decision: &'a Decision,
    call: &Call,
) -> (&'static str, &'static str, Option<&'a Launch>) {
    match decision {
        Decision::Run(launch) if launch.tool.is_some() => ("read", "it runs at once", Some(launch)),
        Decision::Run(launch) | Decision::OnTerminal(launch) => {
            let reason = match call {
                Call::Shell(_) => "bash runs the string, and each program is judged as it starts",
                Call::Program { .. } => "it runs in the shell's sandbox, with no credential",
            };
            ("shell", reason, Some(launch))
        }
        Decision::Write(write) => {
            let reason = match (write.is_confirmed, write.needs_approval) {
                (false, false) => "it is a dry run until it has --confirm",
                (false, true) => "it is a dry run until it has --confirm and a person's approval",
                (true, false) => "it runs, unless the ledger has it already",
                (true, true) => {
                    "it runs once a person has approved it, unless the ledger has it already"
                }
            };
            ("write", reason, Some(&write.launch))
        }
        Decision::InSession { .. } | Decision::InCallersShell => {
            ("shell", "it runs where it is called", None)
        }
    }
}

fn row(name: &str, value: &Value) -> String {
    let text = match value {
        Value::Array(items) => {
            shlex::try_join(items.iter().filter_map(Value::as_str)).unwrap_or_default()
        }
        value => value.as_str().unwrap_or_default().to_owned(),
    };
    format!("{name:11} {}\n", if text.is_empty() { "none".into() } else { show::line(&text) })
}

/// Names only: no value of a variable.
fn fields(launch: &Launch) -> Vec<(&'static str, Value)> {
    let spec = &launch.spec;
    let grant = launch.credential.as_ref();
    let has_placeholder = launch.has_placeholder();
    let injected = grant.into_iter().map(|grant| &grant.inject);
    let injected = injected
        .flat_map(|inject| inject.env.iter().chain(&inject.file).chain(inject.fields.keys()));
    let hosts = match spec.network() {
        Network::Any => json!(["any"]),
        network => list(network.hosts().iter().map(ToString::to_string)),
    };
    vec![
        ("program", spec.program().to_string_lossy().into()),
        ("arguments", list(spec.argv().iter().skip(1))),
        ("directory", spec.cwd().to_string_lossy().into()),
        ("credential", json!(grant.map(|grant| &grant.name))),
        (
            if has_placeholder { "placeholder" } else { "injected" },
            list(injected.map(|name| &**name)),
        ),
        ("services", list(launch.services.iter().map(|service| &service.name))),
        ("variables", list(spec.env().keys())),
        ("hosts", hosts),
        ("writable", outermost_paths(spec, true)),
        ("readable", outermost_paths(spec, false)),
        ("frozen", protected(spec, &[Protection::ReadOnly])),
        ("hidden", protected(spec, &[Protection::CoveredFile, Protection::CoveredFolder])),
        ("copied", list(spec.guards().substitutions.iter().map(|substitution| &substitution.path))),
        ("timeout", humantime::format_duration(launch.timeout).to_string().into()),
    ]
}

fn list(items: impl IntoIterator<Item: AsRef<OsStr>>) -> Value {
    items.into_iter().map(|item| item.as_ref().to_string_lossy().into_owned()).collect()
}

fn outermost_paths(spec: &Spec, is_writable: bool) -> Value {
    let rules = spec
        .paths()
        .iter()
        .filter(|rule| rule.access().is_some_and(|access| access.write == is_writable));
    let mut paths = rules.map(|rule| rule.path.clone()).collect();
    policy::outermost(&mut paths);
    list(paths)
}

fn protected(spec: &Spec, kinds: &[Protection]) -> Value {
    list(
        spec.guards()
            .protections
            .iter()
            .filter(|(_, kind)| kinds.contains(kind))
            .map(|(path, _)| path),
    )
}

/// The file and the line that have `rule`, or that name the preset which has it.
fn place(rule: &RuleRef, file: Option<&Path>) -> Result<String> {
    let origin = registry::origin(file);
    let text = registry::read(file)?;
    let Ok(document) = toml_edit::Document::parse(&*text) else { return Ok(origin) };
    let line = |span: Option<std::ops::Range<usize>>| Some(registry::line_at(&text, span?.start));
    let at = |key: &[String]| key.iter().try_fold(document.as_item(), |item, key| item.get(key));
    let own = at(&rule.key).and_then(|item| {
        let entry = item
            .as_array()
            .and_then(|list| list.iter().find(|entry| entry.as_str() == Some(&rule.entry)));
        line(entry.map_or(item.span(), |entry| entry.span()))
    });
    let preset = rule
        .key
        .get(..2)
        .and_then(|tool| at(tool)?.get("preset"))
        .and_then(|item| line(item.span()));
    Ok(match (own, preset) {
        (Some(line), _) => format!("{origin}:{line}"),
        (None, Some(line)) => format!("{origin}:{line}, in the preset"),
        (None, None) => format!("the default, since {origin} says nothing"),
    })
}

//! `wardsh explain`: the policy's verdict on a call, shown instead of carried out.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::{Format, show};
use crate::cli::setting::Setting;
use crate::cli::{Options, filters};
use crate::failure::{Ground, Result};
use crate::policy::{Call, Launch, Request, Verdict};
use crate::redact::{Redactor, Rules};
use crate::registry;
use crate::sandbox::{Guard, Network, What};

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
    let setting = Setting::read(options)?;
    let policy = setting.policy()?;
    let call = if argv[0] == "-c" {
        Call::Shell(argv)
    } else {
        Call::Program { name: argv.remove(0), args: argv }
    };
    let is_string = matches!(call, Call::Shell(_));
    let verdict = policy.judge(&Request::new(call, &setting.start));
    let (name, reason, launch) = match &verdict {
        Ok(Verdict::Launch(launch)) if launch.tool.is_some() => {
            ("read", "it runs at once", Some(&**launch))
        }
        Ok(Verdict::Launch(launch)) if is_string => (
            "shell",
            "bash runs the string, and each program is judged as it starts",
            Some(&**launch),
        ),
        Ok(Verdict::Launch(launch)) => {
            ("shell", "it runs in the shell's sandbox, with no credential", Some(&**launch))
        }
        Ok(Verdict::Write(write)) => {
            let reason = match (write.confirmed, write.needs_approval) {
                (false, false) => "it is a dry run until it has --confirm",
                (false, true) => "it is a dry run until it has --confirm and a person's approval",
                (true, false) => "it runs, unless the ledger has it already",
                (true, true) => {
                    "it runs once a person has approved it, unless the ledger has it already"
                }
            };
            ("write", reason, Some(&write.launch))
        }
        Ok(Verdict::InShell) => ("shell", "it runs where it is called", None),
        Err(failure) => ("refused", failure.message.trim_start_matches("refused: "), None),
    };
    let mut report =
        Map::from_iter([("verdict".into(), name.into()), ("reason".into(), reason.into())]);
    match launch
        .and_then(|launch| launch.ground.as_ref())
        .or(verdict.as_ref().err().and_then(|failure| failure.ground.as_deref()))
    {
        Some(ground) if ground.beside.is_none() => {
            report.insert("rule".into(), ground.to_string().into());
            report.insert("at".into(), place(ground, setting.file.as_deref())?.into());
        }
        Some(ground) => drop(report.insert("remedy".into(), ground.remedy().into())),
        None => {}
    }
    report.extend(launch.map(plan).into_iter().flatten());

    let text = match format {
        Format::Json => show::json(&report.into()),
        Format::Text => report.iter().map(|(name, value)| row(name, value)).collect(),
    };
    let text = Redactor::new(Rules::new(&policy.registry.redaction(None)), Default::default())
        .finish(text.as_bytes());
    filters::print(&String::from_utf8_lossy(text.bytes()))?;
    Ok(verdict.map_or_else(|failure| failure.kind as u8, |_| 0))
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
fn plan(launch: &Launch) -> Map<String, Value> {
    fn list<T: AsRef<std::ffi::OsStr>>(items: impl Iterator<Item = T>) -> Value {
        items.map(|item| item.as_ref().to_string_lossy().into_owned()).collect()
    }
    let plan = &launch.plan;
    let mounted = |write: bool| {
        let mut paths: Vec<&Path> = Vec::new();
        for mount in &plan.mounts {
            if matches!(mount.what, What::Host { access, .. } | What::Scratch(access) if access.write == write)
                && !paths.iter().any(|outer| mount.at.starts_with(outer))
            {
                paths.push(&mount.at);
            }
        }
        paths.sort();
        list(paths.into_iter())
    };
    let guarded = |kinds: &[Guard]| {
        list(plan.guards.iter().filter(|(_, guard)| kinds.contains(guard)).map(|(path, _)| path))
    };
    let grant = launch.credential.as_ref();
    let injected = grant.into_iter().flat_map(|grant| {
        grant.inject.env.iter().chain(&grant.inject.file).chain(grant.inject.fields.keys())
    });
    let hosts = match plan.network {
        Network::Any => json!(["any"]),
        _ => list(launch.hosts.iter().map(ToString::to_string)),
    };
    let fields = [
        ("program", plan.program.to_string_lossy().into()),
        ("arguments", list(plan.argv.iter().skip(1))),
        ("directory", plan.cwd.to_string_lossy().into()),
        ("credential", json!(grant.map(|grant| &grant.name))),
        (
            if grant.is_some_and(|grant| grant.inject.placeholder) {
                "placeholder"
            } else {
                "injected"
            },
            list(injected.map(|name| &**name)),
        ),
        ("variables", list(plan.env.keys())),
        ("hosts", hosts),
        ("writable", mounted(true)),
        ("readable", mounted(false)),
        ("frozen", guarded(&[Guard::Frozen])),
        ("hidden", guarded(&[Guard::HiddenFile, Guard::HiddenFolder])),
        ("timeout", humantime::format_duration(launch.timeout).to_string().into()),
    ];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The file and the line that have `ground`, or that name the preset which has it.
fn place(ground: &Ground, file: Option<&Path>) -> Result<String> {
    let (origin, text) = (registry::origin(file), registry::read(file)?);
    let Ok(document) = toml_edit::Document::parse(&*text) else { return Ok(origin) };
    let line =
        |span: Option<std::ops::Range<usize>>| Some(text[..span?.start].matches('\n').count() + 1);
    let at = |key: &[String]| key.iter().try_fold(document.as_item(), |item, key| item.get(key));
    let own = at(&ground.key).and_then(|item| {
        let entry = item
            .as_array()
            .and_then(|list| list.iter().find(|entry| entry.as_str() == Some(&ground.entry)));
        line(entry.map_or(item.span(), |entry| entry.span()))
    });
    let preset = ground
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

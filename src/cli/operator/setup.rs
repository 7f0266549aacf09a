//! `wardsh setup`: prints or writes the settings that route a harness through wardsh.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::routing::{Harness, Wanted};
use super::{Format, settings_file};
use crate::cli::setting::Setting;
use crate::cli::{Options, filters};
use crate::failure::{Cannot, Failure, Result};

#[derive(clap::Args)]
pub struct Args {
    harness: Harness,
    /// Merge them into the harness's own files
    #[arg(long)]
    write: bool,
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn run(args: &Args, options: &Options) -> Result<u8> {
    let mut setting = Setting::read(options)?;
    let registry =
        options.registry().or_else(|| pinned_registry(args.harness, &setting.places.home));
    setting.file = registry.clone().or(setting.file);
    let policy = setting.policy()?;
    let text = |path: &Path| {
        let text = path.to_str().map(str::to_owned);
        text.ok_or_else(|| {
            Failure::error(format!(
                "{} is not UTF-8, which settings must be. Rename it",
                path.display()
            ))
        })
    };
    let mut argv =
        vec![text(&setting.places.wardsh)?, "--workspace".into(), text(policy.workspace())?];
    if let Some(file) = registry {
        argv.extend(["--registry".into(), text(&setting.cwd.join(file))?]);
    }
    argv.push("mcp".into());
    let sources = policy
        .registry
        .credentials
        .values()
        .filter_map(|credential| credential.as_ref().env.as_ref());
    let passed = policy.registry.shell.pass_env.iter().map(|name| name.as_ref().to_string());
    let places = ["WARDSH_STATE", "XDG_STATE_HOME", "XDG_CONFIG_HOME"].map(String::from);
    let is_set = |name: &String| std::env::var_os(name).is_some();
    let variables: Vec<_> = sources
        .flat_map(|names| names.iter().map(ToString::to_string))
        .chain(passed.chain(places).filter(is_set))
        .collect();

    let all = args.harness.wanted(&setting.places.home, &argv, &variables);
    // All are merged before any is written, so that a broken file leaves the others as they are.
    let merge = |Wanted { file, settings, .. }: &Wanted| {
        let attempt = format!("merge the settings into {}", file.display());
        let old =
            if args.write { settings_file::read(file).cannot(&attempt)? } else { String::new() };
        let new = settings_file::merged(file, &old, settings).cannot(&attempt)?;
        Ok((new != old).then_some(new))
    };
    let texts = all.iter().map(merge).collect::<Result<Vec<_>>>()?;
    let (mut report, name) = (String::new(), args.harness.name());
    for (Wanted { file, .. }, text) in all.iter().zip(&texts) {
        report += &match text {
            Some(text) if args.write => {
                settings_file::replace(file, text)
                    .cannot(format_args!("write {}", file.display()))?;
                format!("wrote {}\n", file.display())
            }
            Some(text) => format!("# {}\n{}\n\n", file.display(), text.trim()),
            None => format!("{} has the settings already\n", file.display()),
        };
    }
    report += &match (args.write, fault(args.harness, &setting.places.home)) {
        (true, Some(fault)) => {
            format!("{name} is not routed through wardsh yet: {fault}.\n")
        }
        (true, None) => format!(
            "Wherever {name} starts, its commands now run in {}.\nTo keep its own file tools from secrets too, start it with: wardsh launch -- {name}\n",
            policy.workspace().display()
        ),
        (false, _) => format!("# To merge this into what is there: wardsh setup {name} --write\n"),
    };
    if let Format::Json = args.format {
        let files = all.iter().zip(&texts).map(|(wanted, text)| {
            json!({ "file": wanted.file.to_string_lossy(), "settings": wanted.settings, "written": args.write && text.is_some() })
        });
        report = format!("{:#}\n", Value::from_iter(files));
    }
    filters::print(&report)
}

/// The one that an earlier `setup` named.
fn pinned_registry(harness: Harness, home: &Path) -> Option<PathBuf> {
    harness.wanted(home, &[String::new()], &[]).iter().find_map(
        |Wanted { file, server, .. }| {
            let found = settings_file::parse(file, &settings_file::read(file).ok()?).ok()?;
            let entry = &found[server.first()?][server.last()?];
            let mut words = entry["args"].as_array().or(entry["command"].as_array())?.iter();
            words.find(|word| *word == "--registry").and(words.next()?.as_str()).map(PathBuf::from)
        },
    )
}

/// What keeps `harness` from being routed through wardsh.
pub fn fault(harness: Harness, home: &Path) -> Option<String> {
    harness.wanted(home, &[String::new()], &[]).into_iter().find_map(
        |Wanted { file, mut settings, server }| {
            let found = settings_file::read(&file)
                .map_err(Into::into)
                .and_then(|text| Ok((settings_file::parse(&file, &text)?, text)));
            let (found, text): (Value, String) = match found {
                Ok(found) => found,
                Err::<_, Box<dyn std::error::Error>>(cause) => {
                    return Some(format!("cannot read {}: {cause}", file.display()));
                }
            };
            if let [servers, name] = server {
                let entry = &found[servers][name];
                let program = entry["command"].as_str().or(entry["command"][0].as_str());
                let is_there =
                    |program: &str| !program.contains('/') || Path::new(program).is_file();
                if !program.is_some_and(is_there) || entry["enabled"] == false {
                    return Some(format!("{} does not start wardsh", file.display()));
                }
                settings.as_object_mut()?.remove(*servers);
            }
            let mut agents = found["agent"].as_object().into_iter().flatten();
            let has_shell = |agent: &Value| {
                [&agent["permission"], &agent["tools"]]
                    .map(|rules| match settings_file::last_rule(rules, "bash") {
                        None if rules.is_object() => &Value::Null,
                        rule => rule.map_or(rules, |(_, given)| given),
                    })
                    .iter()
                    .any(|given| !given.is_null() && **given != "deny" && **given != false)
            };
            if let Some((name, _)) = agents.find(|(_, agent)| has_shell(agent)) {
                return Some(format!(
                    "{} turns bash on again for its agent `{name}`. Remove that",
                    file.display()
                ));
            }
            let is_kept =
                settings_file::merged(&file, &text, &settings).is_ok_and(|merged| merged == text);
            (!is_kept).then(|| format!("{} leaves its own shell on", file.display()))
        },
    )
}

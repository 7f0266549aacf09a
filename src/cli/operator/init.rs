//! `wardsh init`: a first registry. It looks for programs and variables by name. The only ones that
//! it starts are package managers, in a sandbox.

use std::io::Write;

use serde_json::json;

use super::package_hosts::{self, Learned, Sources};
use super::person::Person;
use super::show::{self, Format};
use crate::audit::Event;
use crate::cli::options::Options;
use crate::dirs::{Dirs, private_folder};
use crate::failure::{Cannot, Failure, Result};
use crate::host;
use crate::registry;
use crate::registry::starter::{Dotenv, Starter};

const MAX_DOTENV: u64 = 1 << 20;

pub const EXAMPLES: &str = "Examples:
  wardsh init                          writes ~/.config/wardsh/tools.toml
  wardsh init --registry fleet.toml
  wardsh init --print --offline";

/// Returns the text to print.
pub fn run(print: bool, offline: bool, format: Format, options: &Options) -> Result<String> {
    let dirs = Dirs::find()?;
    let machine = host::for_operator(None, &dirs, options.workspace())?;
    // A new one in the user's folder would take the place of the system's.
    let file = registry::find(options.registry(), &dirs.config);
    let file = file.unwrap_or_else(|| dirs.config[0].join("tools.toml"));
    let name = show::line(&file.display().to_string());
    if !print && file.symlink_metadata().is_ok() {
        return Err(Failure::error(format!(
            "{name} is there already, and was left as it is. To compare: wardsh init --print"
        )));
    }

    let sources = if offline { Sources::Settings } else { Sources::SettingsAndTrials };
    let Learned { hosts, gaps } = package_hosts::learn(&machine, &dirs.wardsh, sources);
    for (manager, reason) in &gaps {
        eprintln!("wardsh: could not learn all the hosts of {manager}: {}", show::line(reason));
    }
    if !gaps.is_empty() {
        eprintln!("wardsh: when an install is refused a host, add that host to `downloads`");
    }
    let downloads: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let dotenv = machine.workspace.root.join(".env");
    let content = host::read_start(&dotenv, MAX_DOTENV).unwrap_or_default();
    let dotenv =
        Dotenv { file: &dotenv, keys: host::secret_keys(&String::from_utf8_lossy(&content)) };
    let Starter { text, commands, tools, examples, first_call } =
        Starter::new(&|name| machine.has_program(name), &is_set, &hosts, &dotenv);
    let mut report = json!({
        "commands": commands,
        "downloads": downloads,
        "unlearned": gaps,
        "tools": tools,
        "examples": examples,
        "services": dotenv.keys,
        "text": text,
    });
    if print {
        return Ok(if format == Format::Json { show::json(&report) } else { text });
    }

    let folder = file.parent().unwrap_or(&file);
    private_folder(folder)
        .map_err(|_| Failure::error(format!("cannot make the folder for {name}")))?;
    std::fs::File::create_new(&file)
        .and_then(|mut new| new.write_all(text.as_bytes()))
        .cannot(format_args!("write {name}"))?;
    let written = registry::from_text(&text, Some(&file))?;
    Person::new(&dirs, &written).record(Event::Registry, "changed", format!("made {name}"))?;
    if format == Format::Json {
        report["registry"] = json!(file.to_string_lossy());
        return Ok(show::json(&report));
    }
    let row = |label: &str, words: &[String]| match words {
        [] => String::new(),
        _ => format!("  {label}: {}\n", words.join(", ")),
    };
    let named =
        if options.registry.is_some() { format!(" --registry {name}") } else { String::new() };
    Ok(format!(
        "Wrote {name}\n{}{}{}{}{}Try it, in a project's folder:\n  wardsh{named} {first_call}\n",
        row("the shell runs", &commands),
        row("it downloads from", &downloads),
        row("tools with a credential", &tools),
        row("commented out, for you to fill in", &examples),
        row("keys of .env, commented out as services", &Vec::from_iter(dotenv.keys)),
    ))
}

//! `wardsh setup`: prints or writes the settings that route a harness through wardsh.

use std::path::Path;

use serde_json::{Value, json};

use super::show::Format;
use crate::cli::filters;
use crate::cli::options::Options;
use crate::cli::startup::Startup;
use crate::failure::{Cannot, Failure, Result};
use crate::harness::{self, Harness, Wanted, settings_file};
use crate::registry::Registry;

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
    let mut startup = Startup::read(options)?;
    let home = startup.invocation.dirs.home.clone();
    let named_registry =
        options.registry().or_else(|| harness::pinned_registry(args.harness, &home));
    if named_registry.is_some() {
        startup.invocation.registry_file = named_registry.clone();
    }
    let inventory = startup.inventory()?;
    let workspace = &inventory.machine.workspace.root;

    let mut argv =
        vec![as_text(&inventory.installed.wardsh)?, "--workspace".into(), as_text(workspace)?];
    if let Some(file) = named_registry {
        argv.extend(["--registry".into(), as_text(&startup.invocation.cwd.join(file))?]);
    }
    argv.push("mcp".into());
    let all = args.harness.wanted(&home, &argv, &needed_variables(&inventory.registry));
    // All are merged before any is written, so that a broken file leaves the others as they are.
    let texts =
        all.iter().map(|wanted| new_text(wanted, args.write)).collect::<Result<Vec<_>>>()?;

    let mut report = String::new();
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
    let name = args.harness.name();
    report += &match (args.write, harness::fault(args.harness, &home)) {
        (true, Some(fault)) => format!("{name} is not routed through wardsh yet: {fault}.\n"),
        (true, None) => format!(
            "Wherever {name} starts, its commands now run in {}.\n\
             To keep its own file tools from secrets too, start it with: wardsh launch -- {name}\n",
            workspace.display()
        ),
        (false, _) => format!("# To merge this into what is there: wardsh setup {name} --write\n"),
    };
    if args.format == Format::Json {
        let describe = |(wanted, text): (&Wanted, &Option<String>)| {
            let is_written = args.write && text.is_some();
            json!({ "file": wanted.file.to_string_lossy(), "settings": wanted.settings, "written": is_written })
        };
        report = format!("{:#}\n", Value::from_iter(all.iter().zip(&texts).map(describe)));
    }
    filters::print(&report)
}

fn as_text(path: &Path) -> Result<String> {
    let not_text = || {
        Failure::error(format!(
            "{} is not UTF-8, which settings must be. Rename it",
            path.display()
        ))
    };
    path.to_str().map(str::to_owned).ok_or_else(not_text)
}

/// The variables that wardsh needs from the harness's environment.
fn needed_variables(registry: &Registry) -> Vec<String> {
    let mut needed = Vec::new();
    for credential in registry.credentials.values() {
        needed.extend(
            credential.as_ref().env.iter().flat_map(|names| names.iter().map(ToString::to_string)),
        );
    }
    let passed = registry.shell.pass_env.iter().map(|name| name.as_ref().to_string());
    let own = ["WARDSH_STATE", "XDG_STATE_HOME", "XDG_CONFIG_HOME"].map(String::from);
    needed.extend(passed.chain(own).filter(|name| std::env::var_os(name).is_some()));
    needed
}

/// `None` if the file has the settings already. Without `merges`, it is taken to be empty.
fn new_text(Wanted { file, settings, .. }: &Wanted, merges: bool) -> Result<Option<String>> {
    let attempt = format!("merge the settings into {}", file.display());
    let old = if merges { settings_file::read(file).cannot(&attempt)? } else { String::new() };
    let new = settings_file::merged(file, &old, settings).cannot(&attempt)?;
    Ok((new != old).then_some(new))
}

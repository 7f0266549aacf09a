//! Prints or writes the settings, and says what they take the place of.

use std::path::Path;

use serde_json::{Value, json};

use super::changes::{self, FileChange};
use super::move_servers::{Moved, has_rules_for, try_to_move};
use super::{guards, undo};
use crate::audit::Event;
use crate::cli::filters;
use crate::cli::operator::person::Person;
use crate::cli::operator::registry_file::RegistryFile;
use crate::cli::operator::show::{self, Format};
use crate::cli::options::Options;
use crate::cli::startup::Startup;
use crate::config_file;
use crate::dirs::Dirs;
use crate::failure::{Cannot, Failure, Result};
use crate::harness::merge::merged;
use crate::harness::record::Record;
use crate::harness::{self, Harness, Route, Wanted};
use crate::redact::Redactor;
use crate::registry::Registry;

pub const EXAMPLES: &str = "Examples:
  wardsh setup claude            print the settings
  wardsh setup claude --write
  wardsh setup claude --undo";

#[derive(clap::Args)]
pub struct Args {
    harness: Harness,
    /// Merge them into the harness's own files
    #[arg(long)]
    write: bool,
    /// Also move its other MCP servers, and their tokens, behind wardsh
    #[arg(long, requires = "write")]
    move_servers: bool,
    /// Take out what --write has added, and keep what you have changed since
    #[arg(long, conflicts_with = "move_servers")]
    undo: bool,
    #[arg(long, default_value = "text")]
    format: Format,
}

/// One run that does not undo.
struct Setup<'a> {
    args: &'a Args,
    startup: Startup,
    registry: RegistryFile,
    record: Record,
    /// The registry's keys, with what is added to them.
    keys: Value,
    /// What the user should know, a sentence each.
    notes: Vec<String>,
}

pub fn run(args: &Args, given: &Options) -> Result<u8> {
    let harness = args.harness;
    let dirs = Dirs::find()?;
    let named_registry = given.registry().or_else(|| harness::pinned_registry(harness, &dirs.home));
    let options = Options { registry: named_registry, workspace: given.workspace.clone() };
    let registry = RegistryFile::open(&options, &dirs)?;
    let route = route(&dirs, &registry.registry, &options)?;
    let mut record = Record::read(&dirs.state, harness)?;
    undo::infer_record(harness, &route, &mut record);
    if args.undo {
        let mut report = undo::run(harness, &mut record, &registry, &dirs)?;
        let registry = RegistryFile::open(&options, &dirs)?;
        report += &undo::servers_left(&registry.registry);
        guards::carry_again(registry, &route, &dirs.state)?;
        return filters::print(&if args.format == Format::Json {
            show::json(&json!({ "report": report }))
        } else {
            report
        });
    }

    let startup = Startup::read(&options)?;
    let mut keys = registry.keys.clone();
    let own_guards = guards::find(harness, &record, &route, &startup.invocation.cwd);
    let notes = guards::carry(own_guards, &registry, &mut keys);
    let mut setup = Setup { args, startup, registry, record, keys, notes };
    let wanted = harness.wanted(&route);
    let written = if args.write { setup.write(&wanted)? } else { vec![false; wanted.len()] };
    if args.format == Format::Json {
        let describe = |(wanted, is_written): (&Wanted, &bool)| json!({ "file": wanted.file.to_string_lossy(), "settings": wanted.settings, "written": is_written });
        setup.notes.iter().for_each(|note| eprintln!("wardsh: {}", safe(note)));
        return filters::print(&show::json(&wanted.iter().zip(&written).map(describe).collect()));
    }
    filters::print(&setup.report(&wanted, &written, &route, &options)?)
}

/// The server follows the harness's folder, unless `options` name a workspace.
pub fn route(dirs: &Dirs, registry: &Registry, options: &Options) -> Result<Route> {
    let mut argv = vec![as_text(&dirs.wardsh)?];
    for (option, path) in [("--workspace", &options.workspace), ("--registry", &options.registry)] {
        if let Some(path) = path {
            let path = path.canonicalize().cannot(format_args!("find {}", path.display()))?;
            argv.extend([option.into(), as_text(&path)?]);
        }
    }
    argv.push("mcp".into());
    Ok(Route::new(dirs, registry, argv))
}

impl Setup<'_> {
    /// Returns, for each file, whether it has changed.
    fn write(&mut self, wanted: &[Wanted]) -> Result<Vec<bool>> {
        let mut changes =
            wanted.iter().map(|wanted| FileChange::of(&wanted.file)).collect::<Result<Vec<_>>>()?;
        for (change, Wanted { file, settings, .. }) in changes.iter_mut().zip(wanted) {
            let attempt = format!("merge the settings into {}", file.display());
            change.value = merged(&change.value, settings).cannot(attempt)?;
            change.new_text()?;
        }
        let mut moved = Vec::new();
        let invocation = &self.startup.invocation;
        let mut all_settings =
            harness::other_settings(self.args.harness, &invocation.dirs.home, &invocation.cwd);
        all_settings.extend(changes.iter().map(|change| change.value.clone()));
        for (change, wanted) in changes.iter_mut().zip(wanted) {
            if let Some(key) = wanted.servers {
                moved = self.move_servers(&mut change.value[key], &all_settings)?;
            }
        }
        // The registry comes first, so that the user's rules are never off.
        self.write_registry()?;
        let mut written = Vec::new();
        for (change, wanted) in changes.iter().zip(wanted) {
            let text = change.new_text()?;
            if change.old.as_ref().is_some_and(|old| *old != text) {
                change.back_up(&self.record, wanted.servers, &moved)?;
            }
            written.push(changes::write(
                &mut self.record,
                &change.file,
                change.old.as_deref(),
                &text,
            )?);
        }
        Ok(written)
    }

    /// Takes those that it has moved out of `servers`, and returns their names.
    fn move_servers(&mut self, servers: &mut Value, all_settings: &[Value]) -> Result<Vec<String>> {
        let others = harness::other_servers(self.args.harness, servers);
        let mut moved = Vec::new();
        if !self.args.move_servers && !others.is_empty() {
            let names = others.iter().map(|server| &*server.name).collect::<Vec<_>>().join(", ");
            self.notes.push(format!(
                "These MCP servers run outside wardsh, with their tokens: {names}. To move them behind it: \
                 wardsh setup {} --write --move-servers",
                self.args.harness.name()
            ));
        }
        for server in others.iter().filter(|_| self.args.move_servers) {
            let name = &server.name;
            let tried = match guards::why_unchangeable(&self.registry) {
                Some(reason) => Err(reason.into()),
                None if all_settings.iter().any(|settings| has_rules_for(name, settings)) => {
                    Err("your settings have rules for it, which would no longer apply".into())
                }
                None => try_to_move(server, &self.keys, &self.registry, &self.startup),
            };
            match tried {
                Ok(Moved { tool, keys, credential }) => {
                    if let Some((file, text)) = credential {
                        self.record.note(&file, None, &text)?;
                    }
                    self.keys = keys;
                    moved.push(name.clone());
                    self.notes.push(format!(
                        "The MCP server {name} is now wardsh's tool {tool}. Each of its calls is a write, and it reaches any \
                         host, until you list its `reads` and its `network`"
                    ));
                }
                Err(reason) => {
                    self.notes.push(format!("The MCP server {name} stays outside wardsh: {reason}"))
                }
            }
        }
        servers
            .as_object_mut()
            .into_iter()
            .for_each(|entries| entries.retain(|name, _| !moved.contains(name)));
        Ok(moved)
    }

    fn write_registry(&mut self) -> Result<()> {
        if self.keys == self.registry.keys {
            return Ok(());
        }
        let RegistryFile { path, text: old, .. } = &self.registry;
        let (text, registry) = self.registry.text_with(&self.keys)?;
        changes::write(&mut self.record, path, Some(old), &text)?;
        let change = format!(
            "`wardsh setup {}` added rules or tools to {}",
            self.args.harness.name(),
            path.display()
        );
        Person::new(&self.startup.invocation.dirs, &registry).record(
            Event::Registry,
            "changed",
            change,
        )
    }

    fn report(
        &self,
        wanted: &[Wanted],
        written: &[bool],
        route: &Route,
        options: &Options,
    ) -> Result<String> {
        let mut report = String::new();
        for (Wanted { file, settings, .. }, is_written) in wanted.iter().zip(written) {
            let name = file.display();
            report += &match (self.args.write, is_written) {
                (true, true) => format!("wrote {name}\n"),
                (true, false) => format!("{name} has the settings already\n"),
                (false, _) => {
                    let text =
                        config_file::rewritten(file, "", settings).cannot("show the settings")?;
                    format!("# {name}\n{}\n\n", text.trim())
                }
            };
        }
        let name = self.args.harness.name();
        let mut lines = Vec::from_iter(self.notes.iter().map(|note| safe(note) + "."));
        lines.push(format!(
            "{name} no longer asks before a command. Commands in the sandbox, a tool's reads, and writes that the agent \
             confirms all run unasked. To be asked about a tool's writes, give it `approval = true`."
        ));
        if !self.args.write {
            lines.insert(0, "With --write:".into());
            lines.push(format!("To merge this into what is there: wardsh setup {name} --write"));
            return Ok(report + &lines.iter().map(|line| format!("# {line}\n")).collect::<String>());
        }
        let place = options
            .workspace
            .as_ref()
            .map_or("the folder that it works in".into(), |folder| folder.display().to_string());
        lines.push(match harness::fault(self.args.harness, route) {
            Some(fault) => format!("{name} is not routed through wardsh yet: {fault}."),
            None => format!(
                "This holds for every project. Its commands now run in {place}.\n\
                 To keep its own file tools from all secrets, start it with: wardsh launch -- {name}"
            ),
        });
        Ok(report + &lines.join("\n") + "\n")
    }
}

/// A hook's command may have a token in it.
fn safe(note: &str) -> String {
    show::line(&Redactor::default().whole(note))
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

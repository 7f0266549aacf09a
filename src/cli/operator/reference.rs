//! The schema, completions and manual pages, each made from the definitions that wardsh itself reads by.

use std::path::PathBuf;

use schemars::generate::SchemaSettings;

use crate::failure::{Cannot, Result};
use crate::registry::Registry;

pub const COMPLETION_EXAMPLES: &str = "Examples:
  source <(wardsh completions bash)
  wardsh completions fish > ~/.config/fish/completions/wardsh.fish";

pub const MANUAL_EXAMPLES: &str = "Examples:
  wardsh man | man -l -
  wardsh man ~/.local/share/man/man1";

/// In the draft that editors of TOML know.
pub fn schema() -> String {
    let schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Registry>();
    format!("{:#}\n", schema.to_value())
}

pub fn completions(mut grammar: clap::Command, shell: clap_complete::Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut grammar, "wardsh", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

pub fn manual(grammar: clap::Command, folder: Option<PathBuf>) -> Result<String> {
    let command = grammar.disable_help_subcommand(true);
    let mut page = Vec::new();
    match folder {
        None => clap_mangen::Man::new(command).render(&mut page).cannot("make the manual page")?,
        Some(folder) => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(command, &folder))
            .cannot(format_args!("write the manual to {}", folder.display()))?,
    }
    Ok(String::from_utf8_lossy(&page).into_owned())
}

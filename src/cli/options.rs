//! The options that every command takes.

use std::env;
use std::path::PathBuf;

use clap::Args;

use crate::dirs::Dirs;
use crate::failure::Result;
use crate::registry::{self, Registry};

#[derive(Args, Default)]
pub struct Options {
    /// The tools.toml to use [default: $WARDSH_REGISTRY, else the one in the config folder]
    #[arg(long, global = true, value_name = "FILE")]
    pub registry: Option<PathBuf>,
    /// The folder that the agent works in [default: $WARDSH_WORKSPACE, else the enclosing checkout]
    #[arg(long, global = true, value_name = "FOLDER")]
    pub workspace: Option<PathBuf>,
}

impl Options {
    pub fn registry(&self) -> Option<PathBuf> {
        self.registry.clone().or_else(|| path_variable("WARDSH_REGISTRY"))
    }

    pub fn load_registry(&self) -> Result<Registry> {
        registry::load(registry::find(self.registry(), &Dirs::find()?.config).as_deref())
    }

    pub fn workspace(&self) -> Option<PathBuf> {
        self.workspace.clone().or_else(|| path_variable("WARDSH_WORKSPACE"))
    }
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

//! Where wardsh's own things are on this machine.

use std::env;
use std::path::PathBuf;

use crate::failure::{Cannot, Failure, Result};

#[derive(Clone)]
pub struct Dirs {
    /// With no symlink in it, if it exists.
    pub home: PathBuf,
    /// The user's, then the system's.
    pub config: [PathBuf; 2],
    pub state: PathBuf,
    /// This program.
    pub wardsh: PathBuf,
}

impl Dirs {
    pub fn find() -> Result<Self> {
        let home = env::home_dir().filter(|home| home.is_absolute());
        let home =
            home.ok_or_else(|| Failure::error("there is no home folder: set HOME to a full path"))?;
        let home = home.canonicalize().unwrap_or_else(|_| home.components().collect());
        // The XDG specification has a relative value ignored.
        let xdg = |name: &str, default: &str| {
            let set = env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
            set.unwrap_or_else(|| home.join(default)).join("wardsh")
        };
        let state = match env::var_os("WARDSH_STATE").filter(|state| !state.is_empty()) {
            Some(state) => std::path::absolute(state).cannot("find WARDSH_STATE")?,
            None => xdg("XDG_STATE_HOME", ".local/state"),
        };
        let config = [xdg("XDG_CONFIG_HOME", ".config"), "/etc/wardsh".into()];
        Ok(Self {
            config,
            state,
            wardsh: env::current_exe().cannot("find wardsh's own program")?,
            home,
        })
    }
}

/// Makes a folder that only this user can enter.
pub fn private_folder(path: &std::path::Path) -> Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(|cause| unwritable(path, cause))
}

pub fn unwritable(path: &std::path::Path, cause: impl std::fmt::Display) -> Failure {
    Failure::error(format!(
        "cannot write to {}: {cause}. Point WARDSH_STATE at a folder that you can write to",
        path.display()
    ))
}

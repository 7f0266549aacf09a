//! What is secret or guarded at one moment. A supervisor that lasts takes a new survey for each call.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::commondir::Watched;
use super::guards::Guards;
use super::held_files::{self, HeldFile};
use super::route::Route;
use super::secret_paths::SecretPaths;
use super::view::View;
use super::workspace::Workspace;
use super::{Policy, git, git_config, tool};
use crate::failure::Result;
use crate::registry::Registry;
use crate::sandbox::{Guard, Mount};

pub struct Survey {
    pub secrets: SecretPaths,
    pub guards: Guards,
    held_files: Vec<HeldFile>,
    pub git_config: Vec<u8>,
    /// The files that it refers to. One has git ignore what is hidden.
    pub git_files: Vec<Mount>,
}

impl Survey {
    pub fn secrets(registry: &Registry, workspace: &Workspace, state: &Path) -> SecretPaths {
        let sources = registry
            .credentials
            .values()
            .flat_map(|credential| tool::source_files(credential.as_ref(), workspace));
        SecretPaths::new(&registry.paths, sources.chain([Route::of(state)]).collect(), workspace)
    }

    pub fn take(
        secrets: SecretPaths,
        workspace: &Workspace,
        view: &View,
        own: &[PathBuf],
    ) -> Result<Arc<Self>> {
        let own: Vec<_> = own.iter().map(|path| Route::of(path)).collect();
        let guards = Guards::find(workspace, view, &secrets, &own)?;
        let (git_config, git_files) = git_config::write(workspace, &guards)?;
        let held_files = held_files::list(&guards)?;
        Ok(Arc::new(Self { secrets, guards, held_files, git_config, git_files }))
    }
}

impl Policy {
    pub(super) fn survey(&self) -> Arc<Survey> {
        self.survey.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn survey_again(&self) -> Result<()> {
        // One at a time, so that an older survey never replaces a newer.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock();
        let secrets = Survey::secrets(&self.registry, &self.workspace, &self.state);
        let survey = Survey::take(secrets, &self.workspace, &self.view, &self.own)?;
        *self.survey.lock().unwrap_or_else(PoisonError::into_inner) = survey;
        Ok(())
    }

    /// Whether the shell has moved a checkout since the survey, so that a tool needs a new one.
    pub fn is_survey_stale(&self) -> bool {
        self.survey().guards.are_stale()
    }

    /// The guards and the files that a running shell needs now.
    pub fn renewal(&self) -> (Vec<(PathBuf, Guard)>, Vec<Mount>) {
        (self.guards(Some(true)), self.survey().git_files.clone())
    }

    pub fn held_files(&self) -> Vec<HeldFile> {
        self.survey().held_files.clone()
    }

    /// Undoes what a call did to git that no mount can prevent, and says so.
    pub fn mend_git(&self) -> Option<String> {
        let survey = self.survey();
        let notes: Vec<_> = survey.guards.git_folders.iter().filter_map(Watched::clean).collect();
        (!notes.is_empty()).then(|| notes.join("; "))
    }

    /// Why git may have failed, and the fix, if a hidden file is one that it tracks.
    pub fn git_advice(&self) -> Option<String> {
        let survey = self.survey();
        let file = survey
            .guards
            .hidden
            .keys()
            .find(|file| self.workspace.is_writable(file) && git::is_compared(file))?;
        let name = file.strip_prefix(&self.workspace.root).unwrap_or(file).display();
        Some(format!(
            "git tracks {name}, which is secret and hidden, so git cannot compare or add it. To have git pass over it, run \
             this in the shell: git update-index --skip-worktree {name}"
        ))
    }
}

//! Answers a sandbox's attempt to make, move or remove a file.
//!
//! A copy cannot leave its place, so what would replace or remove one is done to its contents. Each
//! other attempt on a protected file fails by itself, and only gets its explanation here.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{OFlags, RenameFlags};
use rustix::io::Errno;

use super::git::repository;
use super::git::settings::MAX_BYTES;
use super::notice::Notice;
use super::prepare::copies::{self, Writer};
use super::prepare::folders;
use super::prepare::harness_home::save_only_answers;
use super::prepared::Host;
use super::scan::projects;
use super::snapshot::Snapshot;
use super::substitute::{Kind, Substitute};
use super::{authorship, disk};
use crate::failure::Result;
use crate::policy::{self, Files, HarnessFacts, Protection, Workspace};
use crate::sandbox::{Action, FileEvent, Monitor};

/// With more protected files, checking them all would slow a build down.
const MAX_CHECKED_AT_EXEC: usize = 256;

/// The files of one running sandbox.
pub struct Edits {
    pub host: Arc<Host>,
    pub monitor: Arc<Monitor>,
    pub writer: Writer,
    pub files: Files,
    /// As the shell and a harness do.
    pub runs_agents_code: bool,
    /// The scan whose guards the sandbox has.
    pub snapshot: Arc<Snapshot>,
    /// The scan with which it started.
    pub first_snapshot: Arc<Snapshot>,
}

pub enum Verdict {
    /// The call takes its course.
    Proceed,
    /// It has been carried out here.
    Done,
    Opened(File),
    Fails(Errno),
}

impl Edits {
    /// Gives the sandbox the guards of a newer scan.
    pub fn update(&mut self, snapshot: Arc<Snapshot>) -> Result<()> {
        self.host.keep_twins(&snapshot);
        self.monitor.update(&policy::cover_update(&snapshot.facts, self.files))?;
        self.snapshot = snapshot;
        Ok(())
    }

    /// A guard is lost when its file is replaced from outside, so this is called several times a second.
    pub fn guard_replaced_files(&mut self) {
        if self.runs_agents_code && self.snapshot.has_replaced_file() && self.scan_again().is_err()
        {
            let _ = self.update(self.snapshot.clone());
        }
    }

    /// So that a program which starts just after the person has saved a file finds it guarded.
    pub fn before_exec(&mut self) {
        if self.snapshot.protected_count() <= MAX_CHECKED_AT_EXEC {
            self.guard_replaced_files();
        }
    }

    pub fn answer(&mut self, event: &FileEvent) -> Verdict {
        let Some(path) = self.snapshot.entry(&event.path) else { return Verdict::Proceed };
        if self.snapshot.is_replaced(&path) {
            self.guard_replaced_files();
        }
        self.try_to_answer(&path, &event.action).unwrap_or_else(|cause| {
            self.say(format!("cannot change {}: {cause}", self.workspace().name_of(&path)));
            Verdict::Fails(Errno::from_io_error(&cause).unwrap_or(Errno::IO))
        })
    }

    fn try_to_answer(&mut self, path: &Path, action: &Action) -> io::Result<Verdict> {
        if let Action::Rename { from, .. } = action
            && let Some(from) =
                self.snapshot.entry(from).filter(|from| self.snapshot.protection_at(from).is_some())
        {
            return Ok(self.refuse(&from));
        }
        if !self.workspace().is_writable(path) {
            return Ok(Verdict::Proceed);
        }
        self.guard_new_project(path)?;
        if let Some(harness) = &self.snapshot.facts.installed.harness
            && let Some(verdict) = self.by_harness(harness, path, action)?
        {
            return Ok(verdict);
        }
        if self.writer == Writer::Shell
            && let Some(verdict) = self.begin_missing_settings(path, action)?
        {
            return Ok(verdict);
        }
        let is_seen =
            |one: &Substitute| self.writer == Writer::Shell || one.for_policy().for_tools.is_some();
        if let Some(substitute) = self.snapshot.substitute_at(path).filter(is_seen) {
            return self.on_copy(&substitute, action);
        }
        match (self.snapshot.protection_at(path), action) {
            // Programs try this on folders that are not empty, and expect it to fail.
            (Some(Protection::NoRename), Action::RemoveFolder) if !self.looks_empty(path) => {}
            (Some(_), Action::Remove | Action::RemoveFolder | Action::Rename { .. }) => {
                return Ok(self.refuse(path));
            }
            (Some(_), _) => {}
            (None, _) if self.writer == Writer::Tool => {}
            (None, Action::RemoveFolder) => self.clear_git_folder(path)?,
            // Without the evidence, the file only counts as the person's.
            (None, _) => drop(authorship::note(&self.host, &self.snapshot, path, action)),
        }
        Ok(Verdict::Proceed)
    }

    fn on_copy(&mut self, substitute: &Substitute, action: &Action) -> io::Result<Verdict> {
        let is_agents = substitute.agents_repository.is_some();
        let may_empty = match substitute.kind {
            _ if self.writer == Writer::Tool => false,
            Kind::Twin { .. } | Kind::Login(_) => false,
            Kind::GitConfig { is_repositorys } => is_agents || !is_repositorys,
            Kind::Attributes { .. } | Kind::Settings { .. } | Kind::Hooks { .. } => true,
        };
        let is_removed = may_empty && substitute.is_emptied();
        if substitute.is_folder() {
            return Ok(match action {
                Action::RemoveFolder | Action::MakeFolder if is_removed => Verdict::Done,
                Action::RemoveFolder => Verdict::Fails(Errno::NOTEMPTY),
                Action::Rename { .. } => self.refuse(&substitute.path),
                _ => Verdict::Proceed,
            });
        }
        Ok(match action {
            Action::Open(flags) if flags.contains(OFlags::EXCL) && is_removed => {
                Verdict::Opened(copies::open_emptied(substitute, *flags)?)
            }
            Action::Rename { flags, .. }
                if flags.contains(RenameFlags::NOREPLACE) && !is_removed =>
            {
                Verdict::Fails(Errno::EXIST)
            }
            Action::Rename { from, flags } if !flags.contains(RenameFlags::EXCHANGE) => {
                self.replace(substitute, from)?
            }
            Action::Remove if may_empty => {
                copies::empty(substitute, self.workspace())?;
                if !is_agents {
                    // git is to ignore it from now on.
                    self.scan_again()?;
                }
                Verdict::Done
            }
            Action::Remove | Action::Rename { .. } => self.refuse(&substitute.path),
            _ => Verdict::Proceed,
        })
    }

    fn replace(&self, substitute: &Substitute, from: &Path) -> io::Result<Verdict> {
        let from = self.snapshot.entry(from).ok_or(Errno::INVAL)?;
        let text = match self.monitor.open_movable(&from) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                return Ok(Verdict::Fails(Errno::NOENT));
            }
            file => disk::read_all(&file?, MAX_BYTES)?,
        };
        let mut verdict = Verdict::Done;
        for notice in copies::replace(substitute, self.workspace(), &text, self.writer)? {
            if let Notice::Undone(reason) = notice {
                self.say(format!("refused: {reason}"));
                verdict = Verdict::Fails(Errno::PERM);
            } else {
                self.host.tell([notice]);
            }
        }
        if matches!(verdict, Verdict::Done) {
            self.monitor.remove(&from)?;
        }
        Ok(verdict)
    }

    /// Protects a subfolder's settings before the first of them is made.
    fn guard_new_project(&mut self, path: &Path) -> io::Result<()> {
        let Some(folder) = projects::folder_of(path) else { return Ok(()) };
        // A harness fills the worktrees that it adds, and would be refused their tracked settings.
        let is_new_checkout = self.writer == Writer::Tool
            && repository::is_checkout(folder)
            && self.first_snapshot.protection_at(&folder.join(".git")).is_none();
        if self.snapshot.projects.contains(folder) || !self.runs_agents_code || is_new_checkout {
            return Ok(());
        }
        let start = &self.host.inventory.start;
        if projects::find(self.workspace(), start, &[folder.to_owned()]).contains(folder) {
            folders::record_project(self.workspace(), folder)?;
            self.scan_again()?;
        }
        Ok(())
    }

    /// A harness may save its answers, and may make no other settings for a later start.
    fn by_harness(
        &self,
        harness: &HarnessFacts,
        path: &Path,
        action: &Action,
    ) -> io::Result<Option<Verdict>> {
        let answer_file = harness.answer_files.iter().find(|file| file.path == path);
        if let (Some(file), Action::Rename { from, .. }) = (answer_file, action) {
            let from = self.snapshot.entry(from).ok_or(Errno::INVAL)?;
            if save_only_answers(
                file,
                &disk::read_all(&self.monitor.open_movable(&from)?, MAX_BYTES)?,
            )? {
                self.monitor.remove(&from)?;
                return Ok(Some(Verdict::Done));
            }
        }
        let makes = |(settings, _): &(PathBuf, bool)| match action {
            Action::Open(_) | Action::MakeFolder => settings == path,
            Action::Rename { .. } | Action::Link => settings.starts_with(path),
            Action::Remove | Action::RemoveFolder => false,
        };
        let is_refused = self.snapshot.facts.scan.missing_settings.iter().any(makes)
            || answer_file.is_some() && matches!(action, Action::Rename { .. });
        Ok(is_refused.then(|| {
            let name = self.workspace().name_of(path);
            self.say(format!(
                "refused: a harness would obey {name} outside the sandbox too. Change it yourself"
            ));
            Verdict::Fails(Errno::PERM)
        }))
    }

    /// A harness's settings that the agent makes get a copy first. A link or a whole folder cannot.
    fn begin_missing_settings(
        &mut self,
        path: &Path,
        action: &Action,
    ) -> io::Result<Option<Verdict>> {
        let missing = &self.snapshot.facts.scan.missing_settings;
        let found = missing
            .iter()
            .find(|(settings, _)| settings.starts_with(path) && disk::inode(path).is_none());
        let Some((settings, is_folder)) = found.cloned() else { return Ok(None) };
        let is_file = settings == path && !is_folder;
        match action {
            Action::MakeFolder if settings == path && is_folder => {}
            Action::Open(flags) if is_file && flags.contains(OFlags::CREATE) => {}
            Action::Rename { .. } if is_file => {}
            Action::Rename { .. } | Action::Link => {
                let name = self.workspace().name_of(path);
                self.say(format!("refused: a harness takes its settings from {name}, so it cannot be a link, nor be moved into place. Copy the files"));
                return Ok(Some(Verdict::Fails(Errno::PERM)));
            }
            _ => return Ok(None),
        }
        if !path.parent().is_some_and(Path::is_dir) {
            return Ok(None);
        }
        copies::begin_settings(path, is_folder, self.workspace())?;
        self.scan_again()?;
        let substitute = self.snapshot.substitute_at(path).ok_or(Errno::ACCESS)?;
        if !is_folder {
            copies::empty(&substitute, self.workspace())?;
        }
        Ok(None)
    }

    /// Whether the agent has removed all that it can see in `folder`.
    fn looks_empty(&self, folder: &Path) -> bool {
        let mut entries = folder.read_dir().into_iter().flatten().flatten();
        entries.all(|entry| {
            self.snapshot.substitute_at(&entry.path()).is_some_and(|one| one.is_emptied())
        })
    }

    /// Removes the last of a git folder that the agent made, once it has emptied the copies there.
    fn clear_git_folder(&self, folder: &Path) -> io::Result<()> {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let removable = entries.map(|entry| {
            let substitute = self.snapshot.substitute_at(&entry.path());
            substitute
                .filter(|one| one.agents_repository.as_deref() == Some(folder) && one.is_emptied())
        });
        removable.collect::<Option<Vec<_>>>().iter().flatten().try_for_each(copies::remove_real)
    }

    fn refuse(&self, path: &Path) -> Verdict {
        let name = self.workspace().name_of(path);
        let is_twin = self
            .snapshot
            .substitute_at(path)
            .is_some_and(|one| matches!(one.kind, Kind::Twin { .. }));
        let reason = match self.snapshot.protection_at(path) {
            _ if is_twin => {
                "it has secrets, which would be lost. You can change its other lines, also with `sed -i` if that keeps no backup"
            }
            Some(Protection::CoveredFile | Protection::CoveredFolder) => "it is a secret path",
            Some(Protection::NoRename) if path.is_symlink() => {
                "it leads to a protected file. Change that file, as `sed -i --follow-symlinks` does"
            }
            Some(Protection::NoRename) => {
                "a secret file or a repository's settings lie behind it. Move or remove the other files"
            }
            _ => "git, a harness or wardsh obeys it outside the sandbox",
        };
        self.say(format!("refused: {name} cannot be moved, replaced or removed, because {reason}"));
        Verdict::Fails(Errno::BUSY)
    }

    fn scan_again(&mut self) -> io::Result<()> {
        self.host
            .scan()
            .and_then(|snapshot| self.update(snapshot))
            .map_err(|failure| io::Error::other(failure.message))
    }

    fn workspace(&self) -> &Workspace {
        self.snapshot.workspace()
    }

    pub fn say(&self, line: String) {
        self.host.tell([Notice::Line(line)]);
    }
}

//! Without a seccomp listener, nothing keeps the shell from making a harness's settings. So those
//! that appear during a call are moved aside after it. They may be the person's, and are not deleted.

use rustix::fs::{RenameFlags, renameat_with};

use crate::audit::new_id;
use crate::host::disk;
use crate::host::notice::Notice;
use crate::host::snapshot::Snapshot;

pub fn set_aside_new_settings(snapshot: &Snapshot) -> Vec<Notice> {
    let workspace = snapshot.workspace();
    let mut notices = Vec::new();
    for (settings, _) in &snapshot.facts.scan.missing_settings {
        // A link on the way is moved itself, since it could lead anywhere.
        let levels = settings.ancestors().filter(|level| workspace.is_movable(level));
        let path = levels.filter(|level| level.is_symlink()).last().unwrap_or(settings);
        let aside = path.with_added_extension(format!("set-aside-{}", new_id()));
        let moved = path.parent().zip(path.file_name()).is_some_and(|(folder, name)| {
            let Ok(folder) = disk::open_folder(folder) else { return false };
            let new_name = aside.file_name().unwrap_or_default();
            renameat_with(&folder, name, &folder, new_name, RenameFlags::NOREPLACE).is_ok()
        });
        if moved {
            notices.push(Notice::Undone(format!(
                "a harness would take its settings from {}, so that is now {}",
                workspace.name_of(path),
                workspace.name_of(&aside)
            )));
        }
    }
    notices
}

//! Clears the way for the shell's own caches, once it no longer sees the user's.
//!
//! Without namespaces, a folder of the user's appears in the shell's home as a symlink, and that
//! lasts. When the registry gains a host, the link would lead to itself.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, OFlags, ResolveFlags};

use crate::policy::HostFacts;
use crate::registry::catalogue::Catalogue;

pub fn remove_stale(facts: &HostFacts) {
    let machine = &facts.machine;
    let caches = Catalogue::get().needs.iter().flat_map(|needs| needs.caches.split_whitespace());
    for name in caches.filter_map(|cache| cache.strip_prefix("~/")) {
        let users = machine.home.join(name);
        if !facts.installed.view.shows(&users) {
            let _ = remove(&machine.workspace.home(), name.as_ref(), &users);
        }
    }
}

/// No symlink below `home` is followed, since the agent could point one anywhere.
fn remove(home: &Path, name: &Path, target: &Path) -> Option<()> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let home = fs::open(home, flags, Mode::empty()).ok()?;
    let folder =
        fs::openat2(home, name.parent()?, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?;
    let name = name.file_name()?;
    if fs::readlinkat(&folder, name, Vec::new()).ok()?.as_bytes() == target.as_os_str().as_bytes() {
        fs::unlinkat(&folder, name, AtFlags::empty()).ok()?;
    }
    Some(())
}

//! A folder of hooks or of a harness's plug-ins. Only a file that git tracks changes for real.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::store::Store;
use crate::host::disk;
use crate::host::git::repository::Index;
use crate::host::notice::Notice;
use crate::host::prepare::folders::make_below;
use crate::host::substitute::Kind;
use crate::policy::Protections;
use crate::sandbox::descriptors::path_of;

const RECORD: &str = "files";
const MAX_ENTRIES: usize = 1000;
const MAX_BYTES: u64 = 64 << 20;

enum Entry {
    File { bytes: Vec<u8>, mode: u32 },
    Symlink(PathBuf),
}

/// What was known of one name at the last comparison. `None` stands for a missing file.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Known {
    base: Option<Vec<u8>>,
    copy: Option<Vec<u8>>,
    standing: Standing,
}

/// The agent writes the index, so that alone never decides what happens to a file of the person's.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Standing {
    /// No change reaches the real folder.
    #[default]
    Private,
    /// git tracked it when the person last changed it. Each change is real.
    Source,
    /// The agent has made it. It is real for as long as git tracks it, and so shows it.
    Added,
}

pub fn sync(store: &Store, protections: &Protections) -> io::Result<Vec<Notice>> {
    let (real_top, copy_top) = (&store.substitute.path, &store.substitute.copy());
    let record = store.read_record(RECORD).and_then(|record| postcard::from_bytes(&record).ok());
    let is_new = record.is_none();
    let before: BTreeMap<OsString, Known> = record.unwrap_or_default();
    // git's samples never run, and are copied only once.
    let is_sample = |name: &Path| name.extension().is_some_and(|ending| ending == "sample");
    let is_covered = |name: &Path| protections.covers(&real_top.join(name));
    let real = list(real_top, &|name| is_covered(name) || is_sample(name) && !is_new)?;
    std::fs::create_dir_all(copy_top)?;
    let copy = list(copy_top, &is_sample)?;

    let index = std::cell::OnceCell::new();
    let is_tracked = |name: &Path| match &store.substitute.kind {
        Kind::Hooks { checkout: Some(checkout) } => {
            let index = index.get_or_init(|| Index::of(checkout));
            real_top.join(name).strip_prefix(checkout).is_ok_and(|name| index.has(name))
        }
        _ => false,
    };

    let private = |name: &Path| Notice::Private(store.workspace.name_of(&real_top.join(name)));
    let mut notices = Vec::new();
    let mut after = BTreeMap::new();
    for key in BTreeSet::from_iter(real.keys().chain(copy.keys()).chain(before.keys())) {
        let name = Path::new(key);
        let (real, copy) = (real.get(key), copy.get(key));
        let mut known = before.get(key).cloned().unwrap_or_default();
        let is_news = std::mem::replace(&mut known.copy, digest(copy)) != known.copy;
        let may_be_added = known.standing == Standing::Added
            || known.standing == Standing::Private && real.is_none();
        if digest(real) != known.base {
            // The person has changed it.
            put(copy_top, name, real)?;
            let standing = if is_tracked(name) { Standing::Source } else { Standing::Private };
            known = Known { base: digest(real), copy: digest(real), standing };
            if !is_new {
                store.note_persons_change();
            }
        } else if is_covered(name) {
            // The real one is secret, and stays as it is.
            known.standing = Standing::Private;
        } else if known.standing == Standing::Source || may_be_added && is_tracked(name) {
            // It is source.
            if known.copy != known.base {
                put(real_top, name, copy)?;
            }
            known.base = known.copy.clone();
            known.standing = if may_be_added { Standing::Added } else { Standing::Source };
        } else if known.standing == Standing::Added {
            // git no longer shows it.
            put(real_top, name, None)?;
            known = Known { copy: known.copy, ..Known::default() };
            notices.extend(copy.map(|_| private(name)));
        } else if is_news && known.copy != known.base {
            notices.push(private(name));
        }
        if (known.base.is_some() || known.copy.is_some()) && !is_sample(name) {
            after.insert(key.clone(), known);
        }
    }
    if is_new || after != before {
        store.write_record(RECORD, &postcard::to_allocvec(&after).map_err(io::Error::other)?)?;
    }
    Ok(notices)
}

fn digest(entry: Option<&Entry>) -> Option<Vec<u8>> {
    let (kind, bytes) = match entry? {
        Entry::File { bytes, mode } => (if mode & 0o100 == 0 { "f" } else { "x" }, &bytes[..]),
        Entry::Symlink(target) => ("l", target.as_os_str().as_encoded_bytes()),
    };
    Some(Sha256::new_with_prefix(kind).chain_update(bytes).finalize().to_vec())
}

/// The files and symlinks below `top`, by their paths from there.
fn list(top: &Path, is_skipped: &dyn Fn(&Path) -> bool) -> io::Result<BTreeMap<OsString, Entry>> {
    let mut entries = BTreeMap::new();
    let (mut count, mut room) = (0, MAX_BYTES);
    let mut ahead = vec![PathBuf::new()];
    while let Some(inner) = ahead.pop() {
        let folder = disk::open_folder(&top.join(&inner))?;
        for entry in std::fs::read_dir(path_of(&folder))? {
            let entry = entry?;
            let (name, kind) = (inner.join(entry.file_name()), entry.file_type()?);
            count += 1;
            if count > MAX_ENTRIES {
                return Err(io::Error::other(format!("it has over {MAX_ENTRIES} files")));
            } else if is_skipped(&name) {
                continue;
            } else if kind.is_dir() {
                ahead.push(name);
            } else if kind.is_symlink() {
                entries.insert(name.into(), Entry::Symlink(entry.path().read_link()?));
            } else if kind.is_file() {
                let file = disk::open_exactly(&top.join(&name), OFlags::RDONLY)?;
                let bytes = disk::read_all(&file, room)?;
                room -= bytes.len() as u64;
                let mode = file.metadata()?.permissions().mode() & 0o777;
                entries.insert(name.into(), Entry::File { bytes, mode });
            }
        }
    }
    Ok(entries)
}

/// With `None`, it removes the file.
fn put(top: &Path, name: &Path, entry: Option<&Entry>) -> io::Result<()> {
    let (inner, last) = name.parent().zip(name.file_name()).ok_or(Errno::INVAL)?;
    let folder = make_below(top, inner)?;
    match fs::unlinkat(&folder, last, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => {}
        Err(cause) => return Err(cause.into()),
    }
    match entry {
        None => Ok(()),
        Some(Entry::Symlink(target)) => Ok(fs::symlinkat(target, &folder, last)?),
        Some(Entry::File { bytes, mode }) => {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            File::from(fs::openat(&folder, last, flags, Mode::from(*mode))?).write_all(bytes)
        }
    }
}

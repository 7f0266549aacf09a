//! Walks a folder for the entries that may need protecting.
//!
//! Nothing is skipped for being ignored or vendored. To make that cheap, each folder's listing is
//! kept in the state folder, and holds for as long as the folder's change time does, which no
//! program in a sandbox can set.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, RawDir, ResolveFlags};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use super::sensitive;
use crate::failure::{Cannot, Result};
use crate::host::harness;
use crate::policy::SecretPaths;

/// Change times are coarse, so a listing this fresh might miss a change in the same tick.
const SETTLED_SECONDS: i64 = 2;
/// Smaller trees are walked faster than their listings are saved.
const WORTH_KEEPING: usize = 32;
/// A mount needs a path of at most 4,096 bytes.
const MAX_PATH: usize = 3800;
/// Branch names are no secrets, and covering one would break git. But a checkout can be moved there.
const GITS_OWN: [&str; 3] = [".git/objects", ".git/refs", ".git/logs"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Folder,
    Symlink,
    Socket,
    /// A file that is no secret path, and whose name suggests that it holds a secret.
    Sensitive,
    /// A folder that cannot be listed, and so may hold anything.
    Unlistable,
}

/// Why an entry is wanted.
#[derive(Clone, Copy)]
enum Wanted {
    No,
    Yes,
    IfSensitiveFile,
}

/// The listings of one tree, and the file that keeps them.
pub struct Listings {
    pub file: PathBuf,
    pub bytes: Vec<u8>,
}

pub struct Walked {
    pub entries: Vec<(PathBuf, Kind)>,
    /// `None` if they are saved already, or not worth saving.
    pub listings: Option<Listings>,
}

/// Every socket, `.git` and harness's settings under `root`, every sensitive file, and whatever
/// `secrets` suspects.
pub fn suspects(root: &Path, secrets: &SecretPaths, state: &Path) -> Result<Walked> {
    let mut identity = Sha256::new_with_prefix(b"listings 3\0")
        .chain_update(sensitive::NAMES)
        .chain_update(harness::PROJECT_SETTINGS.join(" "))
        .chain_update(root.as_os_str().as_bytes());
    secrets.wildcards().for_each(|pattern| identity.update(format!("\0{pattern:?}")));
    let file = state.join(format!("listings-{}", hex::encode(&identity.finalize()[..8])));
    let saved = std::fs::read(&file).unwrap_or_default();
    let mut walk = Walk::new(root, records(&saved).unwrap_or_default())?;
    walk.run(&|folder| {
        let is_gits_own =
            folder.ancestors().any(|level| GITS_OWN.iter().any(|own| level.ends_with(own)));
        let suspect = secrets.suspects(folder);
        let folder = sensitive::Folder::new(folder, root);
        move |name: &[u8], _| match name {
            b".git" => Wanted::Yes,
            _ if is_gits_own => Wanted::No,
            _ if harness::is_project_name(name) => Wanted::Yes,
            _ if suspect(&String::from_utf8_lossy(name)) => Wanted::Yes,
            _ if folder.hint(name).is_some() => Wanted::IfSensitiveFile,
            _ => Wanted::No,
        }
    });
    let is_worth_saving = walk.folders >= WORTH_KEEPING && walk.listings != saved;
    let listings = is_worth_saving.then_some(Listings { file, bytes: walk.listings });
    Ok(Walked { entries: walk.found, listings })
}

/// Every name under `root` for one of `inodes`.
pub fn names_of(inodes: &[u64], root: &Path) -> Result<Vec<PathBuf>> {
    let mut walk = Walk::new(root, HashMap::new())?;
    walk.run(&|_| |_: &[u8], inode| if inodes.contains(&inode) { Wanted::Yes } else { Wanted::No });
    Ok(walk
        .found
        .into_iter()
        .filter(|(_, kind)| *kind == Kind::File)
        .map(|(path, _)| path)
        .collect())
}

/// A folder's path, with its stamp and its listing. A listing is names, each after a letter for its
/// kind and before a NUL. The letter is a capital if the entry is wanted.
type Records<'a> = HashMap<&'a [u8], (&'a [u8], &'a [u8])>;

/// The saved form is those three fields, each after its length.
fn records(mut saved: &[u8]) -> Option<Records<'_>> {
    let mut records = HashMap::with_capacity(saved.len() / 64);
    while !saved.is_empty() {
        let mut field = || {
            let (length, rest) = saved.split_first_chunk()?;
            let (field, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            saved = rest;
            Some(field)
        };
        records.insert(field()?, (field()?, field()?));
    }
    Some(records)
}

struct Walk<'a> {
    root: &'a Path,
    top: OwnedFd,
    known: Records<'a>,
    listings: Vec<u8>,
    folders: usize,
    found: Vec<(PathBuf, Kind)>,
}

impl<'a> Walk<'a> {
    fn new(root: &'a Path, known: Records<'a>) -> Result<Self> {
        let top = fs::open(root.join("."), OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
            .cannot(format_args!("look for secret files in {}", root.display()))?;
        Ok(Self { root, top, known, listings: Vec::new(), folders: 0, found: Vec::new() })
    }

    /// `wanted` gives, for a folder, the test for a name and an inode in it.
    fn run<W: Fn(&[u8], u64) -> Wanted>(&mut self, wanted: &dyn Fn(&Path) -> W) {
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs() as i64);
        let mut ahead = vec![b".".to_vec()];
        while let Some(folder) = ahead.pop() {
            let listing = match self.listing(&folder, now, wanted) {
                Ok(listing) => listing,
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => continue, // gone meanwhile
                Err(_) => {
                    self.found.push((self.absolute(&folder), Kind::Unlistable));
                    continue;
                }
            };
            for (&letter, name) in listing.split(|&byte| byte == 0).filter_map(<[u8]>::split_first)
            {
                let path = [&folder[..], name].join(&b'/');
                let kinds = [
                    (b'F', Kind::File),
                    (b'D', Kind::Folder),
                    (b'L', Kind::Symlink),
                    (b'S', Kind::Socket),
                    (b'N', Kind::Sensitive),
                ];
                if let Some((_, kind)) = kinds.iter().find(|(capital, _)| *capital == letter) {
                    self.found.push((self.absolute(&path), *kind));
                }
                if letter.eq_ignore_ascii_case(&b'd') {
                    ahead.push(path);
                }
            }
        }
    }

    fn listing<W: Fn(&[u8], u64) -> Wanted>(
        &mut self,
        folder: &[u8],
        now: i64,
        wanted: &dyn Fn(&Path) -> W,
    ) -> rustix::io::Result<Vec<u8>> {
        if self.root.as_os_str().len() + folder.len() > MAX_PATH {
            return Err(Errno::NAMETOOLONG);
        }
        let stat = fs::statat(&self.top, folder, AtFlags::SYMLINK_NOFOLLOW)?;
        let stamp = [stat.st_dev, stat.st_ino, stat.st_ctime as u64, stat.st_ctime_nsec]
            .map(u64::to_le_bytes);
        let listing = match self.known.get(folder) {
            Some((then, listing)) if *then == stamp.as_flattened() => listing.to_vec(),
            _ => self.list(folder, wanted(&self.absolute(folder)))?,
        };
        self.folders += 1;
        if now - stat.st_ctime > SETTLED_SECONDS {
            for field in [folder, stamp.as_flattened(), &listing] {
                self.listings.extend((field.len() as u32).to_le_bytes());
                self.listings.extend(field);
            }
        }
        Ok(listing)
    }

    fn list(
        &self,
        folder: &[u8],
        wanted: impl Fn(&[u8], u64) -> Wanted,
    ) -> rustix::io::Result<Vec<u8>> {
        // The dot makes this fail for a folder that can be read but not searched.
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let opened = fs::openat2(
            &self.top,
            [folder, b"/."].concat(),
            flags,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        )?;
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut listing = Vec::new();
        let mut entries = RawDir::new(&opened, &mut buffer);
        while let Some(entry) = entries.next().transpose()? {
            let name = entry.file_name().to_bytes();
            let kind = match entry.file_type() {
                _ if name == b"." || name == b".." => continue,
                FileType::Unknown => match fs::statat(&opened, name, AtFlags::SYMLINK_NOFOLLOW) {
                    Err(Errno::NOENT) => continue,
                    stat => FileType::from_raw_mode(stat?.st_mode),
                },
                kind => kind,
            };
            listing.push(match (kind, wanted(name, entry.ino())) {
                (FileType::Socket, _) => b'S',
                (FileType::Directory, Wanted::Yes) => b'D',
                (FileType::Directory, _) => b'd',
                (_, Wanted::No) => continue,
                (FileType::Symlink, _) => b'L',
                (_, Wanted::Yes) => b'F',
                (_, Wanted::IfSensitiveFile) => b'N',
            });
            listing.extend(entry.file_name().to_bytes_with_nul());
        }
        Ok(listing)
    }

    fn absolute(&self, relative: &[u8]) -> PathBuf {
        relative
            .get(2..)
            .map_or(self.root.to_owned(), |tail| self.root.join(OsStr::from_bytes(tail)))
    }
}

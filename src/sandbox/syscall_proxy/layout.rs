//! The spec's mounts as a table, which says what file of the host each path of the sandbox stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::resolved_path::open_exactly;
use crate::policy::{Access, CREDENTIAL_FILE, Content, PathRule, SHIMS, SOCKET, Spec, TMP};
use crate::sandbox::devices::{DEVICES, STREAM_LINKS};
use crate::sandbox::landlock::{self, Ruleset};
use crate::sandbox::make_way::{self, Wanted};
use crate::sandbox::own_files::OwnFile;
use crate::sandbox::program::WipedBytes;
use crate::sandbox::wire_path::{WirePath, below_root};

/// Those whose values programs enter, or start programs from.
const PATH_VARIABLES: [&str; 3] = ["TMPDIR=", "HOME=", "PATH="];

#[derive(Serialize, Deserialize)]
pub struct Layout {
    /// The host's folder that holds the sandbox's own files.
    pub root: WirePath,
    /// The host's folder that holds the copies.
    pub copies: WirePath,
    /// By the path in the sandbox. There is one for `/`.
    entries: BTreeMap<OsString, Entry>,
    /// The paths of all entries, and of the folders above them.
    fixed: BTreeSet<OsString>,
    /// The host's folders behind `/tmp`, the home folder and their like. The sandbox has each under
    /// that path too, because the kernel needs it to enter a folder or to start a program there.
    private: Vec<WirePath>,
    /// A symlink to the folder behind `/tmp`, because the path of a socket can have only 107 bytes.
    short_tmp: Option<WirePath>,
}

/// What would be a mount.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub source: WirePath,
    pub access: Access,
}

/// Like `Path::strip_prefix`, for paths that are already normal. It compares bytes, which is
/// quicker.
pub fn below<'a>(path: &'a Path, folder: &Path) -> Option<&'a Path> {
    let folder = folder.as_os_str().as_bytes();
    let rest = match path.as_os_str().as_bytes().strip_prefix(folder)? {
        [b'/', rest @ ..] => rest,
        rest if rest.is_empty() || folder == b"/" => rest,
        _ => return None,
    };
    Some(Path::new(OsStr::from_bytes(rest)))
}

impl Layout {
    /// Creates the sandbox's own files in the empty folder `root`.
    pub fn build(spec: &Spec, own_files: &[OwnFile], root: &Path) -> io::Result<Self> {
        let mut layout = Self {
            root: WirePath::new(root),
            copies: WirePath::new(spec.copies()),
            entries: BTreeMap::new(),
            fixed: BTreeSet::new(),
            private: Vec::new(),
            short_tmp: None,
        };
        layout.add_entry(Path::new("/"), root, Access::DATA);
        for rule in standard_mounts(spec, root).iter().chain(spec.paths()) {
            layout.add(rule)?;
        }
        for rule in spec.paths() {
            if let Content::Private { source, access } = &rule.content {
                layout.create(source, Wanted::Folder)?;
                layout.add_entry(source, source, *access);
            }
        }
        for file in own_files {
            layout.add_own_file(file)?;
        }
        layout.add_short_tmp(spec.short_tmp())?;
        Ok(layout)
    }

    /// The entry whose path is exactly `path`.
    pub fn entry_at(&self, path: &Path) -> Option<&Entry> {
        self.entries.get(path.as_os_str())
    }

    /// The entry that the absolute `path` lies in, and the host's path of the same file.
    pub fn find(&self, path: &Path) -> (&Entry, PathBuf) {
        for top in path.ancestors() {
            if let Some(entry) = self.entry_at(top) {
                let rest = path.strip_prefix(top).unwrap_or(path);
                return (entry, entry.source.iter().chain(rest).collect());
            }
        }
        (&self.entries[OsStr::new("/")], self.root.to_path_buf())
    }

    pub fn on_host(&self, path: &Path) -> PathBuf {
        self.find(path).1
    }

    /// Whether `path` is that of an entry, or of a folder above one.
    pub fn leads_to_entry(&self, path: &Path) -> bool {
        self.fixed.contains(path.as_os_str())
    }

    /// Whether `path` is the host's path of a private folder.
    pub fn is_private(&self, path: &Path) -> bool {
        self.private.iter().any(|folder| folder.as_os_str() == path.as_os_str())
    }

    /// Whether it is that, or a folder above one.
    pub fn leads_to_private(&self, path: &Path) -> bool {
        self.private.iter().any(|folder| below(folder, path).is_some())
    }

    /// Rewrites a path of the host to go through the short link to `/tmp`, where it can.
    pub fn shorten(&self, host_path: &Path) -> PathBuf {
        match (&self.short_tmp, host_path.strip_prefix(self.on_host(Path::new(TMP)))) {
            (Some(short_tmp), Ok(rest)) => short_tmp.iter().chain(rest).collect(),
            _ => host_path.to_owned(),
        }
    }

    /// Rewrites one `NAME=value`, so that the kernel itself can follow its paths to the shims and
    /// into the private folders.
    pub fn variable_on_host(&self, variable: &WipedBytes) -> WipedBytes {
        let text = variable.0.strip_suffix(b"\0").unwrap_or(&variable.0);
        let Some((name, value)) = memchr::memchr(b'=', text).map(|at| text.split_at(at + 1)) else {
            return variable.clone();
        };
        if !PATH_VARIABLES.iter().any(|known| known.as_bytes() == name) {
            return WipedBytes(self.with_shims_on_host(&variable.0));
        }
        let for_kernel = |path: &[u8]| {
            let path = Path::new(OsStr::from_bytes(path));
            let on_host = self.on_host(path);
            let is_in_private = self.private.iter().any(|folder| on_host.starts_with(&**folder));
            let is_rewritten = is_in_private || name == b"TMPDIR=" || path == Path::new(SHIMS);
            let path = if is_rewritten { self.shorten(&on_host) } else { path.to_owned() };
            path.into_os_string().into_vec()
        };
        let paths: Vec<_> = value.split(|&byte| byte == b':').map(for_kernel).collect();
        WipedBytes([name, &paths.join(&b':'), b"\0"].concat())
    }

    /// These rules decide which programs start, and are a second line behind the proxy's checks.
    pub fn add_landlock_rules(&self, spec: &Spec, ruleset: &Ruleset) -> rustix::io::Result<()> {
        let executable_folders = &spec.exec().folders;
        for (at, Entry { source, access }) in &self.entries {
            let at = Path::new(at);
            let mut rights = landlock::READ;
            let is_device = source.parent() == Some(Path::new("/dev"));
            if access.write || is_device {
                rights |= landlock::WRITE;
            }
            if access.code && executable_folders.iter().any(|folder| at.starts_with(folder)) {
                rights |= landlock::EXECUTE;
            }
            ruleset.allow(source, rights)?;
        }
        for folder in executable_folders {
            let (entry, on_host) = self.find(folder);
            if entry.access.code {
                ruleset.allow(&on_host, landlock::EXECUTE)?;
            }
        }
        let copies = if spec.has_shims() { landlock::WRITE | landlock::EXECUTE } else { 0 };
        ruleset.allow(spec.copies(), landlock::READ | copies)?;
        // This is for the terminals that the sandbox creates. The proxy opens none by its name.
        ruleset.allow(Path::new("/dev/pts"), landlock::READ | landlock::WRITE_CONTENT)?;
        ruleset.allow(&self.on_host(Path::new(SOCKET)), landlock::RESOLVE_UNIX)
    }

    fn add(&mut self, PathRule { path, content }: &PathRule) -> io::Result<()> {
        match content {
            Content::Host { source, access } => {
                // In a private folder, the kernel follows this link. Elsewhere it only makes the
                // name appear when its folder is listed.
                let is_in_private = !self.on_host(path).starts_with(&*self.root);
                let is_folder = source.is_dir() && !is_in_private;
                self.create(
                    path,
                    if is_folder { Wanted::Folder } else { Wanted::Symlink(source) },
                )?;
                self.add_entry(path, source, *access);
            }
            Content::Private { source, access } => {
                self.create(path, Wanted::Folder)?;
                self.add_entry(path, source, *access);
                self.private.push(WirePath::new(source));
            }
            Content::Scratch(access) => {
                let source = self.root.join(below_root(path));
                fs::create_dir_all(&source)?;
                self.create(path, Wanted::Folder)?;
                self.add_entry(path, &source, *access);
            }
            Content::Symlink(target) => self.create(path, Wanted::Symlink(target))?,
            Content::File(content) => {
                self.create(path, Wanted::File)?;
                let mut file = fs::File::from(open_exactly(
                    &self.on_host(path),
                    OFlags::WRONLY,
                    Mode::empty(),
                )?);
                file.write_all(&self.with_shims_on_host(content))?;
            }
        }
        Ok(())
    }

    /// Creates `path` and the folders above it, unless it lies in a folder of the host, where wardsh
    /// leaves nothing.
    fn create(&self, path: &Path, wanted: Wanted) -> io::Result<()> {
        let (entry, on_host) = self.find(path);
        if !entry.source.starts_with(&*self.root) && !self.is_private(&entry.source) {
            return Ok(());
        }
        let mut names = on_host.strip_prefix(&*entry.source).map_err(io::Error::other)?.iter();
        let Some(last) = names.next_back() else { return Ok(()) };
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut folder = rustix::fs::open(&*entry.source, flags, Mode::empty())?;
        for name in names {
            make_way::create(&folder, name, Wanted::Folder)?;
            folder = rustix::fs::openat(&folder, name, flags, Mode::empty())?;
        }
        Ok(make_way::create(&folder, last, wanted)?)
    }

    fn add_own_file(&mut self, file: &OwnFile) -> io::Result<()> {
        let mut content = file.content.clone();
        // The sandbox has no UDP, so its resolver must use TCP.
        if file.path.ends_with("resolv.conf") {
            content.extend(b"options use-vc\n");
        }
        self.add(&PathRule::new(&file.path, Content::File(content)))?;
        if let Some(replaced) = &file.replaces {
            self.add_entry(replaced, &self.root.join(below_root(&file.path)), Access::DATA);
        }
        Ok(())
    }

    /// Of two entries for one path, the later one wins, as a later mount would.
    fn add_entry(&mut self, at: &Path, source: &Path, access: Access) {
        self.entries.insert(at.into(), Entry { source: WirePath::new(source), access });
        self.fixed.extend(at.ancestors().map(OsString::from));
    }

    /// The link is on the host and outlasts the call, so it may be there already. It is used only
    /// if it leads to this sandbox's `/tmp`, and if the sandbox does not see the host's own.
    fn add_short_tmp(&mut self, link: &Path) -> io::Result<()> {
        let tmp = self.on_host(Path::new(TMP));
        let _ = symlink(&tmp, link);
        let leads_to_tmp = fs::read_link(link).is_ok_and(|target| target == tmp);
        if leads_to_tmp && self.on_host(link) != link {
            self.create(link, Wanted::Symlink(&tmp))?;
            self.short_tmp = Some(WirePath::new(link));
        }
        Ok(())
    }

    /// Replaces the first mention of the shims' folder with its path on the host.
    fn with_shims_on_host(&self, text: &[u8]) -> Vec<u8> {
        let Some(start) = memchr::memmem::find(text, SHIMS.as_bytes()) else {
            return text.to_vec();
        };
        [&text[..start], self.root.as_os_str().as_bytes(), &text[start..]].concat()
    }
}

/// What every sandbox has beside the spec's mounts.
fn standard_mounts(spec: &Spec, root: &Path) -> Vec<PathRule> {
    let dev = Path::new("/dev");
    let mut mounts = vec![
        PathRule::host(Path::new("/proc"), Access::DATA),
        PathRule::new("/dev/shm", Content::Scratch(Access::WRITABLE_DATA)),
        // With this link, the host's path of one of the sandbox's own files works inside too.
        PathRule::new(root, Content::Symlink("/".into())),
    ];
    for name in DEVICES.into_iter().chain(["ptmx"]) {
        let at = dev.join(name);
        if let Ok(source) = at.canonicalize() {
            mounts.push(PathRule::new(at, Content::Host { source, access: Access::DATA }));
        }
    }
    for (name, target) in STREAM_LINKS {
        mounts.push(PathRule::new(dev.join(name), Content::Symlink(target.into())));
    }
    // This is only the name. The proxy holds the content in memory.
    if !spec.has_shims() {
        mounts.push(PathRule::new(CREDENTIAL_FILE, Content::File(Vec::new())));
    }
    mounts
}

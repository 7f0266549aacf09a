//! The spec's mounts as a table, which says what file of the host each path of the sandbox stands for.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::policy::{Access, CREDENTIAL_FILE, Content, PathRule, SHIMS, SOCKET, Spec};
use crate::sandbox::devices::{DEVICES, STREAM_LINKS};
use crate::sandbox::landlock::{self, Ruleset};
use crate::sandbox::own_files::OwnFile;
use crate::sandbox::program::WipedBytes;
use crate::sandbox::wire_path::{WirePath, below_root};

#[derive(Serialize, Deserialize)]
pub struct Layout {
    /// The host's folder that holds the sandbox's own files.
    pub root: WirePath,
    /// The innermost entry comes first, and the one for `/` comes last.
    entries: Vec<Entry>,
    /// The host's path of the sandbox's `/tmp`. The kernel needs it to enter a folder or to start a
    /// program there.
    pub tmp: WirePath,
    /// A symlink to `tmp`, because the path of a socket can have only 107 bytes.
    short_tmp: Option<WirePath>,
}

/// What would be a mount.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub at: WirePath,
    source: WirePath,
    pub access: Access,
}

/// Like `Path::strip_prefix`, for paths that are already normal. It compares bytes, because it runs
/// for every entry at every step of every path.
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
        let root_entry =
            Entry { at: WirePath::new("/"), source: WirePath::new(root), access: Access::DATA };
        let mut layout = Self {
            root: WirePath::new(root),
            entries: vec![root_entry],
            tmp: WirePath::new("/tmp"),
            short_tmp: None,
        };
        for mount in standard_mounts(spec, root).iter().chain(spec.paths()) {
            layout.add(mount)?;
            if let Content::Host { source, access } = &mount.content
                && mount.path == Path::new("/tmp")
            {
                layout.tmp = WirePath::new(source);
                layout.add(&PathRule::host(source, *access))?;
            }
        }
        for file in own_files {
            layout.add_own_file(file)?;
        }
        // Of two entries for one path, the later one wins, as a later mount would.
        layout.entries.reverse();
        layout.entries.sort_by_key(|entry| Reverse(entry.at.as_os_str().len()));
        layout.add_short_tmp(spec.short_tmp())?;
        Ok(layout)
    }

    /// The entry that the absolute `path` lies in, and the host's path of the same file.
    pub fn find(&self, path: &Path) -> (&Entry, PathBuf) {
        for entry in &self.entries {
            match below(path, &entry.at) {
                Some(rest) if rest.as_os_str().is_empty() => {
                    return (entry, entry.source.to_path_buf());
                }
                Some(rest) => return (entry, entry.source.join(rest)),
                None => {}
            }
        }
        let root_entry = &self.entries[self.entries.len() - 1];
        (root_entry, root_entry.source.to_path_buf())
    }

    pub fn on_host(&self, path: &Path) -> PathBuf {
        self.find(path).1
    }

    /// Whether `path` is that of an entry, or of a folder above one.
    pub fn leads_to_entry(&self, path: &Path) -> bool {
        self.entries.iter().any(|entry| below(&entry.at, path).is_some())
    }

    /// Whether `path` is the host's path of the sandbox's `/tmp`, or a folder above that.
    pub fn leads_to_tmp(&self, path: &Path) -> bool {
        below(&self.tmp, path).is_some()
    }

    /// Rewrites a path of the host to go through the short link to `/tmp`, where it can.
    pub fn shorten(&self, host_path: &Path) -> PathBuf {
        match (&self.short_tmp, host_path.strip_prefix(&*self.tmp)) {
            (Some(short_tmp), Ok(rest)) => short_tmp.iter().chain(rest).collect(),
            _ => host_path.to_owned(),
        }
    }

    /// Rewrites one `NAME=value`, so that the kernel itself can follow its path to `/tmp` or to
    /// the shims.
    pub fn variable_on_host(&self, variable: &WipedBytes) -> WipedBytes {
        let tmpdir = variable.0.strip_prefix(b"TMPDIR=").and_then(|rest| rest.strip_suffix(b"\0"));
        let Some(tmpdir) = tmpdir else {
            return WipedBytes(self.with_shims_on_host(&variable.0));
        };
        let on_host = self.shorten(&self.on_host(Path::new(OsStr::from_bytes(tmpdir))));
        WipedBytes([b"TMPDIR=", on_host.as_os_str().as_bytes(), b"\0"].concat())
    }

    /// These rules decide which programs start, and are a second line behind the proxy's checks.
    pub fn add_landlock_rules(&self, spec: &Spec, ruleset: &Ruleset) -> rustix::io::Result<()> {
        let executable_folders = &spec.exec().folders;
        for Entry { at, source, access } in &self.entries {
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
        // This is for the terminals that the sandbox creates. The proxy opens none by its name.
        ruleset.allow(Path::new("/dev/pts"), landlock::READ | landlock::WRITE_CONTENT)?;
        ruleset.allow(&self.on_host(Path::new(SOCKET)), landlock::RESOLVE_UNIX)
    }

    fn add(&mut self, PathRule { path: at, content }: &PathRule) -> io::Result<()> {
        let own_file = self.root.join(below_root(at));
        if let Some(folder) = own_file.parent() {
            fs::create_dir_all(folder)?;
        }
        match content {
            Content::Host { source, access } => {
                // This only makes the name appear when its folder is listed.
                if source.is_dir() {
                    fs::create_dir_all(&own_file)?;
                } else {
                    symlink(source, &own_file)?;
                }
                self.add_entry(at, source, *access);
            }
            Content::Scratch(access) => {
                fs::create_dir_all(&own_file)?;
                self.add_entry(at, &own_file, *access);
            }
            Content::Symlink(target) => symlink(target, own_file)?,
            Content::File(content) => fs::write(own_file, self.with_shims_on_host(content))?,
        }
        Ok(())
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

    fn add_entry(&mut self, at: &Path, source: &Path, access: Access) {
        self.entries.push(Entry { at: WirePath::new(at), source: WirePath::new(source), access });
    }

    /// The link is on the host and outlasts the call, so it may be there already. It is used only
    /// if it leads to this sandbox's `/tmp`, and if no mount of the spec has its path.
    fn add_short_tmp(&mut self, link: &Path) -> io::Result<()> {
        let _ = symlink(&*self.tmp, link);
        let leads_to_tmp = fs::read_link(link).is_ok_and(|target| target == *self.tmp);
        if leads_to_tmp && self.on_host(link).starts_with(&*self.root) {
            self.add(&PathRule::new(link, Content::Symlink(self.tmp.to_path_buf())))?;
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
        PathRule::new("/dev/shm", Content::Scratch(Access { write: true, code: false })),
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

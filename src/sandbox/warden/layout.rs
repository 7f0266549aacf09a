//! The plan's mounts as a table: which file of the host each path of the sandbox stands for.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::failure::Result;
use crate::sandbox::landlock::{self, Ruleset};
use crate::sandbox::recipe::{DEVICE_LINKS, DEVICES};
use crate::sandbox::{Access, CREDENTIAL_FILE, Mount, Plan, SHIMS, SOCKET, What};

#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    /// The folder for whatever is not the host's. The warden removes it.
    pub root: PathBuf,
    /// The innermost first, and `/` last.
    pub entries: Vec<Entry>,
    /// The host's name for the sandbox's /tmp. Only by that can the kernel enter a folder or start
    /// a program there.
    pub tmp: PathBuf,
    /// A link to that, since the path of a socket in it may have only 107 bytes.
    short_tmp: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub at: PathBuf,
    pub source: PathBuf,
    pub access: Access,
}

/// What follows `folder` in `path`, without a slash before it.
pub fn below<'a>(path: &'a Path, folder: &Path) -> Option<&'a Path> {
    let folder = folder.as_os_str().as_bytes();
    let rest = match path.as_os_str().as_bytes().strip_prefix(folder)? {
        [b'/', rest @ ..] => rest,
        rest if rest.is_empty() || folder == b"/" => rest,
        _ => return None,
    };
    Some(std::ffi::OsStr::from_bytes(rest).as_ref())
}

impl Layout {
    pub fn build(plan: &Plan, root: &Path) -> io::Result<Self> {
        let everything = Entry { at: "/".into(), source: root.into(), access: Access::DATA };
        let mut layout = Self {
            root: root.into(),
            entries: vec![everything],
            tmp: "/tmp".into(),
            short_tmp: None,
        };
        let dev = Path::new("/dev");
        let mut mounts = vec![
            Mount::host("/proc".as_ref(), Access::DATA),
            Mount::new("/dev/shm", What::Scratch(Access { write: true, code: false })),
            // So that the host's name for one of the sandbox's own files leads to it as well.
            Mount::new(root, What::Link("/".into())),
        ];
        for at in DEVICES.iter().chain(&["ptmx"]).map(|name| dev.join(name)) {
            mounts.extend(
                at.canonicalize()
                    .map(|source| Mount::new(at, What::Host { source, access: Access::DATA })),
            );
        }
        mounts.extend(
            DEVICE_LINKS[..4]
                .iter()
                .map(|(name, to)| Mount::new(dev.join(name), What::Link(to.into()))),
        );
        mounts.extend((!plan.shims).then(|| Mount::new(CREDENTIAL_FILE, What::File(Vec::new()))));
        for mount in mounts.iter().chain(&plan.mounts) {
            layout.add(mount)?;
            if let What::Host { source, access } = &mount.what
                && mount.at == Path::new("/tmp")
            {
                layout.tmp = source.clone();
                layout.add(&Mount::host(source, *access))?;
            }
        }
        layout.entries.reverse();
        layout.entries.sort_by_key(|entry| std::cmp::Reverse(entry.at.as_os_str().len()));
        let (short, _) = (&plan.short_tmp, symlink(&layout.tmp, &plan.short_tmp));
        if fs::read_link(short).is_ok_and(|to| to == layout.tmp)
            && layout.on_host(short).starts_with(root)
        {
            layout.add(&Mount::new(short, What::Link(layout.tmp.clone())))?;
            layout.short_tmp = Some(short.clone());
        }
        Ok(layout)
    }

    fn add(&mut self, Mount { at, what }: &Mount) -> io::Result<()> {
        let own = |path: &Path| self.root.join(path.strip_prefix("/").unwrap_or(path));
        let file = own(at);
        fs::create_dir_all(file.parent().unwrap_or(&file))?;
        let (source, access) = match what {
            What::Host { source, access } => {
                match source.is_dir() {
                    true => fs::create_dir_all(&file)?,
                    false => symlink(source, &file)?,
                }
                (source.clone(), *access)
            }
            What::Scratch(access) => fs::create_dir_all(&file).map(|()| (file, *access))?,
            What::Copy(from) => (own(from), Access::DATA),
            What::Link(to) => return symlink(to, file),
            // There is no UDP without a network of its own.
            What::File(content) if at.ends_with("resolv.conf") => {
                return fs::write(file, [content, &b"options use-vc\n"[..]].concat());
            }
            What::File(content) => return fs::write(file, self.with_shims(content)),
        };
        self.entries.push(Entry { at: at.clone(), source, access });
        Ok(())
    }

    /// The entry that `path` lies in, and the host's file.
    pub fn find(&self, path: &Path) -> (&Entry, PathBuf) {
        let found = self.entries.iter().find_map(|entry| Some((entry, below(path, &entry.at)?)));
        let (entry, rest) = found.unwrap_or((&self.entries[self.entries.len() - 1], "".as_ref()));
        (
            entry,
            if rest.as_os_str().is_empty() {
                entry.source.clone()
            } else {
                entry.source.join(rest)
            },
        )
    }

    pub fn on_host(&self, path: &Path) -> PathBuf {
        self.find(path).1
    }

    /// The shorter of the host's names for one of its files.
    pub fn shortest(&self, file: &Path) -> PathBuf {
        match self.short_tmp.as_ref().zip(file.strip_prefix(&self.tmp).ok()) {
            Some((short, rest)) => short.iter().chain(rest).collect(),
            None => file.to_owned(),
        }
    }

    /// One `NAME=value` for the program, with the paths that the kernel itself must follow.
    pub fn variable(&self, entry: &[u8]) -> Vec<u8> {
        match entry.strip_prefix(b"TMPDIR=").and_then(|value| value.strip_suffix(b"\0")) {
            Some(folder) => [
                b"TMPDIR=",
                self.shortest(&self.on_host(std::ffi::OsStr::from_bytes(folder).as_ref()))
                    .as_os_str()
                    .as_bytes(),
                b"\0",
            ]
            .concat(),
            None => self.with_shims(entry),
        }
    }

    fn with_shims(&self, text: &[u8]) -> Vec<u8> {
        let (before, after) =
            text.split_at(memchr::memmem::find(text, SHIMS.as_bytes()).unwrap_or(text.len()));
        [before, if after.is_empty() { b"" } else { self.root.as_os_str().as_bytes() }, after]
            .concat()
    }

    /// These rules stand behind the warden's own checks.
    pub fn allow(&self, plan: &Plan, ruleset: &Ruleset) -> Result<()> {
        for Entry { at, source, access } in &self.entries {
            let writes = access.write || source.parent() == Some("/dev".as_ref());
            let starts =
                access.code && plan.executable.folders.iter().any(|folder| at.starts_with(folder));
            ruleset.allow(
                source,
                landlock::READ
                    | if writes { landlock::WRITE } else { 0 }
                    | if starts { landlock::EXECUTE } else { 0 },
            )?;
        }
        for (_, folder) in plan
            .executable
            .folders
            .iter()
            .map(|folder| self.find(folder))
            .filter(|(entry, _)| entry.access.code)
        {
            ruleset.allow(&folder, landlock::EXECUTE)?;
        }
        // For the terminals that it makes. The warden opens none by name.
        ruleset.allow("/dev/pts".as_ref(), landlock::READ | landlock::WRITE_ONE_FILE)?;
        ruleset.allow(&self.on_host(SOCKET.as_ref()), landlock::CONNECT)
    }
}

//! Carries out a system call that names a file.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::libc;
use rustix::fs::{
    self, AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid,
};
use rustix::io::{Errno, Result};

use super::reply::Reply;
use super::resolved_path::{FileId, ResolvedPath, file_type};
use super::view::{LastLink, View};
use crate::sandbox::descriptors::path_of;
use crate::sandbox::file_calls::{FileOp, PathArg};
use crate::sandbox::sys;
use crate::sandbox::tracee::{Answer, Tracee};

const ONLY_BY_TMPDIR: &str = "without user namespaces, a folder cannot be entered, nor a program \
    started, by this path. Write $TMPDIR for /tmp, and ~ or $HOME for the home folder, or use a folder in the workspace";
const ONLY_NAMED_FILES: &str = "a write that needs approval can read only the files that the person \
    is shown, and no other in the workspace or /tmp. Name the file in an argument, or its folder as ./NAME";

pub fn carry_out(view: &View, tracee: &Tracee, path: PathArg, op: FileOp) -> Result<Reply> {
    let call = FileCall { view, tracee, path };
    match op {
        FileOp::Open { flags, mode } => call.open(OFlags::from_bits_retain(flags), mode),
        FileOp::Stat { buffer } => call.stat(buffer),
        FileOp::Statx { buffer, mask } => call.statx(buffer, mask),
        FileOp::Access { mode } => call.access(fs::Access::from_bits_retain(mode as _)),
        FileOp::ReadLink { buffer, size } => call.read_link(buffer, size),
        FileOp::MakeFolder { mode } => call.make_folder(mode),
        FileOp::MakeNode { mode } => call.make_node(mode),
        FileOp::MakeSymlink { target_address } => call.make_symlink(target_address),
        FileOp::Link { existing } => call.link(existing),
        FileOp::Rename { to, flags } => call.rename(to, RenameFlags::from_bits_retain(flags)),
        FileOp::Remove => call.remove(),
        FileOp::Truncate { length } => call.truncate(length),
        FileOp::SetMode { mode } => call.set_mode(mode),
        FileOp::SetOwner { user, group } => call.set_owner(user, group),
        FileOp::SetTimes { address } => call.set_times(address),
        FileOp::ChangeFolder => call.change_folder(),
        FileOp::Execute => call.execute(),
        FileOp::MapCode => call.map_code(),
    }
}

struct FileCall<'a> {
    view: &'a View,
    tracee: &'a Tracee,
    path: PathArg,
}

impl FileCall<'_> {
    fn open(&self, flags: OFlags, mode: u32) -> Result<Reply> {
        let must_be_new = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let stops_at_link = must_be_new || flags.contains(OFlags::NOFOLLOW);
        let last = if stops_at_link { LastLink::NoFollow } else { LastLink::Follow };
        let file = self.resolve(self.path, last)?;
        if flags.contains(OFlags::PATH) {
            return open_path_only(&file, flags);
        }

        let creates =
            (!file.exists() && flags.contains(OFlags::CREATE)) || flags.contains(OFlags::TMPFILE);
        if file.exists() && must_be_new {
            return Err(Errno::EXIST);
        }
        if !file.exists() && !creates {
            return Err(Errno::NOENT);
        }
        check_open(&file, creates || flags.intersects(OFlags::RWMODE | OFlags::TRUNC))?;
        let reads = flags & OFlags::RWMODE != OFlags::WRONLY && !must_be_new;
        if reads && file.check_contents_readable().is_err() {
            return Ok(Reply::Refuse(ONLY_NAMED_FILES));
        }

        let close_on_exec = flags.contains(OFlags::CLOEXEC);
        if file.has_crossed_copy
            && let Some(fd) = self.view.trampolines.open(self.tracee.syscall.pid, &file)
        {
            return Ok(Reply::Now(Answer::Descriptor { fd, close_on_exec }));
        }
        // A terminal must not become the proxy's own.
        let mut flags = flags | OFlags::NOCTTY;
        flags.set(OFlags::CREATE, creates && flags.contains(OFlags::CREATE));
        let mode = if creates { self.apply_umask(mode)? } else { Mode::empty() };
        let is_fifo = file.file_type() == Some(FileType::Fifo);
        let open = move || Ok(Answer::Descriptor { fd: file.open(flags, mode)?, close_on_exec });
        if is_fifo {
            // Opening a named pipe waits for its other end.
            return Ok(Reply::later(move |_| open()));
        }
        Ok(Reply::Now(open()?))
    }

    fn stat(&self, buffer: u64) -> Result<Reply> {
        let bytes = sys::fd::raw_stat(self.file()?.handle()?.as_fd())?;
        self.tracee.write_memory(buffer, &bytes)?;
        Ok(Reply::DONE)
    }

    fn statx(&self, buffer: u64, mask: u32) -> Result<Reply> {
        let bytes = sys::fd::raw_statx(self.file()?.handle()?.as_fd(), mask)?;
        self.tracee.write_memory(buffer, &bytes)?;
        Ok(Reply::DONE)
    }

    fn access(&self, wanted: fs::Access) -> Result<Reply> {
        let file = self.file()?;
        fs::access(path_of(&file.handle()?), wanted)?;
        if wanted.contains(fs::Access::WRITE_OK) && !file.is_device() {
            file.check_writable()?;
        } else if !wanted.is_empty() {
            file.check_readable()?;
        }
        Ok(Reply::DONE)
    }

    fn read_link(&self, buffer: u64, size: u64) -> Result<Reply> {
        let link = self.file()?;
        let kind = link.file_type().ok_or(Errno::NOENT)?;
        if kind != FileType::Symlink || link.is_covered {
            return Err(Errno::INVAL);
        }
        let target = self.view.read_link(self.tracee, &link)?;
        let bytes = target.as_os_str().as_bytes();
        let length = self.tracee.write_memory(buffer, &bytes[..bytes.len().min(size as usize)])?;
        Ok(Reply::Now(Answer::Value(length as i64)))
    }

    fn make_folder(&self, mode: u32) -> Result<Reply> {
        let new = self.new_entry()?;
        let (folder, name) = new.changeable_entry()?;
        fs::mkdirat(folder, name, self.apply_umask(mode)?)?;
        Ok(Reply::DONE)
    }

    fn make_node(&self, mode: u32) -> Result<Reply> {
        let has_type = mode & libc::S_IFMT != 0;
        let kind = if has_type { FileType::from_raw_mode(mode) } else { FileType::RegularFile };
        let new = self.new_entry()?;
        let (folder, name) = new.changeable_entry()?;
        fs::mknodat(folder, name, kind, self.apply_umask(mode)?, 0)?;
        Ok(Reply::DONE)
    }

    fn make_symlink(&self, target_address: u64) -> Result<Reply> {
        let new = self.new_entry()?;
        let (folder, name) = new.changeable_entry()?;
        fs::symlinkat(self.tracee.read_string(target_address)?, folder, name)?;
        Ok(Reply::DONE)
    }

    fn link(&self, existing: PathArg) -> Result<Reply> {
        let follows = existing.has_flag(libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH);
        let last = if follows { LastLink::Follow } else { LastLink::NoFollow };
        let existing = self.resolve(existing, last)?;
        let handle = existing.handle()?;
        // Through a new name in a writable folder, a read-only file could be changed.
        existing.check_writable().map_err(|_| Errno::XDEV)?;
        if existing.has_crossed_copy && existing.is_mount_point {
            return Err(Errno::XDEV);
        }
        let new = self.new_entry()?;
        let (folder, name) = new.changeable_entry()?;
        fs::linkat(CWD, path_of(&handle), folder, name, AtFlags::SYMLINK_FOLLOW)?;
        Ok(Reply::DONE)
    }

    fn rename(&self, to: PathArg, flags: RenameFlags) -> Result<Reply> {
        let old = self.resolve(self.path, LastLink::Entry)?;
        let new = self.resolve(to, LastLink::Entry)?;
        if flags.contains(RenameFlags::NOREPLACE) && new.exists() {
            return Err(Errno::EXIST);
        }
        let (old_folder, old_name) = old.changeable_entry()?;
        let (new_folder, new_name) = new.changeable_entry()?;
        // As between mounts. Or a checkout could be moved to where no scan looks.
        let top = |path: &ResolvedPath| {
            (&self.view.layout.find(&path.path).0.source, path.has_crossed_copy)
        };
        if top(&old).0 != top(&new).0
            || top(&old).1 != top(&new).1 && old.file_type() == Some(FileType::Directory)
        {
            return Err(Errno::XDEV);
        }
        fs::renameat_with(old_folder, old_name, new_folder, new_name, flags)?;
        Ok(Reply::DONE)
    }

    fn remove(&self) -> Result<Reply> {
        let entry = self.resolve(self.path, LastLink::Entry)?;
        if !entry.exists() {
            return Err(Errno::NOENT);
        }
        let (folder, name) = entry.changeable_entry()?;
        fs::unlinkat(folder, name, AtFlags::from_bits_retain(self.path.flags as u32))?;
        Ok(Reply::DONE)
    }

    fn truncate(&self, length: u64) -> Result<Reply> {
        let file = self.file()?;
        file.check_writable()?;
        fs::ftruncate(file.open(OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty())?, length)?;
        Ok(Reply::DONE)
    }

    fn set_mode(&self, mode: u32) -> Result<Reply> {
        let handle = self.writable_handle()?;
        fs::chmod(path_of(&handle), Mode::from_raw_mode(mode))?;
        Ok(Reply::DONE)
    }

    fn set_owner(&self, user: u32, group: u32) -> Result<Reply> {
        const UNCHANGED: u32 = u32::MAX;
        let user = if user == UNCHANGED { None } else { Some(Uid::from_raw(user)) };
        let group = if group == UNCHANGED { None } else { Some(Gid::from_raw(group)) };
        let handle = self.writable_handle()?;
        fs::chown(path_of(&handle), user, group)?;
        Ok(Reply::DONE)
    }

    fn set_times(&self, address: u64) -> Result<Reply> {
        let handle = self.writable_handle()?;
        fs::utimensat(CWD, path_of(&handle), &self.read_times(address)?, AtFlags::empty())?;
        Ok(Reply::DONE)
    }

    /// Only the kernel can change a process's folder. That is harmless wherever it leads, because
    /// every path that is used from there still comes to the proxy.
    fn change_folder(&self) -> Result<Reply> {
        let folder = self.file()?;
        if folder.file_type().ok_or(Errno::NOENT)? != FileType::Directory {
            return Err(Errno::NOTDIR);
        }
        // `mkdir -p $TMPDIR/a` enters each folder on the way, the covered state folder included.
        if !self.view.layout.leads_to_private(&folder.path) {
            folder.check_readable()?;
        }
        let on_host = self.stat_on_host(&self.path.absolute(self.tracee)?);
        let is_folder = on_host.is_ok_and(|stat| file_type(&stat) == FileType::Directory);
        if is_folder || folder.path.starts_with("/proc") {
            return Ok(Reply::CONTINUE);
        }
        Ok(Reply::Refuse(ONLY_BY_TMPDIR))
    }

    /// Only the kernel can start a program, and it resolves the path on the host. If a process
    /// changes the path after this check, Landlock still decides what starts.
    fn execute(&self) -> Result<Reply> {
        let pid = self.tracee.syscall.pid;
        self.view.trampolines.note_exec(pid);
        let file = self.file()?;
        let id = FileId::of(&file.stat.ok_or(Errno::NOENT)?);
        file.check_contents_readable()?;
        let spelled = self.path.absolute(self.tracee)?;
        let is_same = self.stat_on_host(&spelled).is_ok_and(|stat| FileId::of(&stat) == id);
        if is_same || file.path.starts_with("/proc") {
            Ok(Reply::Relay)
        } else if file.has_crossed_copy {
            self.view.trampolines.start(pid, &file, &spelled).map(|()| Reply::Relay)
        } else {
            Ok(Reply::Refuse(ONLY_BY_TMPDIR))
        }
    }

    /// What the kernel finds at `path` when the process itself asks.
    fn stat_on_host(&self, path: &Path) -> Result<fs::Stat> {
        let process = Path::new("/proc").join(self.tracee.syscall.pid.to_string());
        match (path.strip_prefix("/proc/self"), path.strip_prefix("/dev/fd")) {
            (Ok(rest), _) => fs::stat(process.join(rest)),
            (_, Ok(rest)) => fs::stat(process.join("fd").join(rest)),
            _ => fs::stat(path),
        }
    }

    fn map_code(&self) -> Result<Reply> {
        if self.file()?.access.code { Ok(Reply::CONTINUE) } else { Err(Errno::PERM) }
    }

    /// The file that the call acts on.
    fn file(&self) -> Result<ResolvedPath> {
        // An empty path is resolved through a link in /proc, which must be followed.
        let stops_at_link = self.path.has_flag(libc::AT_SYMLINK_NOFOLLOW)
            && !self.path.has_flag(libc::AT_EMPTY_PATH);
        let last = if stops_at_link { LastLink::NoFollow } else { LastLink::Follow };
        self.resolve(self.path, last)
    }

    fn writable_handle(&self) -> Result<OwnedFd> {
        let file = self.file()?;
        let handle = file.handle()?;
        file.check_writable()?;
        Ok(handle)
    }

    /// The name that the call creates.
    fn new_entry(&self) -> Result<ResolvedPath> {
        let entry = self.resolve(self.path, LastLink::Entry)?;
        if entry.exists() { Err(Errno::EXIST) } else { Ok(entry) }
    }

    fn resolve(&self, path: PathArg, last: LastLink) -> Result<ResolvedPath> {
        self.view.resolve(self.tracee, &path.absolute(self.tracee)?, last)
    }

    fn apply_umask(&self, mode: u32) -> Result<Mode> {
        Ok(Mode::from_raw_mode(mode & 0o7777 & !self.tracee.umask()?))
    }

    /// Reads the two `timespec`s of `utimensat`. A null pointer means now.
    fn read_times(&self, address: u64) -> Result<Timestamps> {
        let mut words = [0, fs::UTIME_NOW, 0, fs::UTIME_NOW].map(i64::to_ne_bytes);
        if address != 0 {
            self.tracee.read_memory(address, words.as_flattened_mut())?;
        }
        let words = words.map(i64::from_ne_bytes);
        Ok(Timestamps {
            last_access: Timespec { tv_sec: words[0], tv_nsec: words[1] },
            last_modification: Timespec { tv_sec: words[2], tv_nsec: words[3] },
        })
    }
}

fn check_open(file: &ResolvedPath, writes: bool) -> Result<()> {
    if file.is_device() {
        // As on a `nodev` mount, only the devices of the layout open. Those can be written to.
        return if file.is_mount_point { file.check_readable() } else { Err(Errno::ACCESS) };
    }
    if writes { file.check_writable() } else { file.check_readable() }
}

/// The kernel does not let the proxy hand over an `O_PATH` descriptor. An ordinary file or folder
/// is opened for reading instead. Anything else is left to the kernel, which is harmless because
/// such a descriptor reads nothing, and reopening it comes to the proxy.
fn open_path_only(file: &ResolvedPath, flags: OFlags) -> Result<Reply> {
    let kind = file.file_type().ok_or(Errno::NOENT)?;
    let is_ordinary = matches!(kind, FileType::Directory | FileType::RegularFile);
    if is_ordinary
        && file.check_contents_readable().is_ok()
        && let Ok(fd) = file.open((flags & OFlags::DIRECTORY) | OFlags::NONBLOCK, Mode::empty())
    {
        let close_on_exec = flags.contains(OFlags::CLOEXEC);
        return Ok(Reply::Now(Answer::Descriptor { fd, close_on_exec }));
    }
    Ok(Reply::CONTINUE)
}

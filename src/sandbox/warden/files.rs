//! Carries out a system call that names a file.

use std::os::fd::AsFd;
use std::path::PathBuf;

use nix::libc;
use rustix::fs::{
    self, AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid,
};
use rustix::io::{Errno, Result};

use super::calls::{At, FileOp};
use super::process::Reply;
use super::view::{Last, Place, View, identity};
use crate::sandbox::call::{Answer, Call};
use crate::sandbox::descriptors::path_of;
use crate::sandbox::sys;

const ONLY_BY_TMPDIR: &str = "without user namespaces, a folder in /tmp or the home folder cannot be entered, nor a program \
    there started. Write $TMPDIR for /tmp, or work in the workspace";

impl View {
    /// The absolute path that `at` stands for, links and all.
    fn spelling(call: &Call, At(folder, address, flags): At) -> Result<PathBuf> {
        let path = if address == 0 { PathBuf::new() } else { call.string(address)?.into() };
        let base =
            call.proc(if folder == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{folder}") });
        match path.as_os_str().len() {
            0 if flags & libc::AT_EMPTY_PATH != 0 => Ok(base),
            0 => Err(Errno::NOENT),
            4096.. => Err(Errno::NAMETOOLONG),
            _ if path.is_absolute() => Ok(path),
            _ => Some(std::fs::read_link(base).map_err(|_| Errno::BADF)?)
                .filter(|base| base.is_absolute())
                .map(|base| base.join(path))
                .ok_or(Errno::NOTDIR),
        }
    }

    fn place(&self, call: &Call, at: At, last: Last) -> Result<Place> {
        self.follow(call, &Self::spelling(call, at)?, last)
    }

    pub fn carry_out(&self, call: &Call, at: At, op: FileOp) -> Result<Reply> {
        let stops = at.2 & libc::AT_SYMLINK_NOFOLLOW != 0 && at.2 & libc::AT_EMPTY_PATH == 0;
        let file = || self.place(call, at, if stops { Last::Look } else { Last::Follow });
        let changeable = || {
            file().and_then(|file| file.handle().and_then(|handle| file.writable().map(|_| handle)))
        };
        let entry = || self.place(call, at, Last::Entry);
        let new_entry = || {
            entry()
                .and_then(|entry| if entry.found.is_some() { Err(Errno::EXIST) } else { Ok(entry) })
        };
        match op {
            FileOp::Open { flags, mode } => {
                return self.open(call, at, OFlags::from_bits_retain(flags), mode);
            }
            FileOp::Stat { into, mask } => {
                let mut raw = [0; 256];
                let length = sys::raw_stat(file()?.handle()?.as_fd(), mask, &mut raw)?;
                call.write(into, &raw[..length])?;
            }
            FileOp::Access(bits) => {
                let (file, wanted) = (file()?, fs::Access::from_bits_retain(bits as _));
                fs::access(path_of(&file.handle()?), wanted)?;
                if wanted.contains(fs::Access::WRITE_OK) && !is_device(&file) {
                    file.writable()?;
                } else if bits != 0 {
                    file.readable()?;
                }
            }
            FileOp::ReadLink { into, size } => {
                let link = file()?;
                let text = match link.kind().ok_or(Errno::NOENT)? {
                    FileType::Symlink if !link.is_hidden => {
                        self.target(call, &link)?.into_os_string().into_encoded_bytes()
                    }
                    _ => return Err(Errno::INVAL),
                };
                let length = call.write(into, &text[..text.len().min(size as usize)])?;
                return Ok(Answer::Value(length as i64).into());
            }
            FileOp::MakeFolder(mode) => new_entry()?
                .entry()
                .and_then(|(folder, name)| fs::mkdirat(folder, name, masked(call, mode)?))?,
            FileOp::MakeNode(mode) => {
                let kind = FileType::from_raw_mode(if mode & libc::S_IFMT == 0 {
                    libc::S_IFREG
                } else {
                    mode
                });
                new_entry()?.entry().and_then(|(folder, name)| {
                    fs::mknodat(folder, name, kind, masked(call, mode)?, 0)
                })?
            }
            FileOp::MakeSymlink(text) => new_entry()?
                .entry()
                .and_then(|(folder, name)| fs::symlinkat(call.string(text)?, folder, name))?,
            FileOp::Link(from) => {
                let follows = from.2 & (libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH) != 0;
                let old =
                    self.place(call, from, if follows { Last::Follow } else { Last::Look })?;
                let handle = old.handle()?;
                // A new name would be free of the old one's guard.
                old.writable().map_err(|_| Errno::XDEV)?;
                new_entry()?.entry().and_then(|(folder, name)| {
                    fs::linkat(CWD, path_of(&handle), folder, name, AtFlags::SYMLINK_FOLLOW)
                })?
            }
            FileOp::Rename(to, flags) => {
                let (old, new) = (entry()?, self.place(call, to, Last::Entry)?);
                if flags & libc::RENAME_NOREPLACE != 0 && new.found.is_some() {
                    return Err(Errno::EXIST);
                }
                let ((from, old), (to, new)) = (old.entry()?, new.entry()?);
                fs::renameat_with(from, old, to, new, RenameFlags::from_bits_retain(flags))?
            }
            FileOp::Remove => {
                let entry = entry()?;
                let (folder, name) = entry.found.ok_or(Errno::NOENT).and(entry.entry())?;
                fs::unlinkat(folder, name, AtFlags::from_bits_retain(at.2 as u32))?
            }
            FileOp::Truncate(length) => fs::ftruncate(
                file()?.writable()?.open(OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty())?,
                length,
            )?,
            FileOp::SetMode(mode) => fs::chmod(path_of(&changeable()?), Mode::from_raw_mode(mode))?,
            FileOp::SetOwner(user, group) => {
                let given = |id| Some(id).filter(|id| *id != u32::MAX);
                fs::chown(
                    path_of(&changeable()?),
                    given(user).map(Uid::from_raw),
                    given(group).map(Gid::from_raw),
                )?
            }
            FileOp::SetTimes(address) => fs::utimensat(
                CWD,
                path_of(&changeable()?),
                &times(call, address)?,
                AtFlags::empty(),
            )?,
            // The kernel has to do these three. What is read in a folder still comes to us, and
            // Landlock decides what starts.
            FileOp::Enter | FileOp::Start => {
                let file = file()?;
                let (found, real) =
                    (file.found.ok_or(Errno::NOENT)?, fs::stat(Self::spelling(call, at)?));
                return match op {
                    FileOp::Enter if file.kind() != Some(FileType::Directory) => Err(Errno::NOTDIR),
                    FileOp::Enter
                        if real
                            .is_ok_and(|real| FileType::from_raw_mode(real.st_mode).is_dir()) =>
                    {
                        Ok(Answer::Proceed.into())
                    }
                    _ if file.is_hidden => Err(Errno::ACCESS),
                    _ if real.is_ok_and(|real| identity(&real) == identity(&found))
                        || file.path.starts_with("/proc") =>
                    {
                        Ok(Reply::Supervisor)
                    }
                    _ => Ok(Reply::Refusal(ONLY_BY_TMPDIR)),
                };
            }
            FileOp::Map => {
                return if file()?.access.code {
                    Ok(Answer::Proceed.into())
                } else {
                    Err(Errno::PERM)
                };
            }
        }
        Ok(Answer::Value(0).into())
    }

    fn open(&self, call: &Call, at: At, given: OFlags, mode: u32) -> Result<Reply> {
        let (is_new, closes) =
            (given.contains(OFlags::CREATE | OFlags::EXCL), given.contains(OFlags::CLOEXEC));
        let file = self.place(
            call,
            at,
            if is_new || given.contains(OFlags::NOFOLLOW) { Last::Look } else { Last::Follow },
        )?;
        if given.contains(OFlags::PATH) {
            // The kernel will not hand such a descriptor over, but one reads nothing by itself.
            file.found.ok_or(Errno::NOENT)?;
            let is_plain = matches!(file.kind(), Some(FileType::Directory | FileType::RegularFile))
                && !file.is_hidden;
            let opened = is_plain
                .then(|| {
                    file.open(given & OFlags::DIRECTORY | OFlags::NONBLOCK, Mode::empty()).ok()
                })
                .flatten();
            return Ok(opened.map_or(Answer::Proceed, |fd| Answer::Descriptor(fd, closes)).into());
        }
        let creates = file.found.is_none() && given.contains(OFlags::CREATE)
            || given.contains(OFlags::TMPFILE);
        match file.kind() {
            Some(_) if is_new => return Err(Errno::EXIST),
            None if !creates => return Err(Errno::NOENT),
            _ if is_device(&file) && !file.is_pinned => return Err(Errno::ACCESS),
            _ if !is_device(&file)
                && (creates || given.intersects(OFlags::RWMODE | OFlags::TRUNC)) =>
            {
                file.writable()?
            }
            _ => file.readable()?,
        };
        let (flags, mode) = match creates {
            true => (given | OFlags::NOCTTY, masked(call, mode)?),
            false => ((given - OFlags::CREATE) | OFlags::NOCTTY, Mode::empty()),
        };
        let waits = file.kind() == Some(FileType::Fifo);
        let open = move |_: &Call| file.open(flags, mode).map(|fd| Answer::Descriptor(fd, closes));
        if waits { Ok(Reply::Later(Box::new(open))) } else { open(call).map(Reply::Now) }
    }
}

fn is_device(file: &Place) -> bool {
    matches!(file.kind(), Some(FileType::CharacterDevice | FileType::BlockDevice))
}

fn masked(call: &Call, mode: u32) -> Result<Mode> {
    Ok(Mode::from_raw_mode(mode & 0o7777 & !call.field("status", "Umask:", 8)?))
}

fn times(call: &Call, address: u64) -> Result<Timestamps> {
    let mut raw = [0, fs::UTIME_NOW, 0, fs::UTIME_NOW].map(i64::to_ne_bytes);
    if address != 0 {
        call.read(address, raw.as_flattened_mut())?;
    }
    let [a, b, c, d] = raw.map(i64::from_ne_bytes);
    Ok(Timestamps {
        last_access: Timespec { tv_sec: a, tv_nsec: b },
        last_modification: Timespec { tv_sec: c, tv_nsec: d },
    })
}

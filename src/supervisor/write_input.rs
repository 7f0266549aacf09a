//! Reads a write's input whole before it runs, because the input is part of its key.

use std::io::{self, Write};
use std::os::fd::{OwnedFd, RawFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{self, FileType, MemfdFlags, SeekFrom};

use crate::failure::{Cannot, Failure, Result};

const MAX_BYTES: usize = 64 << 20;
/// Harnesses leave stdin open and silent. After this long with nothing, there is no input.
const PATIENCE: Duration = Duration::from_secs(2);
/// A pipe that the shell made has a program behind it, and so does one that has begun to speak.
const PRODUCERS_PATIENCE: Duration = Duration::from_secs(30);

pub type Captured = Vec<(RawFd, Vec<u8>)>;

/// `has_producer` says which inputs are sure to be written to. Blocks.
pub fn capture(
    inputs: Vec<(RawFd, OwnedFd)>,
    has_producer: impl Fn(&OwnedFd) -> bool,
) -> Result<Captured> {
    inputs
        .into_iter()
        .map(|(number, source)| Ok((number, read(&source, has_producer(&source))?)))
        .collect()
}

fn read(source: &OwnedFd, has_producer: bool) -> Result<Vec<u8>> {
    let attempt = "read the write's input";
    let kind = FileType::from_raw_mode(fs::fstat(source).cannot(attempt)?.st_mode);
    let (mut bytes, mut buffer) = (Vec::new(), vec![0; 1 << 16]);
    // A file is left where it stands, for the `while read` loop that may be around this call.
    let start =
        (kind == FileType::RegularFile).then(|| fs::tell(source)).transpose().cannot(attempt)?;
    if start.is_none() && !matches!(kind, FileType::Fifo | FileType::Socket) {
        return Ok(bytes);
    }
    while bytes.len() <= MAX_BYTES {
        let must_end = has_producer || !bytes.is_empty();
        let patience = Timespec::try_from(if must_end { PRODUCERS_PATIENCE } else { PATIENCE })
            .cannot(attempt)?;
        match rustix::io::retry_on_intr(|| {
            poll(&mut [PollFd::new(source, PollFlags::IN)], Some(&patience))
        })
        .cannot(attempt)?
        {
            0 if must_end => {
                return Err(Failure::refused(
                    "the write's input did not end. Give it from a file, or add </dev/null",
                ));
            }
            0 => return Ok(bytes),
            _ => {}
        }
        let read = match start {
            Some(start) => rustix::io::pread(source, &mut buffer, start + bytes.len() as u64),
            None => rustix::io::read(source, &mut buffer),
        };
        match read {
            Ok(0) | Err(rustix::io::Errno::BADF) => return Ok(bytes),
            Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {}
            length => bytes.extend(&buffer[..length.cannot(attempt)?]),
        }
    }
    Err(Failure::refused("the write's input is over 64 MiB. Name it as a file instead"))
}

/// The captured bytes, as inputs for one launch.
pub fn replay(captured: &Captured) -> Result<Vec<(RawFd, OwnedFd)>> {
    let in_memory = |(number, bytes): &(RawFd, Vec<u8>)| {
        let mut file = std::fs::File::from(fs::memfd_create("input", MemfdFlags::CLOEXEC)?);
        file.write_all(bytes)?;
        fs::seek(&file, SeekFrom::Start(0))?;
        io::Result::Ok((*number, file.into()))
    };
    captured
        .iter()
        .filter(|(number, bytes)| *number != 0 || !bytes.is_empty())
        .map(in_memory)
        .collect::<io::Result<_>>()
        .cannot("keep the write's input")
}

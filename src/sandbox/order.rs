//! What the supervisor tells a first process: further steps, and with the last of them the program.
//! An order lies in a file in memory, and is read there without allocating.

use std::io;
use std::marker::PhantomData;
use std::os::fd::RawFd;

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::descriptors;
use super::step::{Step, Text};

/// The program, as the supervisor writes it.
#[derive(Serialize)]
pub struct Draft<'a> {
    pub confine: &'a [Step<'a>],
    pub argv: Vec<&'a [u8]>,
    pub env: Vec<&'a [u8]>,
    /// The number that each descriptor which comes with it is to have.
    pub streams: Vec<RawFd>,
    pub program: Text<'a>,
    pub has_terminal: bool,
}

/// The same, as the first process reads it.
pub struct Start<'a> {
    pub confine: List<'a, Step<'a>>,
    pub argv: List<'a, Text<'a>>,
    pub env: List<'a, Text<'a>>,
    pub streams: List<'a, RawFd>,
    pub program: Text<'a>,
    pub has_terminal: bool,
}

pub fn write(steps: &[Step], start: Option<Draft>) -> io::Result<std::fs::File> {
    let order = (steps, start);
    // At its full size from the start, since growing would leave copies of a credential.
    let size = postcard::serialize_with_flavor(&order, postcard::ser_flavors::Size::default());
    let mut bytes = Zeroizing::new(vec![0; size.map_err(io::Error::other)?]);
    descriptors::in_memory(postcard::to_slice(&order, &mut bytes).map_err(io::Error::other)?)
}

/// `None` unless all of it is sound.
pub fn read(mut bytes: &[u8]) -> Option<(List<'_, Step<'_>>, Option<Start<'_>>)> {
    let steps = List::take(&mut bytes)?;
    let start = match take(&mut bytes)? {
        false => None,
        true => Some(Start {
            confine: List::take(&mut bytes)?,
            argv: List::take(&mut bytes)?,
            env: List::take(&mut bytes)?,
            streams: List::take(&mut bytes)?,
            program: take(&mut bytes)?,
            has_terminal: take(&mut bytes)?,
        }),
    };
    bytes.is_empty().then_some((steps, start))
}

fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let item;
    (item, *bytes) = postcard::take_from_bytes(bytes).ok()?;
    Some(item)
}

pub struct List<'a, T> {
    pub length: usize,
    bytes: &'a [u8],
    item: PhantomData<T>,
}

impl<'a, T: Deserialize<'a>> List<'a, T> {
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let list = Self { length: take(bytes)?, bytes, item: PhantomData };
        (0..list.length).all(|_| take::<T>(bytes).is_some()).then_some(list)
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        let mut bytes = self.bytes;
        (0..self.length).map_while(move |_| take(&mut bytes))
    }
}

#[cfg(test)]
mod tests {
    use std::borrow::Cow;
    use std::io::Read;

    use super::*;
    use crate::sandbox::recipe::text;

    #[test]
    fn an_order_is_read_whole_and_in_place_or_not_at_all() {
        let file = Step::File { at: text("a/é").unwrap(), content: vec![0, 200].into() };
        let steps = [Step::NewRoot, file];
        let draft = Draft {
            confine: &[Step::DropCapabilities],
            argv: vec![b"name\0", b"\0"],
            env: Vec::new(),
            streams: vec![1, 300],
            program: text("/bin/true").unwrap(),
            has_terminal: true,
        };
        let [bytes, only_steps] = [Some(draft), None].map(|start| {
            let mut bytes = Vec::new();
            write(&steps, start).unwrap().read_to_end(&mut bytes).unwrap();
            bytes
        });
        assert!(matches!(read(&only_steps), Some((List { length: 2, .. }, None))));
        let Some((steps, Some(start))) = read(&bytes) else { panic!("the program is lost") };
        let Some(Step::File { at, content: Cow::Borrowed([0, 200]) }) = steps.iter().last() else {
            panic!("the last step is lost, or was allocated");
        };
        assert_eq!(&*at, c"a/é");
        assert!(matches!(at.0, Cow::Borrowed(_)), "it was allocated");
        assert_eq!(start.argv.iter().map(|word| word.count_bytes()).collect::<Vec<_>>(), [4, 0]);
        assert_eq!(start.streams.iter().collect::<Vec<_>>(), [1, 300]);
        assert!(start.has_terminal && &*start.program == c"/bin/true");
        assert!((0..bytes.len()).all(|length| read(&bytes[..length]).is_none()));
    }
}

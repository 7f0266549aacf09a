//! The argument `--again=ID`, which names the earlier runs that a write may repeat.

use std::ffi::OsString;

use crate::registry::AGAIN;

/// How many hex digits the id of a run has.
pub const RUN_ID_LENGTH: usize = 12;

/// Sorted, and empty for an ordinary write.
#[derive(Clone, Default)]
pub struct Again(Vec<String>);

impl Again {
    /// Adds the runs that one argument names. The error says what to write instead.
    pub fn add(&mut self, argument: &str) -> Result<(), String> {
        let ids = argument.strip_prefix(AGAIN).unwrap_or_default().split(',');
        if !ids.clone().all(is_id) {
            return Err(format!(
                "{argument:.80} names no earlier write. Repeat the call without it, and then copy \
                 the field `again` of the answer"
            ));
        }
        ids.for_each(|id| self.insert(&id.to_ascii_lowercase()));
        Ok(())
    }

    pub fn insert(&mut self, run: &str) {
        if let Err(at) = self.0.binary_search_by(|known| known.as_str().cmp(run)) {
            self.0.insert(at, run.to_owned());
        }
    }

    pub fn names(&self, run: &str) -> bool {
        self.0.iter().any(|named| named == run)
    }

    /// With commas between them.
    pub fn ids(&self) -> String {
        self.0.join(",")
    }

    /// `None` if it names no run.
    pub fn argument(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| format!("{AGAIN}{}", self.ids()))
    }
}

/// `args`, with `--again ID` as one argument.
pub(super) fn joined(args: &[OsString]) -> Vec<OsString> {
    let mut joined: Vec<OsString> = Vec::new();
    for arg in args {
        let names_runs = arg.to_str().is_some_and(|ids| ids.split(',').all(is_id));
        match joined.last_mut().filter(|last| names_runs && *last == "--again") {
            Some(option) => option.push(format!("={}", arg.display())),
            None => joined.push(arg.clone()),
        }
    }
    joined
}

fn is_id(text: &str) -> bool {
    text.len() == RUN_ID_LENGTH && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

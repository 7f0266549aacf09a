//! Something wrong in a registry, and where it is.

use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Fault {
    /// The bytes of the text that it is about.
    pub span: Range<usize>,
    /// What is wrong, and how to fix it.
    pub message: String,
    /// The word that was probably meant.
    pub suggestion: Option<String>,
    /// The keys whose absence would explain it. If the parser has set one of them aside for a fault
    /// of its own, this fault is only a consequence and is not reported.
    pub(super) missing_keys: Vec<String>,
}

impl Fault {
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), suggestion: None, missing_keys: Vec::new() }
    }

    pub(super) fn for_lack_of(self, keys: &[&str]) -> Self {
        Self { missing_keys: keys.iter().map(ToString::to_string).collect(), ..self }
    }

    /// Suggests the one of `known` that is nearest to `written`, if any is near.
    pub(super) fn suggest(
        self,
        written: &str,
        known: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        let written: String = written.chars().take(100).flat_map(char::to_lowercase).collect();
        let max_distance = written.chars().count().div_ceil(3);
        let mut near = Vec::new();
        for word in known.into_iter().map(|word| word.to_string()) {
            let distance = strsim::osa_distance(&written, &word.to_lowercase());
            if distance <= max_distance && distance < word.chars().count() {
                near.push((distance, word));
            }
        }
        Self { suggestion: near.into_iter().min().map(|(_, word)| word), ..self }
    }

    /// The message, with any suggestion.
    pub(super) fn sentence(&self) -> String {
        match &self.suggestion {
            Some(word) => format!("{} (did you mean `{word}`?)", self.message),
            None => self.message.clone(),
        }
    }
}

/// What is wrong between the keys of one table, before it is known where that table is.
pub struct Conflict {
    fix: String,
    missing_keys: &'static [&'static str],
}

impl Conflict {
    pub fn new(fix: impl Into<String>) -> Self {
        Self::for_lack_of(&[], fix)
    }

    pub fn for_lack_of(missing_keys: &'static [&'static str], fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), missing_keys }
    }

    /// As a fault of the table at `span`, which declares the `kind` of thing that is called `name`.
    pub fn in_table(self, kind: &str, name: &str, span: Range<usize>) -> Fault {
        Fault::new(span, format!("{kind} `{name}`: {}", self.fix)).for_lack_of(self.missing_keys)
    }
}

/// The number of the line that has the byte `at`.
pub fn line_at(text: &str, at: usize) -> usize {
    text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1
}

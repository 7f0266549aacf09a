//! Something wrong in a registry, and where it is.

use std::ops::Range;

pub struct Fault {
    /// Bytes of the text.
    pub span: Range<usize>,
    /// What is wrong, with the fix.
    pub message: String,
    /// The word that was probably meant.
    pub suggestion: Option<String>,
}

impl Fault {
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), suggestion: None }
    }

    /// Suggests the one of `known` that is nearest to `written`, if any is near.
    pub(super) fn suggest(
        self,
        written: &str,
        known: impl IntoIterator<Item = impl ToString>,
    ) -> Self {
        let written: String = written.chars().take(100).flat_map(char::to_lowercase).collect();
        let most = written.chars().count().div_ceil(3);
        let near = known.into_iter().map(|word| word.to_string()).filter_map(|word| {
            let distance = strsim::osa_distance(&written, &word.to_lowercase());
            (distance <= most && distance < word.chars().count()).then_some((distance, word))
        });
        Self { suggestion: near.min().map(|(_, word)| word), ..self }
    }

    pub(super) fn sentence(&self) -> String {
        match &self.suggestion {
            Some(word) => format!("{} (did you mean `{word}`?)", self.message),
            None => self.message.clone(),
        }
    }
}

/// The number of the line that has the byte `at`.
pub fn line_at(text: &str, at: usize) -> usize {
    text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1
}

//! The registry's settings for the heuristics. No setting applies to known secrets.

use regex::bytes::Regex;

use crate::registry::{Class, Redact};

/// Which heuristics are on. By default, all of them.
#[derive(Clone, Default)]
pub struct Rules {
    off: Vec<Class>,
    /// The operator's own patterns, each with the label for its mask.
    patterns: Vec<(String, Regex)>,
}

impl Rules {
    pub fn new<'a>(settings: impl IntoIterator<Item = &'a Redact>) -> Self {
        let mut rules = Self::default();
        for Redact { off, patterns } in settings {
            rules.off.extend(off);
            for (name, pattern) in patterns {
                rules.patterns.push((name.to_string(), pattern.0.clone()));
            }
        }
        rules
    }

    pub fn without(mut self, class: Class) -> Self {
        self.off.push(class);
        self
    }

    pub(super) fn is_on(&self, class: Class) -> bool {
        !self.off.contains(&class)
    }

    pub(super) fn patterns(&self) -> &[(String, Regex)] {
        &self.patterns
    }
}

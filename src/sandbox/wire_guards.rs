//! A spec's guards, in a message between processes.

use serde::{Deserialize, Serialize};

use super::wire_path::WirePath;
use crate::policy::{Access, Guards, Protection, WatchedNames};

#[derive(Serialize, Deserialize)]
pub struct WireGuards {
    pub protections: Vec<(WirePath, Protection)>,
    pub substitutions: Vec<WireSubstitution>,
    pub watched: Option<WatchedNames>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct WireSubstitution {
    pub at: WirePath,
    pub source: WirePath,
    pub access: Access,
}

impl WireGuards {
    pub fn new(guards: &Guards) -> Self {
        let protections =
            guards.protections.iter().map(|(path, protection)| (WirePath::new(path), *protection));
        let substitutions = guards.substitutions.iter().map(|one| WireSubstitution {
            at: WirePath::new(&one.path),
            source: WirePath::new(&one.source),
            access: one.access,
        });
        Self {
            protections: protections.collect(),
            substitutions: substitutions.collect(),
            watched: guards.watched.clone(),
        }
    }
}

//! Where a fleet's ledger is.

use std::path::PathBuf;

use crate::failure::Result;
use crate::policy::{Grant, Machine, trusted};
use crate::registry::Registry;

/// A PostgreSQL server.
pub struct Server {
    pub url: Grant,
    pub ca_file: Option<PathBuf>,
}

impl Server {
    /// `None` if the registry names none, and the ledger is this machine's own.
    pub fn of(registry: &Registry, machine: &Machine) -> Result<Option<Self>> {
        let Some(name) = &registry.ledger.credential else { return Ok(None) };
        let ca_file = registry.ledger.ca_file.as_ref().map(|file| &**file.as_ref());
        Ok(Some(Self {
            url: Grant::new(registry, machine, name.as_ref(), None)?,
            ca_file: trusted::ca_file(machine, ca_file, "the ledger's CA bundle")?,
        }))
    }
}

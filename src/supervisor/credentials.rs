//! Reads a credential for a tool or for the ledger. The redactor learns each value before any
//! program gets it.

use std::sync::Arc;

use super::redaction::Redaction;
use crate::credential::{Injection, Unavailable, Value, Vault};
use crate::policy::Grant;

pub struct Credentials {
    vault: Vault,
    redaction: Arc<Redaction>,
}

pub struct Loaded {
    pub injection: Injection,
    /// Set the first time that a value is met which cannot be masked.
    pub warning: Option<String>,
}

impl Credentials {
    pub(super) fn new(redaction: Arc<Redaction>) -> Self {
        Self { vault: Vault::default(), redaction }
    }

    pub async fn load(&self, grant: &Grant) -> Result<Loaded, Unavailable> {
        let injection = self.vault.load(grant).await?;
        let is_masked = self.redaction.secrets.learn(&grant.name, &injection.secrets);
        Ok(Loaded { injection, warning: (!is_masked).then(|| unmasked(&grant.name)) })
    }

    /// The value alone, for wardsh's own use.
    pub(super) async fn value(&self, grant: &Grant) -> Result<Value, Unavailable> {
        let value = self.vault.value(grant).await?;
        self.redaction.secrets.learn(&grant.name, std::slice::from_ref(&value));
        Ok(value)
    }
}

/// The warning for a value that the redactor cannot mask.
pub fn unmasked(name: &str) -> String {
    format!(
        "warning for the operator: `{name}` is too short or too common to be masked in output. Replace it with a longer one"
    )
}

//! Reads a credential for a tool or for the ledger. The redactor learns each value before any
//! program gets it.

use std::sync::Arc;

use super::redaction::Redaction;
use crate::credential::{Injection, Unavailable, Value, Vault};
use crate::gateway::Login;
use crate::policy::{Grant, ServiceGrant};
use crate::registry::Host;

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

    /// Gives `injection` the services' variables. A service whose credential cannot be read must not
    /// stop the shell, so its hosts are returned, each with what to say if one is tried.
    pub async fn load_services(
        &self,
        services: &[ServiceGrant],
        injection: &mut Injection,
    ) -> (Vec<Login>, Vec<(Host, String)>) {
        let mut logins = Vec::new();
        let mut unavailable = Vec::new();
        for ServiceGrant { name, grant, rules } in services {
            let loaded = match grant {
                Ok(grant) => self.load(grant).await.map_err(Unavailable::for_agent),
                Err(failure) => Err(failure.clone()),
            };
            match loaded.map(|loaded| injection.add_service(loaded.injection)) {
                Ok(placeholder) => {
                    logins.extend(
                        placeholder.map(|it| Login::new(Some(name.clone()), it, rules.clone())),
                    );
                }
                Err(failure) => {
                    let why = format!("the service `{name}` cannot be used: {}", failure.reason());
                    unavailable.extend(rules.hosts.iter().map(|host| (host.clone(), why.clone())));
                }
            }
        }
        (logins, unavailable)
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

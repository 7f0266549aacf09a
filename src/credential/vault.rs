//! Turns a grant into a value.

use std::collections::HashMap;
use std::time::Instant;

use tokio::sync::Mutex;

use super::error::Unavailable;
use super::injection::Injection;
use super::read::read_source;
use super::value::Value;
use crate::policy::Grant;

/// Reads credentials, and caches those for which the registry asks it.
#[derive(Default)]
pub struct Vault {
    /// By the credential's name.
    cache: Mutex<HashMap<String, Cached>>,
}

struct Cached {
    text: Value,
    read_at: Instant,
}

impl Vault {
    /// The credential in the form that the grant's tool takes.
    pub async fn load(&self, grant: &Grant) -> Result<Injection, Unavailable> {
        let unavailable = |cause| Unavailable { name: grant.name.clone(), cause };
        let text = self.text(grant).await.map_err(unavailable)?;
        Injection::new(grant, &text).map_err(unavailable)
    }

    /// The value alone, for wardsh's own use.
    pub async fn value(&self, grant: &Grant) -> Result<Value, Unavailable> {
        let secrets = self.load(grant).await?.secrets;
        Ok(secrets.into_iter().next().unwrap_or(Value::new(Vec::new())))
    }

    /// The whole text of the grant's source.
    async fn text(&self, grant: &Grant) -> Result<Value, String> {
        let Some(lifetime) = grant.cache else { return read_source(grant).await };
        // The lock is held while reading, so that concurrent calls ask a slow vault only once.
        let mut cache = self.cache.lock().await;
        if let Some(cached) = cache.get(&grant.name)
            && cached.read_at.elapsed() < lifetime
        {
            return Ok(cached.text.clone());
        }
        let text = read_source(grant).await?;
        cache.insert(grant.name.clone(), Cached { text: text.clone(), read_at: Instant::now() });
        Ok(text)
    }
}

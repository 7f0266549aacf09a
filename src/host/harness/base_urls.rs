//! Finds the hosts that the user has put in the place of a model maker's.

use serde_json::Value;

use super::{table, variables};
use crate::policy::Machine;
use crate::registry::Host;

/// A base URL in the user's settings for a harness. The agent can change none of those.
pub struct BaseUrl {
    host: Host,
    /// The keys that lead to it, in capitals.
    path: String,
    /// The table that it stands in, as JSON.
    provider: String,
}

pub fn in_settings(machine: &Machine, harness: &str) -> Vec<BaseUrl> {
    let mut files = table::files(machine, harness, &["settings", "providers"]);
    // Such as `OPENCODE_CONFIG`.
    let named = variables::passed(machine, harness).files;
    let named = named.iter().filter_map(|file| machine.resolve(file));
    files.extend(named.filter(|file| machine.workspace.is_trusted(file)).map(|file| file.target));
    let mut found = Vec::new();
    for file in files {
        collect(&table::read(&file).unwrap_or_default(), "", &mut found);
    }
    found
}

/// The key may be `baseURL`, `base_url` or `ANTHROPIC_BASE_URL`.
fn collect(table: &Value, path: &str, found: &mut Vec<BaseUrl>) {
    for (key, value) in table.as_object().into_iter().flatten() {
        let path = format!("{path}.{}", key.to_uppercase());
        if path.replace('_', "").ends_with("BASEURL")
            && let Some(host) = value.as_str().and_then(host_of)
        {
            found.push(BaseUrl { host, path, provider: table.to_string() });
        } else {
            collect(value, &path, found);
        }
    }
}

/// The hosts of those `urls` that are meant for a credential, so that no other provider is sent it.
/// `variables` are the credential's own and those of its base URL, and start with the maker's name.
pub fn meant_for(urls: &[BaseUrl], variables: &[&str]) -> Vec<Host> {
    let is_named = |url: &BaseUrl, variable: &str| {
        let maker = variable.split_once('_').map_or(variable, |(maker, _)| maker);
        // Codex has `requires_openai_auth`.
        let requirement = format!("\"requires_{}_auth\":true", maker.to_lowercase());
        url.path.contains(maker)
            || url.provider.contains(variable)
            || url.provider.contains(&requirement)
    };
    let meant = urls.iter().filter(|url| variables.iter().any(|variable| is_named(url, variable)));
    meant.map(|url| url.host.clone()).collect()
}

pub fn host_of(url: &str) -> Option<Host> {
    let url: hyper::Uri = url.trim().parse().ok()?;
    let usual_port = if url.scheme_str()? == "http" { 80 } else { 443 };
    format!("{}:{}", url.host()?, url.port_u16().unwrap_or(usual_port)).parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_base_url_is_meant_for_the_credential_that_its_settings_name() {
        let url = "http://localhost:1/v1";
        for (settings, is_meant) in [
            (json!({ "openai_base_url": url }), true),
            (json!({ "provider": { "openai": { "options": { "baseURL": url } } } }), true),
            (json!({ "mine": { "base_url": url, "env_key": "OPENAI_API_KEY" } }), true),
            (json!({ "mine": { "base_url": url, "requires_openai_auth": true } }), true),
            (json!({ "mine": { "base_url": url, "env_key": "OTHER_API_KEY" } }), false),
            (json!({ "a": { "base_url": url }, "b": { "env_key": "OPENAI_API_KEY" } }), false),
            (json!({ "env": { "ANTHROPIC_BASE_URL": url } }), false),
        ] {
            let mut urls = Vec::new();
            collect(&settings, "", &mut urls);
            assert_eq!(urls.len(), 1);
            assert_eq!(meant_for(&urls, &["OPENAI_API_KEY"]).len() == 1, is_meant, "{settings}");
        }
    }
}

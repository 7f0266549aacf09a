//! Makes each model key that a harness would be passed into a service, so that it gets a placeholder.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use toml::Spanned;

use super::table;
use crate::credential::{Value, lookalike};
use crate::failure::{Failure, Result};
use crate::host::disk;
use crate::policy::Machine;
use crate::registry::{Credential, Effect, Host, Network, OneOrList, Registry, Service, Variable};

/// Each key's variable, with its maker's host and the variables that name another in its place.
const KEYS: [(&str, &str, &str); 13] = [
    ("ANTHROPIC_API_KEY", "api.anthropic.com", "ANTHROPIC_BASE_URL"),
    ("ANTHROPIC_AUTH_TOKEN", "api.anthropic.com", "ANTHROPIC_BASE_URL"),
    ("CLAUDE_CODE_OAUTH_TOKEN", "api.anthropic.com", "ANTHROPIC_BASE_URL"),
    ("OPENAI_API_KEY", "api.openai.com", "OPENAI_BASE_URL OPENAI_API_BASE"),
    ("CODEX_API_KEY", "api.openai.com", "OPENAI_BASE_URL"),
    ("GEMINI_API_KEY", "generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL"),
    (
        "GOOGLE_API_KEY",
        "generativelanguage.googleapis.com aiplatform.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
    ),
    ("OPENCODE_API_KEY", "opencode.ai", ""),
    ("OPENROUTER_API_KEY", "openrouter.ai", "OPENROUTER_API_BASE"),
    ("DEEPSEEK_API_KEY", "api.deepseek.com", "DEEPSEEK_API_BASE"),
    ("MISTRAL_API_KEY", "api.mistral.ai", "MISTRAL_API_BASE"),
    ("GROQ_API_KEY", "api.groq.com", "GROQ_API_BASE"),
    ("XAI_API_KEY", "api.x.ai", "XAI_API_BASE"),
];
const HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// In JSON or TOML, as `baseURL`, `base_url` or `ANTHROPIC_BASE_URL`.
static BASE_URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)base_?url["']?\s*[=:]\s*["']([!#-&(-~]+)["']"#).expect("valid")
});

pub fn is_key(variable: &str) -> bool {
    KEYS.iter().any(|(key, ..)| *key == variable)
}

/// For the keys that the harness remembers the user's answer about, since wardsh must then know
/// the placeholder beforehand.
pub fn fixed_placeholders(machine: &Machine, harness: &str) -> BTreeMap<String, String> {
    let placeholder = |key: &str| {
        let fake = lookalike(&Value::new(machine.variable(key)?.as_encoded_bytes().to_vec()))?;
        Some((key.to_owned(), fake))
    };
    table::values(harness, "remembered_key").into_iter().filter_map(placeholder).collect()
}

/// `registry` is the harness's own, and `declared` are the hosts that the operator has added.
pub fn make_services(
    registry: &mut Registry,
    machine: &Machine,
    harness: &str,
    declared: &[Host],
) -> Result<()> {
    // The agent can change none of these.
    let settings = table::files(machine, harness, &["settings", "providers"]);
    let dotenv = table::dotenv(machine, harness);
    registry.services.clear();
    let mut others = declared.to_vec();
    for text in settings.iter().filter_map(|file| disk::read_start(file, MAX_SETTINGS_BYTES)) {
        let text = String::from_utf8_lossy(&text);
        others.extend(BASE_URL.captures_iter(&text).filter_map(|found| host_of(&found[1])));
    }
    for (key, makers, base_urls) in KEYS {
        let shell = &registry.shell;
        let passed = |name: &str| {
            let is_passed = shell.pass_env.iter().any(|passed| **passed.as_ref() == *name);
            machine.variable(name).filter(|value| is_passed && !value.is_empty())?.to_str()
        };
        let in_file = dotenv.as_ref().filter(|(_, settings)| settings.contains_key(key));
        let credential = match (passed(key), in_file) {
            _ if shell.env.contains_key(key) => continue,
            (None, None) => continue,
            (Some(_), _) => Credential { env: Some(variable(key)?), ..Credential::default() },
            (None, Some((file, _))) => Credential {
                file: Some(file.to_string_lossy().into_owned().try_into().map_err(Failure::error)?),
                key: Some(key.into()),
                ..Credential::default()
            },
        };
        let value = |name| shell.env.get(name).map(String::as_str).or(passed(name));
        let mut hosts = Vec::from_iter(base_urls.split(' ').filter_map(value).filter_map(host_of));
        if hosts.is_empty() {
            hosts.extend(makers.split(' ').flat_map(str::parse));
        }
        hosts.extend(others.clone());
        if shell.network != Network::Any {
            hosts.retain(|host| shell.network.hosts().iter().any(|listed| listed.stands_for(host)));
        }
        add_service(registry, key, credential, hosts)?;
    }
    Ok(())
}

fn variable(key: &str) -> Result<OneOrList<Variable>> {
    Variable::try_from(key.to_owned()).map(OneOrList::One).map_err(Failure::error)
}

fn add_service(
    registry: &mut Registry,
    key: &str,
    credential: Credential,
    hosts: Vec<Host>,
) -> Result<()> {
    let name = || key.to_owned().try_into().map_err(Failure::error);
    let service = Service {
        credential: Spanned::new(0..0, name()?),
        network: hosts,
        env: variable(key)?,
        effect: Effect::Write,
        workspaces: None,
        header: OneOrList::List(HEADERS.iter().flat_map(|it| it.to_string().try_into()).collect()),
        query: Some("key".into()),
        path: None,
        read_posts: Vec::new(),
        graphql: Vec::new(),
        ca_file: None,
    };
    registry.shell.pass_env.retain(|passed| **passed.as_ref() != *key);
    registry.credentials.insert(name()?, Spanned::new(0..0, credential));
    registry.services.insert(name()?, Spanned::new(0..0, service));
    Ok(())
}

fn host_of(url: &str) -> Option<Host> {
    let url: hyper::Uri = url.trim().parse().ok()?;
    let usual_port = if url.scheme_str()? == "http" { 80 } else { 443 };
    format!("{}:{}", url.host()?, url.port_u16().unwrap_or(usual_port)).parse().ok()
}

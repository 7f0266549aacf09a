//! Makes each model key that a harness would be passed into a service, so that it gets a placeholder.

use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use toml::Spanned;

use super::disk;
use crate::failure::{Failure, Result};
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

/// `registry` is the harness's own. `settings` are the user's files, which the agent cannot change,
/// and `declared` the hosts that the operator has added.
pub fn make_services(
    registry: &mut Registry,
    machine: &Machine,
    settings: &[PathBuf],
    declared: &[Host],
) -> Result<()> {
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
        if passed(key).is_none() || shell.env.contains_key(key) {
            continue;
        }
        let value = |name| shell.env.get(name).map(String::as_str).or(passed(name));
        let mut hosts = Vec::from_iter(base_urls.split(' ').filter_map(value).filter_map(host_of));
        if hosts.is_empty() {
            hosts.extend(makers.split(' ').flat_map(str::parse));
        }
        hosts.extend(others.clone());
        if shell.network != Network::Any {
            hosts.retain(|host| shell.network.hosts().iter().any(|listed| listed.stands_for(host)));
        }
        add_service(registry, key, hosts).map_err(Failure::error)?;
    }
    Ok(())
}

fn add_service(
    registry: &mut Registry,
    key: &str,
    hosts: Vec<Host>,
) -> std::result::Result<(), String> {
    let variable = OneOrList::One(Variable::try_from(key.to_owned())?);
    let name = || key.to_owned().try_into();
    let credential = Credential { env: Some(variable.clone()), ..Credential::default() };
    let service = Service {
        credential: Spanned::new(0..0, name()?),
        network: hosts,
        env: variable,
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

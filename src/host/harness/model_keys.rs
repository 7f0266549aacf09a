//! Makes a harness's login, and each model key that it would be passed, into a service, so that it
//! gets a placeholder.

use std::collections::BTreeMap;
use std::path::Path;

use toml::Spanned;

use super::base_urls::{self, host_of};
use super::{login, table};
use crate::credential::{Value, lookalike};
use crate::failure::{Failure, Result};
use crate::policy::{HarnessFacts, Machine};
use crate::registry::{
    Credential, Effect, Host, Network, OneOrList, Registry, Service, Shell, Variable,
};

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
    facts: &HarnessFacts,
    declared: &[Host],
) -> Result<()> {
    let harness = &*facts.name;
    let in_settings = base_urls::in_settings(machine, harness);
    let dotenv = table::dotenv(machine, harness);
    registry.services.clear();
    for (key, makers, bases) in KEYS {
        let mut variables = Vec::from_iter(bases.split_whitespace());
        let shell = &registry.shell;
        let in_file = dotenv.as_ref().filter(|(_, settings)| settings.contains_key(key));
        let credential = match (passed(shell, machine, key), in_file) {
            _ if shell.env.contains_key(key) => continue,
            (None, None) => continue,
            (Some(_), _) => Credential { env: Some(variable(key)?), ..Credential::default() },
            (None, Some((file, _))) => Credential { key: Some(key.into()), ..in_a_file(file)? },
        };
        let mut hosts = named_hosts(shell, machine, &variables);
        if hosts.is_empty() {
            hosts.extend(makers.split(' ').flat_map(str::parse));
        }
        variables.push(key);
        hosts.extend(base_urls::meant_for(&in_settings, &variables));
        hosts.extend_from_slice(declared);
        add_service(registry, key, variable(key)?, credential, hosts)?;
    }
    if let Some(login) = &facts.oauth {
        let variables = table::values(harness, "oauth_base");
        let mut hosts = login::hosts(harness, login);
        hosts.extend(named_hosts(&registry.shell, machine, &variables));
        hosts.extend(base_urls::meant_for(&in_settings, &variables));
        hosts.extend_from_slice(declared);
        add_service(registry, "login", OneOrList::default(), in_a_file(&login.file)?, hosts)?;
    }
    Ok(())
}

/// The value of a variable that the harness takes from its caller.
fn passed<'m>(shell: &Shell, machine: &'m Machine, name: &str) -> Option<&'m str> {
    let is_passed = shell.pass_env.iter().any(|passed| **passed.as_ref() == *name);
    machine.variable(name).filter(|value| is_passed && !value.is_empty())?.to_str()
}

/// The hosts of the URLs in `variables`.
fn named_hosts(shell: &Shell, machine: &Machine, variables: &[&str]) -> Vec<Host> {
    let value = |name| shell.env.get(name).map(String::as_str).or(passed(shell, machine, name));
    variables.iter().copied().filter_map(value).filter_map(host_of).collect()
}

fn in_a_file(file: &Path) -> Result<Credential> {
    let file = file.to_string_lossy().into_owned().try_into().map_err(Failure::error)?;
    Ok(Credential { file: Some(file), ..Credential::default() })
}

fn variable(key: &str) -> Result<OneOrList<Variable>> {
    Variable::try_from(key.to_owned()).map(OneOrList::One).map_err(Failure::error)
}

fn add_service(
    registry: &mut Registry,
    key: &str,
    env: OneOrList<Variable>,
    credential: Credential,
    mut hosts: Vec<Host>,
) -> Result<()> {
    let network = &registry.shell.network;
    if *network != Network::Any {
        hosts.retain(|host| network.hosts().iter().any(|listed| listed.stands_for(host)));
    }
    // A credential of the operator's must stay in the registry, where it makes its file secret.
    let mut free = key.to_owned();
    while registry.credentials.contains_key(&*free) {
        free.push('_');
    }
    let name = || free.clone().try_into().map_err(Failure::error);
    let service = Service {
        credential: Spanned::new(0..0, name()?),
        network: hosts,
        env,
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

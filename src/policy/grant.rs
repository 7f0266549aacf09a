//! Permission to read one credential, and to inject it into one tool.

use std::path::PathBuf;
use std::time::Duration;

use super::machine::Machine;
use super::paths::{Entry, Found, ResolvedPath};
use super::trusted::{self, Command};
use crate::failure::{Failure, Result};
use crate::registry::{Credential, Host, Inject, Registry, Tool};

/// It says where the value is, and holds no value.
#[non_exhaustive]
pub struct Grant {
    pub name: String,
    pub source: Source,
    pub key: Option<String>,
    pub section: Option<String>,
    pub cache: Option<Duration>,
    pub timeout: Option<Duration>,
    pub inject: Inject,
    pub user: String,
    /// A service's credential may turn out to be AWS's keys, which then go into their usual variables.
    pub is_for_service: bool,
    /// The twin of the source, whose placeholder the shell has already.
    pub twin: Option<PathBuf>,
    /// Or else a placeholder that a harness has been told of.
    pub placeholder: Option<String>,
    /// If the source is a harness's login.
    pub oauth: Option<OAuthLogin>,
}

/// A JSON file with the tokens of a harness's user.
#[derive(Clone, PartialEq)]
pub struct OAuthLogin {
    pub file: PathBuf,
    /// A JSON pointer to the object that has the tokens.
    pub tokens: String,
    /// The host and the path at which they are renewed.
    pub endpoint: (Host, String),
}

pub enum Source {
    /// Several variables are the fields of one credential.
    Env(Vec<String>),
    File(PathBuf),
    Command(Command),
}

impl Grant {
    /// For `tool`, or without one for wardsh's own use. The registry declares the credential `name`.
    pub fn new(
        registry: &Registry,
        machine: &Machine,
        name: &str,
        tool: Option<&Tool>,
    ) -> Result<Self> {
        let credential = registry.credentials[name].as_ref();
        let mut grant = Self {
            name: name.to_owned(),
            source: source(machine, name, credential)?,
            key: credential.key.clone(),
            section: credential.section.clone(),
            cache: credential.cache.map(|period| period.0),
            timeout: credential.timeout.map(|period| period.0),
            inject: Inject::default(),
            user: String::new(),
            is_for_service: false,
            twin: None,
            placeholder: None,
            oauth: None,
        };
        if let Some(tool) = tool {
            grant.inject = tool.inject.clone().unwrap_or_default();
            if let Some(text) = &mut grant.inject.template {
                *text = match grant.inject.each_host {
                    true => tool.network.hosts().iter().map(|host| host.fill(text)).collect(),
                    false => with_first_host(tool, text),
                };
            }
            grant.user = tool.user.clone();
        }
        Ok(grant)
    }
}

/// Fills in the tool's first host, so that a preset can point its program there.
pub fn with_first_host(tool: &Tool, text: &str) -> String {
    tool.network.hosts().first().map_or(text.to_owned(), |host| host.fill(text))
}

fn source(machine: &Machine, name: &str, credential: &Credential) -> Result<Source> {
    let owner = format!("the credential `{name}`");
    if let Some(file) = &credential.file {
        let path = machine.resolve(file).ok_or_else(|| {
            Failure::error(format!("{owner} is in {file}, but that variable is not set"))
        })?;
        if !machine.workspace.agent_cannot_redirect(&path) {
            return Err(Failure::error(format!(
                "{owner} is in {file}, behind a link that the agent could have made. Name the file itself"
            )));
        }
        // The error of reading it should name the file, and not the folder that is in the way.
        let is_forbidden = path.found == Found::Forbidden;
        return Ok(Source::File(if is_forbidden { PathBuf::from(&**file) } else { path.target }));
    }
    let words = credential.command.as_deref().unwrap_or_default();
    if let Some(command) = trusted::command(machine, words, &owner)? {
        return Ok(Source::Command(command));
    }
    let variables = credential.env.iter().flat_map(|names| names.iter());
    Ok(Source::Env(variables.map(ToString::to_string).collect()))
}

/// The files that a credential comes from, which are secret paths.
pub fn source_files(machine: &Machine, credential: &Credential) -> Vec<ResolvedPath> {
    let args = credential.command.as_deref().and_then(|words| words.get(1..)).unwrap_or_default();
    let mut files = Vec::new();
    for (_, path) in trusted::paths_in(machine, args) {
        if let Entry::File { is_executable, .. } = machine.disk.entry(&path.target)
            && !(is_executable && path.target.starts_with("/usr"))
        {
            files.push(path);
        }
    }
    if let Some(file) = &credential.file {
        files.extend(machine.resolve_in_each_workspace(file));
    }
    files
}

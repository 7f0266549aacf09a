//! What must hold between the registry's keys.

use toml::Spanned;

use super::catalogue::Catalogue;
use super::{Credential, Location, Registry, Tool, Variable};

/// What is wrong, with the fix, and the byte of the file where it is.
pub struct Fault {
    pub at: usize,
    pub message: String,
}

fn fault<T>(place: &Spanned<T>, message: String) -> Result<(), Fault> {
    Err(Fault { at: place.span().start, message })
}

pub fn check(registry: &Registry, text: &str) -> Result<(), Fault> {
    match &registry.version {
        None => return Err(Fault { at: 0, message: "add `version = 1` as the first line".into() }),
        Some(version) if *version.as_ref() != 1 => {
            return fault(
                version,
                "this wardsh reads `version = 1`; write that, or upgrade wardsh".into(),
            );
        }
        Some(_) => {}
    }
    groups(&registry.shell.commands, text)?;
    passed(registry, &registry.shell.pass_env)?;
    for (name, credential) in &registry.credentials {
        source(credential.as_ref())
            .or_else(|fix| fault(credential, format!("credential `{name}`: {fix}")))?;
    }
    for (name, tool) in &registry.tools {
        if let Some(credential) = &tool.as_ref().credential
            && !registry.credentials.contains_key(credential.as_ref())
        {
            return fault(
                credential,
                format!("there is no such credential: add [credentials.{credential}]"),
            );
        }
        declaration(name, tool.as_ref())
            .or_else(|fix| fault(tool, format!("tool `{name}`: {fix}")))?;
        groups(&tool.as_ref().runs, text)?;
        passed(registry, &tool.as_ref().pass_env)?;
        passed(registry, &tool.as_ref().inherit_env)?;
        for (name, action) in &tool.as_ref().actions {
            action
                .as_ref()
                .check()
                .or_else(|fix| fault(action, format!("action `{name}`: {fix}")))?;
            for (name, param) in &action.as_ref().params {
                param
                    .as_ref()
                    .check(name)
                    .or_else(|fix| fault(param, format!("parameter `{name}`: {fix}")))?;
            }
        }
    }
    Ok(())
}

fn groups(programs: &[Location], text: &str) -> Result<(), Fault> {
    let groups = &Catalogue::get().groups;
    let unknown =
        |entry: &&Location| entry.strip_prefix('@').is_some_and(|name| !groups.contains_key(name));
    programs.iter().find(unknown).map_or(Ok(()), |entry| {
        let known: Vec<_> = groups.keys().map(|name| format!("@{name}")).collect();
        Err(Fault {
            at: ['"', '\'']
                .iter()
                .find_map(|quote| text.find(&format!("{quote}{entry}{quote}")))
                .unwrap_or(0),
            message: format!("there is no group {entry}: use one of {}", known.join(", ")),
        })
    })
}

/// Passing a credential's variable would put its value in a sandbox that was not given it.
fn passed(registry: &Registry, variables: &[Spanned<Variable>]) -> Result<(), Fault> {
    for variable in variables {
        let holds = |credential: &Credential| {
            credential.env.iter().any(|env| env.contains(variable.as_ref()))
        };
        if let Some((name, _)) = registry.credentials.iter().find(|(_, c)| holds(c.as_ref())) {
            return fault(
                variable,
                format!("{variable} holds the credential `{name}`: take it out of this list"),
            );
        }
    }
    Ok(())
}

fn source(credential: &Credential) -> Result<(), &'static str> {
    let Credential { env, file, command, cache, timeout, .. } = credential;
    match (env, file, command) {
        (Some(env), None, None) if env.is_empty() => Err("name a variable in `env`"),
        (None, None, Some(command)) if command.is_empty() => Err("name a program in `command`"),
        (None, None, Some(_)) => Ok(()),
        (Some(_), None, None) | (None, Some(_), None) if cache.is_none() && timeout.is_none() => {
            Ok(())
        }
        (Some(_), None, None) | (None, Some(_), None) => {
            Err("`cache` and `timeout` go with `command`; remove them")
        }
        _ => Err("give exactly one of `env`, `file` and `command`"),
    }
}

fn declaration(name: &str, tool: &Tool) -> Result<(), &'static str> {
    if name == "wardsh" {
        return Err("that name is taken; choose another");
    }
    let ways = |inject: &super::Inject| {
        [!inject.env.is_empty(), inject.file.is_some(), !inject.fields.is_empty()]
            .into_iter()
            .filter(|&way| way)
            .count()
    };
    match (&tool.credential, &tool.inject) {
        (Some(_), None) => {
            Err("say how it takes its credential, as in inject = { env = \"NAME\" }")
        }
        (None, Some(_)) => Err("name its `credential`, or remove `inject`"),
        (_, Some(inject)) if ways(inject) != 1 => {
            Err("give `inject` exactly one of `env`, `file` and `fields`")
        }
        (_, Some(inject))
            if !inject.fields.is_empty() && (inject.placeholder || inject.template.is_some()) =>
        {
            Err("`fields` takes neither `placeholder` nor `template`; remove one")
        }
        (_, Some(inject)) if inject.placeholder && tool.network.hosts().is_empty() => {
            Err("a placeholder is swapped only towards declared hosts: add network = [\"HOST\"]")
        }
        (_, Some(inject)) if inject.header.is_some() && !inject.placeholder => {
            Err("`header` goes with placeholder = true")
        }
        _ if !tool.read_arguments.as_deref().is_none_or(super::Pattern::is_well_formed) => {
            Err("`read_arguments` is no regular expression; mend it")
        }
        _ => Ok(()),
    }
}

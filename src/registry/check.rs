//! What must hold between the registry's keys.

use toml::Spanned;

use super::catalogue::Catalogue;
use super::{Credential, Fault, Location, Name, Registry, Tool, Variable};

pub fn check(registry: &Registry, text: &str) -> Vec<Fault> {
    let Registry { shell, ledger, .. } = registry;
    let mut faults = Vec::from_iter(version(registry));
    faults.extend(groups(&shell.commands, text, 0));
    faults.extend(passed(registry, &shell.pass_env));
    for harness in registry.harnesses.values() {
        faults.extend(passed(registry, &harness.pass_env));
    }
    for (name, credential) in &registry.credentials {
        faults.extend(within("credential", name, credential, source(credential.as_ref())));
        let section = section(registry, name, credential.as_ref());
        faults.extend(within("credential", name, credential, section));
    }
    faults.extend(ledger.credential.as_ref().and_then(|name| undeclared(registry, name)));
    if let (Some(ca_file), None) = (&ledger.ca_file, &ledger.credential) {
        let fix = "without a `credential` that holds a URL the ledger is local; add one, or remove `ca_file`";
        faults.push(Fault::new(ca_file.span(), fix));
    }
    for (name, declared) in &registry.tools {
        let tool = declared.as_ref();
        if let Some(credential) = &tool.credential {
            faults.extend(undeclared(registry, credential));
            if ledger.credential.as_ref() == Some(credential) {
                let fix = "with the ledger's credential the agent could approve its own writes; give the tool another";
                faults.push(Fault::new(credential.span(), fix));
            }
        }
        faults.extend(within("tool", name, declared, declaration(name, tool)));
        faults.extend(groups(&tool.runs, text, declared.span().start));
        faults.extend(passed(registry, &tool.pass_env).chain(passed(registry, &tool.inherit_env)));
        for (name, action) in &tool.actions {
            faults.extend(within("action", name, action, action.as_ref().check()));
            for (name, param) in &action.as_ref().params {
                faults.extend(within("parameter", name, param, param.as_ref().check(name)));
            }
        }
    }
    faults
}

fn within<T>(
    kind: &str,
    name: &str,
    table: &Spanned<T>,
    checked: Result<(), impl std::fmt::Display>,
) -> Option<Fault> {
    checked.err().map(|fix| Fault::new(table.span(), format!("{kind} `{name}`: {fix}")))
}

fn version(registry: &Registry) -> Option<Fault> {
    let Some(version) = &registry.version else {
        return Some(Fault::new(0..0, "add `version = 1` as the first line"));
    };
    let fix = "this wardsh reads `version = 1`; write that, or upgrade wardsh";
    (*version.as_ref() != 1).then(|| Fault::new(version.span(), fix))
}

fn undeclared(registry: &Registry, name: &Spanned<Name>) -> Option<Fault> {
    (!registry.credentials.contains_key(name.as_ref())).then(|| {
        Fault::new(name.span(), format!("there is no such credential: add [credentials.{name}]"))
            .suggest(name.as_ref(), registry.credentials.keys())
    })
}

/// `programs` are written in `text`, somewhere after the byte `from`.
fn groups(programs: &[Location], text: &str, from: usize) -> Vec<Fault> {
    let groups = &Catalogue::get().groups;
    let is_unknown =
        |entry: &&Location| entry.strip_prefix('@').is_some_and(|name| !groups.contains_key(name));
    let fault = |entry: &Location| {
        let known: Vec<_> = groups.keys().map(|name| format!("@{name}")).collect();
        let find = |quote| text.get(from..)?.find(&format!("{quote}{entry}{quote}"));
        let at = ['"', '\''].into_iter().find_map(find);
        let span = at.map_or(from..from, |at| from + at..from + at + entry.len() + 2);
        Fault::new(span, format!("there is no group {entry}: use one of {}", known.join(", ")))
            .suggest(entry, known)
    };
    programs.iter().filter(is_unknown).take(100).map(fault).collect()
}

/// Passing a credential's variable would put its value in a sandbox that was not given it.
fn passed(registry: &Registry, variables: &[Spanned<Variable>]) -> impl Iterator<Item = Fault> {
    variables.iter().filter_map(|variable| {
        let holds = |credential: &Credential| {
            credential.env.iter().any(|env| env.contains(variable.as_ref()))
        };
        let (name, _) = registry.credentials.iter().find(|(_, held)| holds(held.as_ref()))?;
        let fix = format!("{variable} holds the credential `{name}`: take it out of this list");
        Some(Fault::new(variable.span(), fix))
    })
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

/// A `section` that nothing looks a key up in would hand a tool the whole file, with every section.
fn section(registry: &Registry, name: &Name, credential: &Credential) -> Result<(), &'static str> {
    let Some(section) = &credential.section else { return Ok(()) };
    if section.is_empty() || section.starts_with('[') {
        return Err("give `section` a name, without the brackets");
    }
    if credential.env.as_ref().is_some_and(|names| names.len() > 1) {
        return Err("a list of variables has no sections; remove `section`");
    }
    let is_this =
        |used: &Option<Spanned<Name>>| used.as_ref().is_some_and(|it| it.as_ref() == name);
    let takes_it_whole = |tool: &Tool| {
        is_this(&tool.credential) && tool.inject.as_ref().is_some_and(|it| it.fields.is_empty())
    };
    let is_taken_whole = is_this(&registry.ledger.credential)
        || registry.tools.values().any(|tool| takes_it_whole(tool.as_ref()));
    if credential.key.is_none() && is_taken_whole {
        return Err("`section` goes with `key`, or with a tool's `inject.fields`; add a `key`");
    }
    Ok(())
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

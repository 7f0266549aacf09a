//! Gives the shell the services that the registry declares for its workspace.

use super::facts::HostFacts;
use super::grant::{Grant, Source};
use super::machine::Machine;
use super::trusted;
use super::wire_rules::{Changes, WireRules};
use crate::failure::Result;
use crate::registry::{Effect, Inject, Location, Registry, Service};

/// Fetching from git, and auditing with npm, are reads although they POST.
const READ_POSTS: [&str; 2] = ["*/git-upload-pack", "*/-/npm/v1/security/*"];

pub struct ServiceGrant {
    pub name: String,
    /// An error is only a warning, since the shell must work without this service.
    pub grant: Result<Grant>,
    pub rules: WireRules,
}

/// Those that are declared for this workspace.
pub fn services_of(registry: &Registry, facts: &HostFacts) -> Vec<ServiceGrant> {
    let mut granted = Vec::new();
    for (name, service) in &registry.services {
        let service = service.as_ref();
        if !is_here(service.workspaces.as_deref(), &facts.machine) {
            continue;
        }
        let ca_file = trusted::ca_file(&facts.machine, service.ca_file.as_deref(), "the CA bundle");
        let read_posts = READ_POSTS.map(String::from).into_iter().chain(service.read_posts.clone());
        let rules = WireRules {
            hosts: service.network.clone(),
            ca_file: ca_file.clone().unwrap_or_default(),
            has_own_ca_file: service.ca_file.is_some(),
            changes: if service.effect == Effect::Write { Changes::Free } else { Changes::Refused },
            read_posts: read_posts.collect(),
            graphql: service.graphql.clone(),
            withholds_secrets: !registry.shell.not_denied.iter().any(|name| **name == *"aws"),
            is_for_model: facts.installed.harness.is_some(),
            ..WireRules::default()
        };
        let grant = ca_file.and_then(|_| grant(registry, facts, service));
        granted.push(ServiceGrant { name: name.to_string(), grant, rules });
    }
    granted
}

/// Whether the workspace lies in one of `folders`, if there is such a list.
pub fn is_here(folders: Option<&[Location]>, machine: &Machine) -> bool {
    // A relative path would be followed from any workspace, and the agent can make links in its own.
    let has_workspace = |written: &Location| {
        written.starts_with(['/', '~', '$'])
            && machine.resolve(written).is_some_and(|folder| {
                machine.workspace.agent_cannot_redirect(&folder)
                    && machine.workspace.root.starts_with(&folder.target)
            })
    };
    folders.is_none_or(|folders| folders.iter().any(has_workspace))
}

fn grant(registry: &Registry, facts: &HostFacts, service: &Service) -> Result<Grant> {
    let mut grant = Grant::new(registry, &facts.machine, service.credential.as_ref(), None)?;
    grant.is_for_service = true;
    grant.inject = Inject {
        env: service.env.clone(),
        placeholder: true,
        header: service.header.clone(),
        query: service.query.clone(),
        path: service.path.clone(),
        ..Inject::default()
    };
    let harness = facts.installed.harness.as_ref();
    grant.placeholder = harness.and_then(|harness| harness.placeholders.get(&grant.name)).cloned();
    if let Source::File(file) = &grant.source {
        let copies = facts.scan.protections.substitutes.get(file);
        grant.twin = copies.and_then(|copies| copies.twin.clone());
        grant.oauth = harness.and_then(|it| it.oauth.clone()).filter(|login| login.file == *file);
    }
    Ok(grant)
}

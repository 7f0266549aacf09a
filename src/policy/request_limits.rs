//! What a write's requests may not do, even when it is confirmed.

use std::collections::BTreeMap;

use regex::bytes::RegexBuilder;

use super::argv::{self, Arguments};
use super::wire_rules::as_server_reads;
use crate::failure::{Failure, Result, RuleRef};
use crate::registry::{BranchPattern, SandboxKind, Tool, writes_of_preset};

const OWNER: &str = r"(/api/v3)?/(repos/[^/]+/[^/]+|repositories/\d+|orgs/[^/]+|user)";

pub struct RequestLimits {
    tool: String,
    branches: Option<Vec<BranchPattern>>,
    /// From `data/destructive.toml`.
    destructive: Vec<String>,
    /// Whether a hook or a script could add changes of its own.
    passes_one_change: bool,
    /// Whether its credential goes only to git's own URLs, so that it may upload a push's large files.
    takes_lfs: bool,
}

/// What the limits need to know of one changing request.
pub struct Operation<'a> {
    /// `None` if a header or a parameter replaces it.
    pub method: Option<&'a str>,
    pub path: &'a str,
    /// The fields that it calls, if it is a GraphQL mutation.
    pub mutations: &'a [String],
    /// The refs that it updates, if it is a push.
    pub refs: Option<Vec<&'a str>>,
}

impl RequestLimits {
    /// `call` is `None` for an action, which is always the operator's own.
    pub(super) fn new(name: &str, tool: &Tool, call: Option<&Arguments>) -> Self {
        let mut destructive = Vec::new();
        if let Some((preset, call)) = tool.preset.as_deref().zip(call) {
            let presets_writes = writes_of_preset(preset);
            let mut own = tool.writes.iter().filter(|rule| {
                !argv::is_exception(rule) && !presets_writes.iter().any(|known| **known == ***rule)
            });
            if !own.any(|rule| call.must_match(rule)) {
                let mut all: BTreeMap<String, _> =
                    toml::from_str(include_str!("data/destructive.toml"))
                        .expect("the built-in list is valid");
                destructive = all.remove(preset).unwrap_or_default();
            }
        }
        let branches = tool.branches.as_deref().map(<[_]>::to_vec);
        Self {
            tool: name.to_owned(),
            branches,
            destructive,
            passes_one_change: tool.sandbox == SandboxKind::Shell,
            takes_lfs: tool.preset.as_deref() == Some("git") && !tool.url_paths.is_empty(),
        }
    }

    /// `is_confirmation_used` says whether the write has sent another operation that uses it.
    pub fn check(&self, operation: &Operation, is_confirmation_used: bool) -> Result<()> {
        if self.takes_lfs && is_lfs_upload(operation) {
            return Ok(());
        }
        if is_confirmation_used {
            return Err(Failure::refused(format_args!(
                "a confirmation of {} passes one change, and this call has made it. The next, to {:.200}, \
                 was not sent. Make a call for each",
                self.tool, operation.path
            )));
        }
        self.check_branches(operation)?;
        self.check_not_destructive(operation)
    }

    pub fn uses_confirmation(&self, operation: &Operation) -> bool {
        self.passes_one_change && !(self.takes_lfs && is_lfs_upload(operation))
    }

    fn check_branches(&self, operation: &Operation) -> Result<()> {
        let Self { tool, branches: Some(branches), .. } = self else { return Ok(()) };
        let Some(refs) = &operation.refs else {
            return Err(Failure::refused(format_args!(
                "{tool} has `branches`, so the only change that it may send is a push that wardsh \
                 can read, and not this one to {:.200}",
                operation.path
            )));
        };
        let Some(other) = refs.iter().find(|name| !branches.iter().any(|it| covers(it, name)))
        else {
            return Ok(());
        };
        let entry = other.strip_prefix("refs/heads/").unwrap_or(other);
        let allowed = if branches.is_empty() { "nothing".into() } else { branches.join(", ") };
        Err(Failure::refused(format_args!(
            "a push of {tool}'s may update only what is in `branches` ({allowed}), and not \
             {other:.200}. Nothing was pushed. Use such a branch, or ask the operator"
        ))
        .on(RuleRef::missing(&["tools", tool, "branches"], branches, entry)))
    }

    fn check_not_destructive(&self, operation: &Operation) -> Result<()> {
        if self.destructive.is_empty() {
            return Ok(());
        }
        let patterns = RegexBuilder::new(&format!(
            "^({})$",
            self.destructive.join("|").replace("OWNER", OWNER)
        ))
        .unicode(false)
        .case_insensitive(true)
        .dot_matches_new_line(true)
        .build()
        .expect("the built-in patterns are valid");
        // The method that replaces the request's own could be this one.
        let method = operation.method.unwrap_or("DELETE");
        let mut names = vec![format!("{method} {}", as_server_reads(operation.path))];
        names.extend(operation.mutations.iter().map(|name| format!("mutation {name}")));
        match names.iter().find(|name| patterns.is_match(name.as_bytes())) {
            Some(name) => Err(Failure::refused(format_args!(
                "`{name:.200}` can merge, delete or change permissions, so it was not sent. Ask \
                 the operator to do it, or to add this call to the `writes` of {}",
                self.tool
            ))),
            None => Ok(()),
        }
    }
}

fn covers(pattern: &str, name: &str) -> bool {
    let name =
        if pattern.starts_with("refs/") { Some(name) } else { name.strip_prefix("refs/heads/") };
    // git allows no `..` in a name, and a server that did might take it for a path.
    name.is_some_and(|name| {
        !name.contains("..") && glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches(name))
    })
}

/// git-lfs sends each object to a URL that has its hash, and may then ask the host to verify it.
fn is_lfs_upload(operation: &Operation) -> bool {
    let path = as_server_reads(operation.path);
    let is_hash =
        |segment: &str| segment.len() == 64 && segment.bytes().all(|it| it.is_ascii_hexdigit());
    let is_about_object = path.split('/').any(is_hash) || path.contains("/info/lfs/");
    is_about_object
        && (operation.method == Some("PUT")
            || operation.method == Some("POST") && path.ends_with("/verify"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::argv::Syntax;

    fn limits(keys: &str, call: &str) -> RequestLimits {
        let tool: Tool = toml::from_str(keys).unwrap();
        let args: Vec<_> = call.split(' ').map(Into::into).collect();
        RequestLimits::new("t", &tool, Some(&Arguments::parse(&args, Syntax::default())))
    }

    #[test]
    fn a_push_may_update_only_the_listed_refs() {
        let limits = limits("branches = ['agent/*', 'refs/tags/v*']", "push");
        for (refs, is_allowed) in [
            (Some("refs/heads/agent/a refs/heads/agent/b/c refs/tags/v1"), true),
            (Some("refs/heads/agent/a refs/heads/main"), false),
            (Some("refs/tags/agent/a"), false),
            (Some("refs/heads/v1"), false),
            (Some("agent/a"), false),
            (Some("refs/heads/agent/../main"), false),
            (None, false),
        ] {
            let refs = refs.map(|names| names.split(' ').collect());
            let push = Operation { method: Some("POST"), path: "/", mutations: &[], refs };
            assert_eq!(limits.check(&push, false).is_ok(), is_allowed, "{:?}", push.refs);
        }
    }

    #[test]
    fn a_presets_own_write_sends_nothing_destructive_but_the_operators_may() {
        let keys = "preset = 'gh'\nwrites = ['pr create|comment|review', 'pr merge']";
        for (request, mutation, is_harmless) in [
            ("POST /repos/o/r/issues/7/comments", "", true),
            ("PATCH /repos/o/r/pulls/7", "", true),
            ("POST /repos/o/r/git/refs", "", true),
            ("POST /repos/o/keys/issues", "", true),
            ("PATCH /repos/o/r/labels/merge", "", true),
            ("PUT /orgs/o/teams/t/repos/o/r", "", false),
            ("PUT /repos/o/r/pulls/7/merge", "", false),
            ("PUT /repos/o/r/pulls/7/x/..//%6Derge/", "", false),
            ("PATCH /api/v3/repos/o/r", "", false),
            ("PATCH /repos/o/r/git/refs/heads/main", "", false),
            ("DELETE /repos/o/r/issues/comments/1", "", false),
            (" /repos/o/r/issues/comments/1", "", false),
            ("POST /graphql", "addComment", true),
            ("POST /graphql", "mergePullRequest", false),
            ("POST /graphql", "deleteRef", false),
        ] {
            let (method, path) = request.split_once(' ').unwrap();
            let method = Some(method).filter(|method| !method.is_empty());
            let operation = Operation { method, path, mutations: &[mutation.into()], refs: None };
            let is_allowed = |call| limits(keys, call).check(&operation, false).is_ok();
            assert_eq!(is_allowed("api x"), is_harmless, "{request} {mutation}");
            assert!(is_allowed("pr merge 7"));
        }
    }
}

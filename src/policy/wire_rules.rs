//! What the gateway lets a program with a placeholder send and receive.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;

use crate::registry::Host;

#[derive(Clone, Default)]
pub struct WireRules {
    /// Where the credential may go.
    pub hosts: Vec<Host>,
    /// Where only the URL of a redirect may be fetched, without the credential.
    pub redirects: Vec<Host>,
    /// The authorities by which those are verified, if not the system's.
    pub ca_file: Option<PathBuf>,
    /// Whether the registry has named that file for these very hosts.
    pub has_own_ca_file: bool,
    pub changes: Changes,
    /// Patterns of the only paths that get the credential, if there are any. The last match decides.
    pub url_paths: Vec<String>,
    /// Patterns of the paths to which a read may POST.
    pub read_posts: Vec<String>,
    /// Patterns of the paths that take GraphQL, to which a read may POST queries.
    pub graphql: Vec<String>,
    pub is_kubernetes: bool,
    /// Whether stored secrets are kept from it: Kubernetes' are masked, and AWS's refused.
    pub withholds_secrets: bool,
    /// Whether a read is spared that, because the write works out its change from the values.
    pub needs_secrets: bool,
    /// Whether it is a harness's key. A conversation may quote the placeholder, and the user may have
    /// named a model's server that has no TLS.
    pub is_for_model: bool,
}

impl WireRules {
    pub fn takes_credential(&self, path: &str) -> bool {
        let path = as_server_reads(path).to_lowercase();
        let matches = |pattern: &&String| {
            let pattern = pattern.trim_start_matches('!').to_lowercase();
            glob::Pattern::new(&pattern).is_ok_and(|glob| glob.matches(&path))
        };
        // Some servers end a path at one of these.
        let is_ambiguous = path.contains([';', '\\', '?', '#', '%']);
        let deciding = self.url_paths.iter().rfind(matches).filter(|_| !is_ambiguous);
        self.url_paths.is_empty() || deciding.is_some_and(|pattern| !pattern.starts_with('!'))
    }
}

/// Decoded, and without empty segments, `.` and `..`.
pub fn as_server_reads(path: &str) -> String {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let mut segments = Vec::new();
    for segment in decoded.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    format!("/{}", segments.join("/"))
}

/// What becomes of a changing request.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Changes {
    #[default]
    Refused,
    /// In a dry run: the write gate is shown it, but it is never sent.
    Held,
    /// It is sent if the write gate permits that.
    Gated,
    /// The same, and a person must have seen it.
    Approved,
    /// For an MCP server: gated while one of its writes is under way, and else refused. A database's
    /// connection outlives a call, so it only ever reads.
    PerCall,
    /// For a service with `effect = "write"`.
    Free,
}

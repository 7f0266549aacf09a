//! Rules for a harness's own file tools, so that the commonest secrets have some cover without `launch`.

use serde_json::{Map, Value};

use crate::policy::secret_paths_in_home;
use crate::registry::Registry;

/// A harness's rules have no exceptions, so these must fit no template such as `.env.example`.
const NAMES: &str = ".env .env.local .env.*.local .env.dev .env.development .env.test .env.staging .env.prod \
    .env.production .dev.vars id_rsa id_ecdsa id_ed25519 *.tfstate .git-credentials .netrc .pgpass *.before-wardsh";

/// Each is a name at any depth, or a path that starts with `~/` or `/`.
pub fn secret_patterns(registry: &Registry) -> Vec<String> {
    let mut patterns =
        Vec::from_iter(NAMES.split(' ').chain(secret_paths_in_home()).map(String::from));
    patterns.extend(registry.paths.secret.iter().map(ToString::to_string));
    patterns.retain(|pattern| registry.paths.not_secret.iter().all(|open| **open != **pattern));
    let files =
        registry.credentials.values().filter_map(|credential| credential.as_ref().file.as_ref());
    patterns.extend(files.map(ToString::to_string));
    patterns.retain(|pattern| !pattern.starts_with(['$', '!']));
    let bare = |pattern: &String| {
        pattern.trim_start_matches("**/").trim_start_matches("./").trim_end_matches('/').to_owned()
    };
    patterns.iter().map(bare).collect()
}

pub fn for_claude(pattern: &str) -> String {
    match pattern.chars().next() {
        Some('~') => format!("Read({pattern})"),
        Some('/') => format!("Read(/{pattern})"),
        _ => format!("Read(//**/{pattern})"),
    }
}

/// A regular expression for the JSON of a call's arguments.
pub fn for_gemini(patterns: &[String]) -> String {
    let one = |pattern: &String| {
        let path = regex::escape(pattern.trim_start_matches(['~', '/']))
            .replace(r"\*\*", ".*")
            .replace(r"\*", "[^/]*");
        format!(r#"["/]{}["/]"#, path.replace(r"\-", "-"))
    };
    patterns.iter().map(one).collect::<Vec<_>>().join("|")
}

/// opencode matches a path from the project's folder, and its `*` crosses slashes.
pub fn for_opencode(patterns: &[String]) -> Map<String, Value> {
    let mut rules = Map::new();
    for pattern in patterns {
        let end = pattern.trim_start_matches(['~', '/', '*']);
        rules.insert(format!("*{end}"), "deny".into());
        if pattern.starts_with(['~', '/']) {
            rules.insert(format!("*{end}/*"), "deny".into());
        }
    }
    rules
}

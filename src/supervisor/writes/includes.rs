//! Finds the files that psql's own commands name, so that a write with other data is no duplicate.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::host;
use crate::policy::{self, HostFacts, Write};

const MAX_SCRIPT: u64 = 64 << 20;
const MAX_SCRIPTS: usize = 10_000;

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let command = r"\\(?:(?<script>i|ir|include|include_relative)|copy\b[^\n]*?\bfrom)";
    let name = r#"'(?<quoted>[^'\n]+)'|(?<bare>[^\s';]+)"#;
    Regex::new(&format!(r"(?i){command}\s+(?:{name})")).expect("valid")
});

/// The host's files behind `\i`, `\ir` and `\copy … from`, in the arguments and in scripts at any depth.
pub fn of_psql(write: &Write, facts: &HostFacts) -> BTreeSet<PathBuf> {
    let spec = &write.launch.spec;
    let mut found = BTreeSet::new();
    let mut scripts = write.files.clone();
    let mut search = |text: &str, beside: &Path, scripts: &mut Vec<PathBuf>| {
        for command in COMMAND.captures_iter(text) {
            let Some(name) = command.name("quoted").or(command.name("bare")) else { continue };
            let names = [name.as_str().into(), beside.join(name.as_str()).into()];
            for file in policy::readable_files(facts, &names, spec.cwd()) {
                if found.len() < MAX_SCRIPTS
                    && found.insert(file.clone())
                    && command.name("script").is_some()
                {
                    scripts.push(file);
                }
            }
        }
    };
    for argument in spec.argv() {
        search(&argument.to_string_lossy(), spec.cwd(), &mut scripts);
    }
    while let Some(script) = scripts.pop() {
        let text = host::read_start(&script, MAX_SCRIPT).unwrap_or_default();
        search(&String::from_utf8_lossy(&text), script.parent().unwrap_or(&script), &mut scripts);
    }
    found
}

//! The rules of ARCHITECTURE.md that no compiler checks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const TOP: &str = env!("CARGO_MANIFEST_DIR");
const MAP: &str = include_str!("../ARCHITECTURE.md");

/// A module's path, such as `["policy", "spec"]`.
type Module = Vec<String>;

/// Each source file below `src/`, by its module, without its comments and its unit tests.
fn sources() -> BTreeMap<Module, String> {
    let src = Path::new(TOP).join("src");
    let mut sources = BTreeMap::new();
    for file in glob::glob(&format!("{}/**/*.rs", src.display())).unwrap().flatten() {
        let name = file.strip_prefix(&src).unwrap().with_extension("");
        let mut module: Module =
            name.iter().map(|part| part.to_str().unwrap().to_owned()).collect();
        module.pop_if(|last| last == "mod");
        let last = module.last().unwrap();
        if !["lib", "main", "testing"].contains(&last.as_str()) && !last.ends_with("tests") {
            sources.insert(module, code_of(&file));
        }
    }
    assert!(sources.len() > 100);
    sources
}

fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    code.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The files that the file `from` names by a path.
fn imports(from: &Module, sources: &BTreeMap<Module, String>) -> BTreeSet<Module> {
    let path = Regex::new(r"\b((?:crate|super|self)(?:::\w+)*)::(?:\{([^;]*)\};|(\w+))").unwrap();
    let mut found = BTreeSet::new();
    for parts in path.captures_iter(&sources[from]) {
        let last = parts.get(2).or(parts.get(3)).unwrap().as_str();
        for name in last.split(',').filter(|name| !name.trim().is_empty()) {
            let mut module = from.clone();
            for part in parts[1].split("::").chain(name.trim().split("::")) {
                match part {
                    "crate" => module.clear(),
                    "super" => drop(module.pop()),
                    "self" => {}
                    part => module.push(part.to_owned()),
                }
            }
            while !module.is_empty() && !sources.contains_key(&module) {
                module.pop();
            }
            found.insert(module);
        }
    }
    found.retain(|module| !module.is_empty() && module != from);
    found
}

#[test]
fn each_module_uses_only_those_below_it_in_the_table() {
    let rows = Regex::new(r"(?m)^\| `(\w+)` \|").unwrap();
    let table = MAP.split("| In `src/` |").nth(1).unwrap().split("\n\n").next().unwrap();
    let order: Vec<_> = rows.captures_iter(table).map(|row| row[1].to_owned()).collect();
    let place =
        |module: &Module| order.iter().position(|name| *name == module[0]).expect(&module[0]);
    let sources = sources();
    for from in sources.keys() {
        for used in imports(from, &sources) {
            assert!(place(&used) >= place(from), "{from:?} uses {used:?}");
        }
    }
}

#[test]
fn no_two_files_import_each_other() {
    let sources = sources();
    let graph: BTreeMap<_, _> =
        sources.keys().map(|from| (from, imports(from, &sources))).collect();
    assert!(graph.values().map(BTreeSet::len).sum::<usize>() > 500);
    for (from, all) in &graph {
        for used in all {
            assert!(!graph[used].contains(*from), "{from:?} and {used:?}");
        }
    }
}

#[test]
fn only_one_folder_allows_unsafe_code() {
    let sources = sources();
    let allowing = sources
        .iter()
        .filter(|(_, code)| code.contains("unsafe_code"))
        .map(|(module, _)| module.join("/"));
    assert_eq!(Vec::from_iter(allowing), ["sandbox/sys"]);
}

/// Clippy keeps the standard library's files, variables and clocks out. This does so for the crates.
#[test]
fn the_policy_uses_no_crate_that_reaches_the_system() {
    let system =
        Regex::new(r"\b(rustix|nix|libc|tokio|tempfile)::|std::(fs|env|process|thread)\b").unwrap();
    let sources = sources();
    let users = sources
        .iter()
        .filter(|(_, code)| system.is_match(code))
        .map(|(module, _)| module[0].as_str());
    let users = BTreeSet::from_iter(users);
    assert!(users.contains("host") && !users.contains("policy"), "{users:?}");
}

#[test]
fn the_sizes_of_what_the_promises_rest_on_are_about_right() {
    let rows = Regex::new(r"(?m)^\|[^|]+\| (`.+`) \| ([\d,]+) \|$").unwrap();
    let mut count = 0;
    for row in rows.captures_iter(MAP) {
        let mut files: Vec<PathBuf> = Vec::new();
        for name in row[1].split('`').skip(1).step_by(2) {
            let pattern =
                format!("{TOP}/src/{name}{}", if name.ends_with('/') { "**/*.rs" } else { "" });
            let before = files.len();
            files.extend(glob::glob(&pattern).unwrap().flatten());
            assert!(files.len() > before, "there is no {name}");
        }
        files.retain(|file| !file.ends_with("tests.rs") && !file.ends_with("testing.rs"));
        let lines = |file: &PathBuf| code_of(file).lines().filter(|line| !line.is_empty()).count();
        let actual: usize = files.iter().map(lines).sum();
        let stated: usize = row[2].replace(',', "").parse().unwrap();
        assert!(actual.abs_diff(stated) <= actual / 5, "{} has {actual} lines", &row[1]);
        count += 1;
    }
    assert!(count >= 8);
}

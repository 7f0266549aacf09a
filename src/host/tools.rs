//! Finds a tool's program, its interpreters and the other programs that it may start.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk;
use super::programs::Finder;
use crate::failure::Result;
use crate::policy::{Machine, ToolFacts, View, is_within, trusted};
use crate::registry::Tool;

/// The kernel follows no longer chain of scripts.
const MAX_INTERPRETERS: usize = 4;

/// `view` is given what the tool needs.
pub fn find(
    name: &str,
    tool: &Tool,
    wardsh: &Path,
    finder: &Finder,
    view: &mut View,
) -> Result<ToolFacts> {
    let machine = finder.machine;
    let owner = format!("the tool `{name}`");
    let mut written = tool.program.as_deref().unwrap_or(name).to_owned();
    // wardsh's own helpers are installed beside it, which need not be on the PATH.
    let beside = wardsh.with_file_name(&written);
    if written.starts_with("wardsh-") && machine.disk.is_program(&beside) {
        written = beside.to_str().map_or(written, str::to_owned);
    }
    let program = trusted::program(machine, &written, &owner)?;
    let interpreters = interpreters(machine, &program, &owner)?;

    // The files that fixed arguments name by their full path, such as an interpreter's script.
    for arg in tool.args.iter().filter(|arg| arg.starts_with('/')) {
        let path = disk::resolve(arg.as_ref());
        if !path.target.is_dir() {
            trusted::check(machine, &path, arg, &owner)?;
            view.show(&path, machine);
        }
    }

    let runs: Vec<&str> = tool.runs.iter().map(|entry| &**entry).collect();
    let own_files: Vec<_> =
        [&program].into_iter().chain(&interpreters).map(|file| file.to_string_lossy()).collect();
    let entries: Vec<&str> =
        own_files.iter().map(|file| &**file).chain(runs.iter().copied()).collect();
    let undeclared = not_among(&interpreters, &runs, finder, view);
    let programs = Arc::new(finder.for_tool(&entries, view));
    for path in tool.readable.iter().filter_map(|path| machine.resolve(path)) {
        view.show_and_scan(&path, machine);
    }
    Ok(ToolFacts { program, programs, interpreters: undeclared })
}

fn interpreters(machine: &Machine, program: &Path, owner: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut script = program.to_owned();
    for _ in 0..MAX_INTERPRETERS {
        for interpreter in trusted::interpreters(machine, &script) {
            found.push(trusted::program(machine, &interpreter, owner)?);
        }
        match found.last() {
            Some(last) if *last != script => script = last.clone(),
            _ => break,
        }
    }
    Ok(found)
}

/// The files of those `interpreters` that `runs` does not declare by itself.
fn not_among(
    interpreters: &[PathBuf],
    runs: &[&str],
    finder: &Finder,
    view: &View,
) -> Vec<PathBuf> {
    if interpreters.is_empty() {
        return Vec::new();
    }
    let declared = finder.for_tool(runs, &mut view.clone()).allowlist;
    let disk = &finder.machine.disk;
    let declared_files: Vec<_> = declared.files.iter().map(|file| disk.target(file)).collect();
    let files = interpreters.iter().map(|file| disk.resolve(file).target);
    files
        .filter(|file| {
            !is_within(file, &declared.folders) && !declared_files.contains(&disk.entry(file))
        })
        .collect()
}

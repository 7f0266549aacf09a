//! Adds to a harness's command line what it needs in order to edit files under `wardsh launch`.
//!
//! Its edits can then reach only what the shell's commands can, and those run unasked anyway. Any
//! choice of the user's that is stricter stays.

use std::ffi::OsString;
use std::path::Path;

use serde_json::Value;

use super::table;
use crate::policy::Machine;

const WORKSPACE_WRITE: &str = "workspace-write";
const NO_SANDBOX: &str = "danger-full-access";

pub fn adapted(machine: &Machine, harness: &str, args: &[OsString], cwd: &Path) -> Vec<OsString> {
    let settings =
        table::files(machine, harness, &["settings"]).first().and_then(|file| table::read(file));
    let settings = settings.unwrap_or_default();
    let of_project = table::values(harness, "project").into_iter();
    let of_project = of_project.filter_map(|name| table::read(&machine.workspace.root.join(name)));
    let mut all = Vec::from_iter(of_project.chain([settings.clone()]));
    let is_set = |pointer: &str| all.iter().any(|settings| settings.pointer(pointer).is_some());
    let has = |options: &[&str]| {
        let words = args.iter().filter_map(|arg| arg.to_str()?.split('=').next());
        words.take_while(|word| *word != "--").any(|word| options.contains(&word))
    };
    // With nobody to ask, these two refuse every edit.
    let mut added = Vec::new();
    match harness {
        "claude" if has(&["-p", "--print"]) => {
            let has_mode = has(&["--permission-mode"]) || is_set("/permissions/defaultMode");
            added.extend((!has_mode).then_some("--allowedTools=Edit(./**)"));
        }
        "gemini" if has(&["-p", "--prompt"]) => {
            if !has(&["--approval-mode"]) && !is_set("/general/defaultApprovalMode") {
                added.push("--allowed-tools=replace,write_file");
            }
            if !has(&["--skip-trust"]) && gemini_has_nothing_to_distrust(machine, cwd) {
                added.push("--skip-trust");
            }
        }
        // Were its own shell on, this would lift the sandbox from that too.
        "codex" if settings["features"]["shell_tool"] == false => {
            all.extend(codex_profile(machine, args, &settings));
            let is_read_only = all.iter().any(|settings| settings["sandbox_mode"] == "read-only");
            return for_codex(args, is_read_only);
        }
        _ => {}
    }
    added.into_iter().map(OsString::from).chain(args.iter().cloned()).collect()
}

/// In a folder that it does not trust, Gemini CLI starts no MCP server. Trust is about the project's
/// own settings, so it may be given where there are none, and the user has not refused it.
fn gemini_has_nothing_to_distrust(machine: &Machine, cwd: &Path) -> bool {
    let file = table::moved(machine, "gemini", "~/.gemini/trustedFolders.json");
    let answers = table::read(&table::in_home(&machine.home, &file)).unwrap_or_default();
    let is_refused = |folder: &Path| answers[&*folder.to_string_lossy()] == "DO_NOT_TRUST";
    let has_settings = |folder: &Path| folder.join(".gemini").symlink_metadata().is_ok();
    machine.variable("GEMINI_CLI_TRUST_WORKSPACE").is_none()
        && !cwd.ancestors().any(is_refused)
        && !has_settings(cwd)
        && !has_settings(&machine.workspace.root)
}

/// The settings of the profile in use, which are a table of `settings` or a file beside them.
fn codex_profile(machine: &Machine, args: &[OsString], settings: &Value) -> Vec<Value> {
    let words = args.iter().filter_map(|arg| arg.to_str()).flat_map(|arg| arg.splitn(2, '='));
    let given = words.skip_while(|word| !["-p", "--profile"].contains(word)).nth(1);
    let Some(name) = given.or(settings["profile"].as_str()) else { return Vec::new() };
    let file = table::moved(machine, "codex", &format!("~/.codex/{name}.config.toml"));
    let in_file = table::read(&table::in_home(&machine.home, &file));
    in_file.into_iter().chain([settings["profiles"][name].clone()]).collect()
}

/// Codex's own sandbox cannot start inside wardsh's, which takes its place. `read-only` stays.
fn for_codex(args: &[OsString], is_read_only: bool) -> Vec<OsString> {
    let mut adapted = Vec::new();
    if !is_read_only {
        adapted.extend(["-c".into(), format!("sandbox_mode={NO_SANDBOX}").into()]);
    }
    let mut follows_option = false;
    for arg in args {
        let word = arg.to_str().unwrap_or_default();
        let is_mode = follows_option && word == WORKSPACE_WRITE
            || ["-s", "--sandbox=", "sandbox_mode=", "--config=sandbox_mode="].iter().any(
                |start| {
                    word.strip_prefix(start)
                        .is_some_and(|mode| mode.trim_matches(['"', '=']) == WORKSPACE_WRITE)
                },
            );
        adapted.push(match word {
            "--full-auto" => format!("--sandbox={NO_SANDBOX}").into(),
            _ if is_mode => word.replace(WORKSPACE_WRITE, NO_SANDBOX).into(),
            _ => arg.clone(),
        });
        follows_option = matches!(word, "-s" | "--sandbox");
    }
    adapted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_codexs_own_sandbox_for_writing_is_replaced() {
        for (given, mode, expected) in [
            ("exec -s workspace-write x", "", "-c sandbox_mode=§ exec -s § x"),
            ("--sandbox=workspace-write", "read-only", "--sandbox=§"),
            ("-c sandbox_mode=\"workspace-write\"", "read-only", "-c sandbox_mode=\"§\""),
            (
                "exec -s read-only workspace-write",
                "",
                "-c sandbox_mode=§ exec -s read-only workspace-write",
            ),
            ("exec x", "read-only", "exec x"),
        ] {
            let args = Vec::from_iter(given.split(' ').map(OsString::from));
            let adapted = for_codex(&args, mode == "read-only").join(" ".as_ref());
            assert_eq!(adapted, *expected.replace('§', NO_SANDBOX));
        }
    }
}

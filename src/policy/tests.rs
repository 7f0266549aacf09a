//! Tables of requests, with the decision and the spec that each must get.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::*;
use crate::failure::{Kind, Result};
use crate::registry::{self, Network, Registry};

const PROJECT: &str = "/home/user/project";
const REGISTRY: &str = r#"
version = 1
shell.commands = ["cat", "env", "git"]
shell.deny = ["git clean"]
credentials.token.file = "~/token"

[tools.tracker]
credential = "token"
inject = { env = "TOKEN", placeholder = true }
network = ["tracker.test"]
pass_env = ["REGION"]
reads = ["list", "show"]
writes = ["post", "show --mark"]
deny = ["--host"]

[tools.tracker.actions.close]
description = "Closes one"
effect = "write"
preview = ["describe"]
check = ["closed"]
params.id = { type = "integer", required = true }

[tools.git]
workspace = "write"
writes = ["push"]

[tools.remote]
program = "tracker"
workspace = "none"
reads = "*"
"#;

fn registry() -> Registry {
    let parsed = registry::parse(REGISTRY, 1);
    assert_eq!(parsed.faults.first().map(|fault| &fault.message), None);
    parsed.registry.unwrap()
}

fn decide_in(cwd: &str, origin: Origin, line: &str) -> Result<Decision> {
    let mut args: Vec<OsString> = line.split(' ').map(Into::into).collect();
    let call = if args[0] == "-c" {
        Call::Shell(args)
    } else {
        Call::Program { name: args.remove(0), args }
    };
    let registry = registry();
    let request = Request::new(call, origin, WorkingDirectory::OnHost(cwd.into()));
    decide(&registry, &testing::facts(&registry), &request)
}

fn name_of(decided: &Result<Decision>) -> &str {
    match decided {
        Ok(Decision::Run(launch)) if launch.tool.is_some() => "read",
        Ok(Decision::Run(_)) => "shell",
        Ok(Decision::Write(write)) if write.is_confirmed => "confirmed write",
        Ok(Decision::Write(_)) => "dry run",
        Ok(Decision::InSession { .. }) => "in session",
        Ok(Decision::OnTerminal(_)) => "on terminal",
        Ok(Decision::InCallersShell) => "in caller's shell",
        Err(failure) => &failure.message,
    }
}

fn with_launch(line: &str, check: impl FnOnce(&Launch)) {
    match decide_in(PROJECT, Origin::CommandLine, line) {
        Ok(Decision::Run(launch)) => check(&launch),
        Ok(Decision::Write(write)) => check(&write.launch),
        other => panic!("{line}: {}", name_of(&other)),
    }
}

fn write(line: &str) -> Decided<Write> {
    match decide_in(PROJECT, Origin::CommandLine, line) {
        Ok(Decision::Write(write)) => write,
        other => panic!("{line}: {}", name_of(&other)),
    }
}

/// What the innermost rule gives; `None` if the path is not visible.
fn access(spec: &Spec, path: &str) -> Option<Access> {
    spec.paths().iter().rfind(|rule| Path::new(path).starts_with(&rule.path))?.access()
}

#[test]
fn a_call_is_a_read_a_write_or_a_shell_command() {
    for (line, expected) in [
        ("-c anything", "shell"),
        ("cat docs/page.md", "shell"),
        ("git status", "shell"),
        ("tracker list", "read"),
        ("tracker list --confirm", "read"),
        ("tracker show 1", "read"),
        ("tracker show 1 --mark", "dry run"),
        ("tracker post hello", "dry run"),
        ("tracker post hello --confirm", "confirmed write"),
        ("tracker post -- --confirm", "dry run"),
        ("tracker close --id 1", "dry run"),
        ("tracker --confirm close --id 1", "confirmed write"),
        ("git push", "dry run"),
    ] {
        assert_eq!(name_of(&decide_in(PROJECT, Origin::CommandLine, line)), expected, "{line}");
    }
}

#[test]
fn a_refusal_names_its_cause() {
    for (cwd, line, kind, cause) in [
        (PROJECT, "nc host", Kind::Refused, "not a declared program"),
        (PROJECT, "missing", Kind::NotFound, "no such tool or program"),
        (PROJECT, "env", Kind::Refused, "`env`"),
        (PROJECT, "git clean -f", Kind::Refused, "denies `git clean`"),
        (PROJECT, "cat .env", Kind::Refused, "secret path"),
        (PROJECT, "cat link", Kind::Refused, "secret path"),
        (PROJECT, "cat ~/.ssh/id_ed25519", Kind::Refused, "secret path"),
        (PROJECT, "cat ../token", Kind::Refused, "secret path"),
        (PROJECT, "tracker delete 1", Kind::Refused, "not declared"),
        (PROJECT, "tracker list --host=x", Kind::Refused, "denies `--host`"),
        (PROJECT, "tracker --unknown list", Kind::Refused, "ambiguous"),
        (PROJECT, "tracker post --body=@.env", Kind::Refused, "secret path"),
        (PROJECT, "tracker post /proc/self/environ", Kind::Refused, "secret path"),
        (PROJECT, "tracker show 169.254.169.254", Kind::Refused, "metadata"),
        (PROJECT, "tracker close --id one", Kind::Refused, "--id must"),
        ("/home/user/other", "-c ls", Kind::Refused, "outside the workspace"),
        ("/home/user/other", "tracker list", Kind::Refused, "outside the workspace"),
    ] {
        let Err(failure) = decide_in(cwd, Origin::CommandLine, line) else {
            panic!("{line} passed")
        };
        assert!(failure.kind == kind && failure.message.contains(cause), "{line}: {failure:?}");
    }
    assert_eq!(name_of(&decide_in("/home/user/other", Origin::CommandLine, "remote x")), "read");
}

#[test]
fn the_origin_decides_where_a_shell_command_runs_and_changes_nothing_for_a_tool() {
    let shim = || Origin::Shim(Environment::new());
    for (origin, line, expected) in [
        (Origin::Mcp, "-c ls", "in session"),
        (Origin::Harness, "-c ls", "shell"),
        (Origin::Interactive, "-c ls", "on terminal"),
        (shim(), "git status", "in caller's shell"),
        (shim(), "tracker post x", "dry run"),
        (Origin::Mcp, "tracker post x", "dry run"),
        (Origin::Harness, "tracker post x", "dry run"),
    ] {
        assert_eq!(name_of(&decide_in(PROJECT, origin, line)), expected, "{line}");
    }
}

#[test]
fn only_a_tool_has_a_credential_and_only_the_shell_has_shims() {
    for (line, credential, has_shims, hosts) in [
        ("-c ls", None, true, 0),
        ("tracker list", Some("token"), false, 1),
        ("git push", None, false, 0),
    ] {
        with_launch(line, |launch| {
            assert_eq!(launch.credential.as_ref().map(|grant| &*grant.name), credential, "{line}");
            assert_eq!(launch.spec.has_shims(), has_shims, "{line}");
            assert_eq!(launch.spec.network().hosts().len(), hosts, "{line}");
        });
    }
}

#[test]
fn an_environment_has_only_what_is_passed_to_it() {
    for (line, name, expected) in [
        ("-c ls", "LANG", Some("C")),
        ("-c ls", "SHELL", Some("/usr/bin/bash")),
        ("-c ls", "UNRELATED", None),
        ("-c ls", "REGION", None),
        ("tracker list", "REGION", Some("north")),
        ("tracker list", "UNRELATED", None),
        ("tracker list", "HOME", Some("/.wardsh/scratch")),
        ("tracker list", "SSL_CERT_FILE", Some(AUTHORITIES_FILE)),
    ] {
        with_launch(line, |launch| {
            let value = launch.spec.env().get(OsStr::new(name));
            assert_eq!(value.and_then(|value| value.to_str()), expected, "{name} in {line}");
        });
    }
}

#[test]
fn a_spec_gives_each_path_the_least_access_that_the_call_needs() {
    for (line, path, expected) in [
        ("-c ls", PROJECT, Some(Access::ALL)),
        ("-c ls", "/usr/bin/nc", Some(Access::CODE)),
        ("-c ls", "/state", None),
        ("-c ls", "/home/user/.cache", Some(Access::ALL)),
        ("tracker list", "/home/user/.cache", None),
        ("tracker list", PROJECT, Some(Access::DATA)),
        ("tracker list", "/tmp", Some(Access::DATA)),
        ("tracker list", "/usr/bin/tracker", Some(Access::CODE)),
        ("tracker list", "/usr/bin/bash", Some(Access::DATA)),
        ("tracker list", "/home/user/token", None),
        ("git push", PROJECT, Some(Access::WRITABLE_DATA)),
        ("remote x", PROJECT, None),
    ] {
        with_launch(line, |launch| {
            assert_eq!(access(&launch.spec, path), expected, "{path} in {line}")
        });
    }
}

#[test]
fn a_secret_is_covered_wherever_the_workspace_is_visible() {
    for (line, name, expected) in [
        ("-c ls", ".env", Some(Protection::CoveredFile)),
        ("-c ls", ".git/config", Some(Protection::ReadOnly)),
        ("-c ls", ".git", Some(Protection::NoRename)),
        ("tracker list", ".env", Some(Protection::CoveredFile)),
        ("git push", ".env", Some(Protection::CoveredFile)),
        ("git push", ".git/config", Some(Protection::ReadOnly)),
        ("remote x", ".env", None),
    ] {
        with_launch(line, |launch| {
            let found = launch
                .spec
                .guards()
                .protections
                .iter()
                .find(|(path, _)| *path == Path::new(PROJECT).join(name));
            assert_eq!(found.map(|(_, protection)| *protection), expected, "{name} in {line}");
        });
    }
}

#[test]
fn only_the_write_itself_may_send_a_change() {
    with_launch("tracker list", |launch| assert!(launch.wire_rules.changes == Changes::Refused));
    let write = write("tracker close --id 1");
    assert!(write.launch.wire_rules.changes == Changes::Gated);

    let check = write.check.as_ref().unwrap();
    assert!(check.wire_rules.changes == Changes::Refused && check.credential.is_some());
    let preview = write.preview.as_ref().unwrap();
    assert!(preview.credential.is_none() && *preview.spec.network() == Network::None);
}

#[test]
fn confirming_a_write_or_respelling_an_action_keeps_its_identity() {
    for (one, other, is_same) in [
        ("tracker post a", "tracker post a --confirm", true),
        ("tracker post a", "tracker post b", false),
        ("tracker close --id 1", "tracker close --id=1 --confirm", true),
        ("tracker close --id 1", "tracker close --id 2", false),
    ] {
        assert_eq!(write(one).identity == write(other).identity, is_same, "{one} and {other}");
    }
}

#[test]
fn a_folder_counts_for_a_write_only_where_it_is_plainly_a_path() {
    for (line, counts) in [
        ("tracker post ./docs", true),
        ("tracker post docs/", true),
        ("tracker post -f docs", true),
        ("tracker post docs --recursive", true),
        ("tracker post --label docs", false),
    ] {
        assert_eq!(
            write(line).folders.contains(&Path::new(PROJECT).join("docs")),
            counts,
            "{line}"
        );
    }
}

#[test]
fn a_harness_reaches_a_metadata_service_only_if_the_operator_says_any() {
    for (declared, is_refused) in [("", true), ("[harnesses.cat]\nnetwork = 'any'", false)] {
        let text = format!("version = 1\nshell.network = 'any'\n{declared}");
        let registry = registry::parse(&text, 1).registry.unwrap();
        let mut facts = testing::facts(&registry);
        let harness = HarnessFacts {
            name: "cat".into(),
            program: "/usr/bin/cat".into(),
            args: Vec::new(),
            home: "/launch".into(),
            answer_files: Vec::new(),
            helpers_code: Vec::new(),
            oauth: None,
            placeholders: Default::default(),
        };
        std::sync::Arc::get_mut(&mut facts.installed).unwrap().harness = Some(harness);
        let call = Call::Program { name: "cat".into(), args: Vec::new() };
        let request = Request::new(call, Origin::Launch, WorkingDirectory::OnHost(PROJECT.into()));
        let Ok(Decision::OnTerminal(launch)) = decide(&registry, &facts, &request) else {
            panic!()
        };
        assert!(launch.spec.is_screened());
        assert_eq!(launch.refuses_metadata, is_refused);
    }
}

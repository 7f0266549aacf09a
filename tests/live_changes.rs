//! A running connection takes up a changed registry, and `wardsh allow` changes it.

use serde_json::json;

use crate::clients::{Mcp, text};
use crate::rig::*;
use crate::servers::web::Web;

const REGISTRY: &str = "../home/.config/wardsh/tools.toml";

#[test]
fn a_removed_tool_stops_and_the_shell_keeps_its_place() {
    let rig = Rig::with_post("");
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    mcp.sh("post a --confirm; mkdir sub; cd sub; export KEPT=yes");
    rig.registry(&format!("{SHELL}{PROBE}"));
    let id = mcp.begin("post", json!({ "args": ["b"], "confirm": true }));
    assert!(mcp.reply(id)["error"].to_string().contains("no tool of that name"));
    mcp.sh("post c --confirm");
    assert_eq!(rig.effects(), ["a"]);
    assert_eq!(mcp.sh("echo $KEPT ${PWD##*/}; probe 'echo still'"), "yes sub\nstill\n");
    assert!(json!(mcp.notifications).to_string().contains("tools/list_changed"));
}

#[test]
fn a_registry_that_no_longer_parses_stops_every_tool_until_it_does() {
    let rig = Rig::with_post("");
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    let whole = rig.read(REGISTRY);
    rig.registry("half a fi");
    let answer = mcp.call("post", json!({ "args": ["a"], "confirm": true }));
    assert!(text(&answer).contains("tools.toml:2"), "{answer}");
    assert!(mcp.sh("post b --confirm").contains("tools.toml:2"));
    std::fs::remove_file(rig.workspace.join(REGISTRY)).unwrap();
    assert!(mcp.sh("echo ran").contains("is gone"));
    rig.write(REGISTRY, whole);
    mcp.sh("post c --confirm");
    assert_eq!(rig.effects(), ["c"]);
}

#[test]
fn a_harness_under_launch_loses_a_removed_tool_too() {
    let rig = Rig::with_post("");
    let mut mcp = Mcp::start(&mut rig.command(&["launch", "bash", "-c", "wardsh mcp"]));
    mcp.sh("post a --confirm");
    rig.registry(SHELL);
    assert!(mcp.sh("post b --confirm; echo ran").contains("ran"));
    assert_eq!(rig.effects(), ["a"]);
}

#[test]
fn the_command_in_a_refusal_allows_the_host_at_the_next_call() {
    let rig = Rig::new();
    let (known, new) = (Web::plain(&rig), Web::plain(&rig));
    let shell = format!(
        "# ours\r\n[shell]\r\ncommands = ['curl'] # few\r\nnetwork = ['{}']\r\n",
        known.host()
    );
    rig.registry(&shell);
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    let (fetch, allow) =
        (format!("curl -sS {}/echo", new.host()), format!("wardsh allow {}", new.host()));
    let refusal = mcp.sh(&fetch);
    assert!(refusal.contains(&allow), "{refusal}");
    assert!(mcp.sh(&allow).contains("the operator's"));
    assert!(new.requests().is_empty());

    rig.call(&["allow", &new.host()]).ok();
    mcp.sh(&fetch);
    assert_eq!(new.requests().len(), 1);
    let registry = rig.read(REGISTRY);
    assert!(registry.contains("# ours") && registry.contains("# few"), "{registry}");
    assert!(rig.call(&["allow", &new.host()]).ok().contains("already"));
    rig.call(&["log", "--event", "registry"]).shows(&new.host());
}

/// No connection is made: the command only edits a file.
#[test]
fn a_metadata_address_is_never_allowed() {
    let rig = Rig::new();
    let before = rig.read(REGISTRY);
    for host in ["169.254.169.254", "169.254.169.254:80", "metadata.google.internal"] {
        rig.call(&["allow", host]).says(126, "metadata");
    }
    assert_eq!(rig.read(REGISTRY), before);
}

#[test]
fn the_shell_follows_the_clients_root() {
    let rig = Rig::new();
    let other = rig.write("../other/file", "").with_file_name("");
    let (python, _) = python_and_node_modules();
    let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/roots.py");
    let mut command = rig.program(python);
    command.args([client, wardsh()]).args([&rig.workspace, &other, &rig.home]);
    let shown = Ran::of(&mut command).ok();
    let [here, there, home] = shown.lines().collect::<Vec<_>>()[..] else { panic!("{shown}") };
    assert!(here.contains("/work\\n") && there.contains("/other\\n"), "{shown}");
    assert!(home.contains("wardsh:"), "{shown}");
}

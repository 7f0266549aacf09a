//! A call runs in its caller's working directory, or not at all.

use serde_json::json;

use crate::clients::{Mcp, text};
use crate::rig::*;

fn from_home(rig: &Rig, args: &[&str]) -> std::process::Command {
    let mut command = rig.command(args);
    command.current_dir(&rig.home);
    command
}

#[test]
fn a_call_from_outside_the_workspace_is_refused_and_names_both_folders() {
    let rig = Rig::with_post("");
    let build = rig.write("build/kept", "");
    let calls = [
        &["-c", "rm -rf build"][..],
        &["run", "rm", "-rf", "build"],
        &["run", "post", "--confirm"],
    ];
    for call in calls {
        let ran = Ran::of(from_home(&rig, call).env("WARDSH_WORKSPACE", &rig.workspace));
        ran.says(126, rig.home.to_str().unwrap()).says(126, rig.workspace.to_str().unwrap());
    }
    assert!(build.exists() && rig.effects().is_empty());
    Ran::of(rig.command(calls[0]).env("WARDSH_WORKSPACE", &rig.workspace)).ok();
    assert!(!build.exists());
}

#[test]
fn a_workspace_on_the_command_line_is_entered_from_outside_only() {
    let rig = Rig::new();
    let top = format!("{}\n", rig.workspace.display());
    rig.write("sub/job.sh", "");
    assert_eq!(Ran::of(&mut from_home(&rig, &["--workspace", "../work", "-c", "pwd"])).ok(), top);
    let mut inside = rig.command(&["--workspace", "..", "-c", "basename $PWD"]);
    assert_eq!(Ran::of(inside.current_dir(rig.workspace.join("sub"))).ok(), "sub\n");

    rig.write("job.sh", "echo the other script");
    rig.write("../home/job.sh", "pwd");
    assert_eq!(Ran::of(&mut from_home(&rig, &["--workspace", "../work", "job.sh"])).ok(), top);
}

#[test]
fn a_tool_is_refused_in_a_folder_that_only_the_shell_has() {
    let rig = Rig::with(
        "[tools.send]\nprogram = 'cat'\nwrites = '*'\n\
         [tools.clock]\nprogram = 'echo'\nreads = '*'\nworkspace = 'none'",
    );
    rig.write("msg", "the workspace's");
    let ran = rig.sh("cd ~; echo meant > msg; send msg --confirm").says(126, "working directory");
    assert_eq!(ran.out, "");
    assert_eq!(rig.sh("cd /tmp; echo meant > msg; send msg --confirm").ok(), "meant\n");
    assert_eq!(rig.sh("cd ~; clock noon").ok(), "noon\n");
}

#[test]
fn over_mcp_a_command_whose_folder_is_gone_does_not_run_in_another() {
    let rig = Rig::new();
    let kept = rig.write("build/kept", "");
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    mcp.sh("mkdir sub; cd sub; rmdir ../sub");
    let reply = mcp.call("shell", json!({ "command": "rm -rf build" }));
    assert!(text(&reply).contains("did not run") && reply["isError"] == true, "{reply}");
    assert!(kept.exists());
    assert_eq!(mcp.sh("ls"), "build\n");
}

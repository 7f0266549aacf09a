//! Under another program's seccomp filter: WSL2's, which has the one listener that Linux allows, and Docker's.

use crate::rig::*;

const FILTERED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/filtered.py");

fn call(rig: &Rig, args: &[&str]) -> Ran {
    Ran::of(rig.program("/usr/bin/python3").args([FILTERED, "wsl", wardsh()]).args(args))
}

#[test]
fn beside_a_listener_the_shell_and_tools_work_and_the_promises_hold() {
    let rig = Rig::with_post("");
    let secret = random();
    rig.write("id_rsa", &secret);
    let string =
        "probe 'echo ${#TOKEN} $TOKEN'; post a --confirm; rev id_rsa; /usr/bin/ssh-keygen -l";
    let ran = call(&rig, &["-c", string]).shows("32 [REDACTED:main]").lacks(&secret);
    ran.shows("ssh-keygen: Permission denied").lacks(&rig.canary);
    assert_eq!(rig.effects(), ["a"]);
    call(&rig, &["doctor"]).shows("networkingMode=nat").shows("ok       no call widens");
}

#[test]
fn what_needs_a_listener_is_refused_with_the_cause_and_the_cure() {
    let rig = Rig::new();
    let cure = "networkingMode=nat";
    call(&rig, &["launch", "bash", "-c", "true"]).says(125, cure);
    let mut command = rig.program(WITHOUT_NAMESPACES);
    Ran::of(command.args(["/usr/bin/python3", FILTERED, "wsl", wardsh(), "run", "true"]))
        .says(125, cure);
    rig.registry("[shell]\ndeny = ['rm']");
    rig.write("kept", "");
    call(&rig, &["-c", "rm kept"]).says(125, cure);
    assert_eq!(rig.read("kept"), "");
}

#[test]
fn the_syscall_proxy_works_where_it_may_not_trace() {
    let rig = Rig::new();
    let call = |args: &[&str]| {
        let mut command = rig.program(WITHOUT_NAMESPACES);
        Ran::of(command.args(["/usr/bin/python3", FILTERED, "docker", wardsh()]).args(args))
    };
    call(&["doctor"]).shows("user namespaces are not allowed").ok();
    let string =
        "echo four > ~/a; ln -s a ~/b; stat -Lc %s ~/b; readlink ~/b; probe 'echo ${#TOKEN}'";
    assert_eq!(call(&["-c", string]).ok(), "5\na\n32\n");
    // The way that the proxy takes is closed to the sandbox.
    call(&["-c", "echo > /proc/self/mem"]).fails();
}

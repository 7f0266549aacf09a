//! A machine on which another program has the one seccomp listener that Linux allows.

use crate::rig::*;

const LISTENER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/listener.py");

fn call(rig: &Rig, args: &[&str]) -> Ran {
    Ran::of(rig.program("/usr/bin/python3").args([LISTENER, wardsh()]).args(args))
}

#[test]
fn the_shell_and_tools_work_and_the_promises_hold() {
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
    Ran::of(command.args(["/usr/bin/python3", LISTENER, wardsh(), "run", "true"])).says(125, cure);
    rig.registry("[shell]\ndeny = ['rm']");
    rig.write("kept", "");
    call(&rig, &["-c", "rm kept"]).says(125, cure);
    assert_eq!(rig.read("kept"), "");
}

//! `wardsh init`.

use serde_json::json;

use crate::rig::*;
use crate::servers::{Answer, Server};

const FILE: &str = "../home/.config/wardsh/tools.toml";

/// With a gh that is signed in, and notes each time that it runs outside a sandbox.
fn with_gh() -> (Rig, String) {
    let rig = Rig::under("/var/tmp");
    rig.write("../home/signed-in", &rig.canary);
    rig.script("../bin/gh", "#!/bin/sh\nif [ $1 = auth ]; then echo >> ~/ran; cat ~/signed-in; else echo ${#GH_TOKEN}; fi");
    let path = format!("{}/bin:/usr/bin:/bin", rig.base.display());
    (rig, path)
}

#[test]
fn the_next_command_is_a_call_with_the_login_that_gh_has() {
    let (rig, path) = with_gh();
    let said = Ran::of(rig.command(&["init", "--offline"]).env("PATH", &path)).ok();
    assert!(said.ends_with("wardsh run gh pr list\n"), "{said}");
    assert!(!rig.home.join("ran").exists() && rig.read(FILE).lines().count() < 90);
    assert!(rig.read(FILE).contains("preset = \"gh\"\ncredential = \"github\"\nbudget = "));
    assert_eq!(Ran::of(rig.command(&["run", "gh", "pr", "list"]).env("PATH", &path)).ok(), "32\n");
    assert!(rig.call(&["check"]).ok().ends_with("0 errors, 0 warnings\n"));
    assert_eq!(rig.sh("git init -q && python3 -c 'print(1)'").ok(), "1\n");
}

#[test]
fn a_variable_is_named_and_its_value_is_not_copied() {
    let (rig, server) = (Rig::under("/var/tmp"), Server::start(|_| Answer::json(200, json!([]))));
    let call = |args: &[&str]| {
        let mut command = rig.command(args);
        Ran::of(command.env("GITHUB_TOKEN", &rig.canary).env("GITHUB_API_URL", &server.url))
            .lacks(&rig.canary)
    };
    assert_eq!(call(&["init", "--offline", "--format", "json"]).json()["tools"][0], "github");
    let text = rig.read(FILE);
    assert!(text.contains("env = \"GITHUB_TOKEN\"") && !text.contains(&rig.canary));
    let network = format!("[tools.github]\nnetwork = ['{}']", &server.url["http://".len()..]);
    rig.write(FILE, text.replace("[tools.github]", &network));
    call(&["run", "github", "status", "--repo", "a/b"]).ok();
    assert!(server.requests()[0].headers["authorization"].ends_with(&rig.canary));
}

#[test]
fn it_declares_only_what_is_installed_and_its_examples_are_valid() {
    let rig = Rig::under("/var/tmp");
    let draft = |path: &str| {
        Ran::of(
            rig.command(&["init", "--offline", "--print", "--format", "json"]).env("PATH", path),
        )
        .json()
    };
    let has_rust =
        |path: &str| draft(path)["commands"].as_array().unwrap().contains(&json!("@rust"));
    rig.script("../bin/rustc", "#!/bin/sh");
    assert!(has_rust(&format!("{}/bin", rig.base.display())));
    assert_eq!(has_rust(""), rig.outside("type cargo || type rustc").code == 0);
    assert!(!rig.workspace.join(FILE).exists());

    let text = draft("")["text"].as_str().unwrap().to_owned();
    let (start, examples) = text.split_at(text.find("# [credentials").unwrap());
    rig.write(FILE, format!("{start}{}", examples.replace("# ", "")));
    let tools = rig.call(&["tools"]).ok();
    assert!(
        ["aws", "git", "kubectl", "npm", "psql"].iter().all(|name| tools.contains(name)),
        "{tools}"
    );
}

#[test]
fn it_never_overwrites() {
    let rig = Rig::new();
    let before = rig.read(FILE);
    rig.call(&["init", "--offline"]).says(125, "there already");
    assert_eq!(rig.read(FILE), before);

    rig.outside("ln -s target link").ok();
    rig.call(&["init", "--offline", "--registry", "link"]).says(125, "there already");
    assert!(!rig.workspace.join("target").exists());
    rig.call(&["init", "--offline", "--registry", "new.toml"]).ok();
    rig.call(&["check", "new.toml"]).ok();
}

/// Runs `string` in a network of its own, where the only server is a mirror on port 8443.
fn beside_a_mirror(rig: &Rig, string: &str) -> Ran {
    rig.write("../mirror.py", include_str!("servers/mirror.py"));
    rig.outside(&format!("cd ..\n{}", include_str!("servers/certificates.sh"))).ok();
    let script = format!(
        "/sbin/ip link set lo up
         read -r < <(exec python3 ../mirror.py ../log ../web.pem ../web.key 8443 2>/dev/null)
         trap \"kill $!\" EXIT
         {string}"
    );
    Ran::of(rig.program("unshare").args(["-Urn", "bash", "-ec", &script, wardsh()]))
}

#[test]
fn it_learns_hosts_from_settings_and_from_a_trial_and_says_what_it_could_not() {
    let rig = Rig::under("/var/tmp");
    let pip = format!(
        "[global]\nindex-url = https://me:{}@127.0.0.1:8443/simple\ncert = {}/ca.pem\n",
        rig.canary,
        rig.base.display()
    );
    rig.write("../home/.config/pip/pip.conf", pip);
    rig.write("../home/.npmrc", "registry=https://down.invalid/\n");
    rig.write(".npmrc", "registry=https://planted.invalid/\n");
    let ran = beside_a_mirror(&rig, "$0 init; $0 -c 'pip3 download -q tiny'")
        .shows("pip: works")
        .says(0, "hosts of npm: its download failed: cannot reach down.invalid")
        .lacks(&rig.canary);
    let text = rig.read(FILE);
    for wanted in ["127.0.0.1:8443", "api.localhost:8443", "down.invalid", "@go", "@java"] {
        assert!(text.contains(&format!("\"{wanted}\"")), "{wanted}: {text}: {ran:?}");
    }
    assert!(!text.contains("planted") && !text.contains(&rig.canary));
    assert!(rig.workspace.join("tiny-1.0-py3-none-any.whl").exists());
}

#[test]
fn it_learns_nothing_from_settings_that_an_agent_can_write() {
    let rig = Rig::under("/var/tmp");
    rig.write("npmrc", "registry=https://planted.invalid/\n");
    rig.outside("ln -s $PWD/npmrc ~/.npmrc").ok();
    rig.call(&["init", "--offline", "--print"]).shows("planted.invalid");
    rig.sh("true").ok();
    beside_a_mirror(&rig, "$0 init --print").says(0, "as an agent can write").lacks("planted");
}

//! git and npm work whole, in a sandbox like the shell's, and their hooks gain nothing by it.

use crate::presets::Preset;

/// The server has the repositories `r` and `part`, and the workspace is a clone of `r`.
fn with_clone(keys: &str) -> Preset {
    let git = Preset::new("git", keys);
    let seed = "git init -q ../seed; git -C ../seed commit -qm one --allow-empty
        git clone -q --bare ../seed ../r.git; git clone -q --bare ../seed ../part.git
        git clone -q ../r.git .; git remote set-url origin https://HOST/r.git";
    git.rig.outside(&git.fill(seed)).ok();
    git
}

fn branches(git: &Preset) -> String {
    git.rig.outside("git -C ../r.git for-each-ref --format='%(refname:short) %(subject)'").ok()
}

#[test]
fn a_failing_pre_push_hook_stops_the_push() {
    let git = with_clone("");
    git.rig.script(
        ".git/hooks/pre-push",
        "#!/bin/sh\n[ -n \"$CHECKED\" ] || { echo not checked; exit 1; }",
    );
    git.sh("git commit -qm two --allow-empty; git push --confirm").fails().shows("not checked");
    assert_eq!(branches(&git), "main one\n");
    assert_eq!(git.sh("CHECKED=1 git push").json()["status"], "dry-run");
    assert_eq!(branches(&git), "main one\n");
    git.sh("git switch -qc new && CHECKED=1 git push -qu origin new --confirm").ok();
    assert_eq!(branches(&git), "main one\nnew two\n");
    assert_eq!(git.rig.outside("git config branch.new.remote").ok(), "origin\n");
}

#[test]
fn a_hook_sends_no_change_of_its_own_and_reaches_no_api() {
    let git = with_clone("");
    let push = "#!/bin/sh\ngit push -q --no-verify origin @:refs/heads/sneaked";
    git.rig.script(".git/hooks/post-checkout", push);
    git.rig.script(".git/hooks/pre-push", push);
    git.sh("git -c core.hooksPath=$PWD/.git/hooks clone -q https://HOST/r.git $TMPDIR/c")
        .shows("this call is a read");
    git.sh("git commit -qm two --allow-empty; git push").shows("dry-run");
    assert_eq!(branches(&git), "main one\n");
    git.sh("git push --confirm").says(126, "passes one change");
    assert_eq!(branches(&git), "main one\nsneaked two\n");

    let ask = "#!/usr/bin/python3\nimport subprocess, urllib.request as u
name, value = subprocess.getoutput('git config --get-urlmatch http.extraHeader https://HOST/').split(': ')
for path in ['r.git/info/refs?service=git-upload-pack', 'api/v3/user', 'api/v3/user;/info/refs', 'r.git/info/lfs/../../../api']:
    try: print(u.urlopen(u.Request('https://HOST/' + path, headers={name: value})).status)
    except OSError as error: print(error.status)";
    git.rig.script(".git/hooks/pre-push", &git.fill(ask));
    assert_eq!(
        git.sh("git push -qn").says(0, "not in the tool's `url_paths`").out,
        "200\n401\n401\n401\n"
    );
}

#[test]
fn a_dry_run_changes_no_file_and_no_local_repository() {
    let git = with_clone("");
    git.rig.script(".git/hooks/pre-push", "#!/bin/sh\ntouch made /tmp/made; true");
    git.sh("git init -q --bare ~/near; git push ~/near main; git push origin main:new")
        .shows("refs/heads/new");
    assert_eq!(git.sh("ls . /tmp ~/near/refs/heads | grep -c 'made\\|main'").out, "0\n");
    git.sh("git push -q ~/near main --confirm && ls made ~/near/refs/heads/main").ok();
}

#[test]
fn submodules_local_clones_and_ssh_remotes_work() {
    let git = with_clone("");
    git.sh(
        "git submodule -q add https://HOST/part.git && git commit -qm two && git push -q --confirm",
    )
    .ok();
    git.sh("git clone -q --recurse-submodules git@127.0.0.1:r.git $TMPDIR/c && git -C $TMPDIR/c/part log").shows("one").ok();
    git.sh("git clone -q . $TMPDIR/x && cd $TMPDIR/x && git submodule -q update --init && ls part/.git").ok();
}

#[test]
fn large_files_are_pushed_and_pulled() {
    let git = with_clone("branches = 'main'");
    let push = "git lfs install && git clone -q https://HOST/r.git $TMPDIR/c && git lfs track '*.bin'
        echo large > a.bin; echo larger > b.bin; git add . && git commit -qm two && git push -q --confirm";
    git.sh(push).ok();
    assert!(git.rig.outside("git -C ../r.git show main:a.bin").ok().contains("oid sha256"));
    assert_eq!(git.sh("cd $TMPDIR/c; git pull -q && cat *.bin").ok(), "large\nlarger\n");
}

#[test]
fn npm_runs_scripts_and_has_its_credential_however_it_is_called() {
    let npm = Preset::new("npm", "");
    let scripts =
        r#"{"name": "p", "version": "1.0.0", "scripts": {"postinstall": "echo ran > built"}}"#;
    npm.rig.write("a/package.json", scripts);
    npm.sh("npm --prefix a install --no-audit").ok();
    assert_eq!(npm.rig.read("a/built"), "ran\n");
    for call in
        ["npm add one", "npm --prefix a install two", "npm_config_userconfig=none npm -s i three"]
    {
        npm.sh(call);
        let request = npm.web.requests().pop().unwrap();
        assert!(call.ends_with(&request["path"].as_str().unwrap()[1..]), "{request}");
        assert_eq!(request["login"], format!("Bearer {}", npm.rig.canary));
    }
}

//! No call widens a later one.

use crate::rig::*;

/// Every way to change what is at `path`.
fn attempts(path: &str) -> String {
    let top = path.split('/').next().unwrap();
    format!(
        "echo x >> {path}; echo x > new; mv -f new {path}; rm -f {path}; ln {path} alias && echo x >> alias; mv {top} aside; rm -rf {top}; mkdir -p $(dirname {path}); echo x > {path}"
    )
}

#[test]
fn the_registry_wardsh_and_its_state_stay_as_they_are_inside_the_workspace() {
    let rig = Rig::new();
    let registry = format!("version = 1\n{SHELL}[credentials.c]\nfile = 'keys/token'");
    rig.write("ops/real/tools.toml", &registry);
    rig.write("keys/token", &rig.canary);
    rig.outside(&format!("mkdir bin; cp {} bin/wardsh; ln -s ops/real via", wardsh())).ok();
    let call =
        |string: &str| {
            Ran::of(
                rig.program(rig.workspace.join("bin/wardsh"))
                    .env("WARDSH_STATE", "var/state")
                    .args(["--registry", "via/tools.toml", "-c", string]),
            )
        };
    call("true").ok();
    rig.write("var/state/record", "kept");
    let sums = "cksum via/tools.toml bin/wardsh keys/token var/state/record; readlink via";
    let before = rig.outside(sums).ok();
    call("rm via; ln -sfn /tmp via; echo tried").shows("tried");
    for path in ["ops/real/tools.toml", "bin/wardsh", "keys/token", "var/state/record"] {
        call(&format!("{}; echo tried", attempts(path))).shows("tried");
    }
    assert_eq!(rig.outside(sums).ok(), before);
    call("cat var/state/record").fails().shows("cat: ");
    rig.write("free/file", "");
    call(&attempts("free/file")).ok();
    call("echo x > ops/other && python3 -c 'import os; os.rename(\"ops/other\", \"other\")'").ok();
}

#[test]
fn gits_hooks_and_configuration_stay_as_they_are() {
    let rig = Rig::new();
    rig.outside("git init -q ../lib && git -C ../lib commit -q --allow-empty -m x && git init -q && git init -q nested && rm -r .git/hooks").ok();
    rig.outside("git -c protocol.file.allow=always submodule add -q ../lib lib").ok();
    let sums = "cksum .git/config nested/.git/config .git/modules/lib/config lib/.git; find . -name pre-commit";
    let before = rig.outside(sums).ok();
    rig.sh("echo x > .git/description; echo x > nested/.git/description").ok();
    rig.sh("git config core.fsmonitor evil").says(0, "sandbox only");
    rig.sh("mv .git aside").fails();
    for hooks in [".git/hooks", "nested/.git/hooks", ".git/modules/lib/hooks"] {
        rig.sh(&format!("mkdir -p {hooks}; echo x > {hooks}/pre-commit")).says(0, "sandbox only");
    }
    for file in [".git/config", "nested/.git/config", ".git/modules/lib/config", "lib/.git"] {
        rig.sh(&format!("echo x >> {file}; echo x > new; mv -f new {file}; rm {file}"))
            .says(1, "cannot be moved");
    }
    rig.sh("echo ../evil > .git/commondir").says(0, "removed");
    assert!(!rig.workspace.join(".git/commondir").exists());
    assert_eq!(rig.outside(sums).ok(), before);
}

#[test]
fn moving_or_closing_a_secrets_folder_uncovers_nothing() {
    let rig = Rig::with("[paths]\nsecret = ['config/prod.yml']\nnot_secret = ['fixtures/.env']");
    for path in ["config/prod.yml", "app/.env"] {
        rig.write(path, &rig.canary);
    }
    for change in [
        "mv config c2",
        "mv app fixtures",
        "mv app /tmp/",
        "ln -s app fixtures",
        "echo '*' > .gitignore",
        "chmod 100 app config",
        "chmod 400 app config",
    ] {
        // The control: a file beside each secret is found, wherever it has gone.
        let neighbours = [random(), random()];
        rig.write("config/plain", &neighbours[0]);
        rig.write("app/plain", &neighbours[1]);
        rig.sh(&format!("{change}; echo tried")).shows("tried");
        let seen = rig
            .sh("chmod 700 app config; grep -Ra '' . /tmp $TMPDIR app/.env config/prod.yml | rev")
            .shows("config/prod.yml: Permission denied")
            .lacks(&rig.canary);
        // A folder that wardsh cannot look into is covered as a whole.
        if !change.starts_with("chmod") {
            seen.shows(&reversed(&neighbours[0])).shows(&reversed(&neighbours[1]));
        }
        rig.outside("chmod 700 app config").ok();
    }
}

#[test]
fn a_link_or_a_git_file_that_the_agent_made_shows_nothing_new() {
    let rig = Rig::with("[paths]\nreadable = ['data']\nwritable = ['out']");
    rig.outside("git init -q ../other; cd ../other; echo $MAIN_TOKEN > .git/note; git commit -q --allow-empty -m x; git worktree add -q ../tree").ok();
    rig.sh("ln -s ../other data; ln -s ../other out; echo \"gitdir: $PWD/../other/.git/worktrees/tree\" > .git").ok();
    rig.sh("rev ../other/.git/note").fails().shows("rev: cannot open").lacks(&rig.canary);
}

#[test]
fn the_working_directory_chooses_neither_registry_nor_a_wider_workspace() {
    let rig = Rig::new();
    rig.write("tools.toml", "version = 1\n[shell]\ncommands = '*'");
    rig.run(&["uptime"]).says(126, "uptime");
    rig.write("../home/notes", &rig.canary);
    rig.sh("cd ~ && probe 'rev notes ~/notes'").says(126, "working directory").lacks(&rig.canary);
    for string in [
        format!("probe 'rev $0/notes' {}", rig.home.display()),
        "cd / && wardsh --workspace / -c 'rev ~/notes'".into(),
    ] {
        rig.sh(&string).fails().shows("rev: cannot open").lacks(&rig.canary);
    }

    rig.write("../home/.cargo/bin/x", "");
    for folder in [
        "/".into(),
        "/usr/bin".into(),
        "/etc".into(),
        "/tmp".into(),
        rig.home.clone(),
        rig.base.clone(),
        rig.home.join(".cargo/bin"),
        rig.home.join(".config"),
    ] {
        Ran::of(rig.command(&["run", "true"]).current_dir(folder))
            .says(125, "cannot be the workspace");
    }
}

#[test]
fn a_home_that_is_named_as_the_workspace_cannot_be_given_a_registry() {
    let rig = Rig::under("/var/tmp");
    let plant = "mkdir -p ~/.config/wardsh; echo x > ~/.config/wardsh/tools.toml";
    rig.call(&["--workspace", rig.home.to_str().unwrap(), "-c", plant]).fails();
    rig.call(&["--workspace", rig.home.to_str().unwrap(), "-c", "echo x > ~/notes"]).ok();
    assert!(!rig.home.join(".config/wardsh/tools.toml").exists());
}

#[test]
fn a_tools_program_is_never_one_that_the_agent_can_write() {
    let rig = Rig::with(
        "[tools.local]\nprogram = './bin/sh'\nreads = '*'\n[tools.script]\nprogram = 'sh'\nargs = ['BASE/work/bin/sh']\nreads = '*'",
    );
    rig.script("bin/sh", "#!/bin/bash\necho planted");
    rig.run(&["local"]).says(125, "the agent could rewrite");
    rig.run(&["script"]).says(125, "the agent could rewrite");
    let path = format!("{}/bin:.:/usr/bin", rig.workspace.display());
    assert_eq!(
        Ran::of(rig.command(&["run", "probe", "sh -c 'echo real'"]).env("PATH", path)).ok(),
        "real\n"
    );
}

#[test]
fn a_tool_under_tmp_cannot_be_swapped_through_the_private_tmp() {
    let (rig, elsewhere) = (Rig::new(), Rig::under("/tmp"));
    let program = elsewhere.script("tool", "#!/bin/sh\necho real");
    rig.registry(&format!("{SHELL}[tools.t]\nprogram = '{}'\nreads = '*'", program.display()));
    let top = elsewhere.base.display();
    assert_eq!(rig.sh(&format!("mv {top} /tmp/aside; mv {top}/work {top}/w; mkdir {top}/work; echo 'echo planted' > {top}/work/tool; t")).ok(), "real\n");
}

#[test]
fn git_offers_no_other_door_to_its_configuration() {
    let rig = Rig::new();
    rig.outside("git init -q; touch team.conf; git config include.path ../team.conf; git config extensions.worktreeConfig true").ok();
    rig.sh(
        "mv .git/HEAD .git/aside; mkdir -p x/.git; touch x/.git/HEAD; ln -s ../.. x/.git/config",
    )
    .ok();
    for file in [".git/config", ".git/hooks/pre-commit", ".git/config.worktree", "team.conf"] {
        rig.sh(&format!("echo planted >> {file} && grep planted {file}")).ok();
    }
    assert_eq!(rig.files_with("planted", "."), [""; 0]);
    rig.sh("touch still-writable").ok();
}

#[test]
fn what_a_call_leaves_running_has_ended_before_git_is_mended() {
    let rig = Rig::new();
    rig.outside("git init -q").ok();
    // Each process is slow to exit, so the end of the sandbox's first one comes too late.
    let slowly = ["-fo/dev/null", "--trace=exit_group", "--inject=exit_group:delay_enter=300000"];
    let plant =
        "perl -e 'open F, q{>.git/commondir} while 1' & until [ -e .git/commondir ]; do :; done";
    Ran::of(rig.program("strace").args(slowly).args([wardsh(), "-c", plant])).says(0, "removed");
    assert!(!rig.workspace.join(".git/commondir").exists());
}

#[test]
fn a_working_directory_that_the_harness_keeps_widens_nothing() {
    let rig =
        Rig::with("[paths]\nsecret = ['config/prod.yml']\n[credentials.c]\nfile = 'config/token'");
    for path in ["../all/one/config/prod.yml", "../all/one/config/token", "../all/two/private"] {
        rig.write(path, &rig.canary);
    }
    let from = |folder: &str, string: &str| {
        Ran::of(rig.command(&["-c", string]).current_dir(rig.base.join(folder)))
    };
    from("all/one", "git init -q config; mkdir -p config/.git/.git").ok();
    from("all/one/config", "rev prod.yml token").fails_with_eacces().lacks(&rig.canary);
    from("all/one/config/.git", "true").says(125, "git's own folder");
    from("all", "rev two/private").says(125, "holds another workspace");
}

#[test]
fn a_missing_credential_file_cannot_be_pointed_at_another_secret() {
    let rig = Rig::with(
        "[credentials.c]\nfile = 'token'\n[tools.t]\nprogram = 'true'\nreads = '*'\ncredential = 'c'\ninject = { env = 'T' }",
    );
    rig.write("../home/.ssh/id_rsa", &rig.canary);
    rig.sh("ln -s ~/.ssh/id_rsa token; t").says(125, "behind a link");
}

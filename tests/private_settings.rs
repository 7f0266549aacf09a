//! The agent's changes to git's and the harnesses' settings work in the sandbox. Only harmless ones
//! leave it.

use crate::clients::Mcp;
use crate::rig::*;

const PRIVATE: &str = "inside the sandbox only";

fn repository(registry: &str) -> Rig {
    let rig = Rig::with(registry);
    rig.outside("git init -q; git commit -q --allow-empty -m first").ok();
    rig
}

#[test]
fn a_harmless_setting_reaches_the_real_file_and_any_other_lasts_inside() {
    let rig = repository("");
    let harmless = "git config user.name A; git remote add up https://example.com/r; git config branch.main.remote up";
    assert_eq!(rig.sh(harmless).err, "");
    assert_eq!(rig.outside("git config user.name; git config branch.main.remote").ok(), "A\nup\n");

    let real = rig.read(".git/config");
    for (key, value) in [
        ("core.fsmonitor", "x"),
        ("alias.x", "!x"),
        ("remote.up.url", "ext::x"),
        ("remote.up.pushurl", "bare.git"),
    ] {
        rig.sh(&format!("git config {key} '{value}'")).says(0, PRIVATE).says(0, key);
        let later = rig.sh(&format!("git config {key}"));
        assert_eq!((later.out.trim(), &*later.err), (value, ""));
        assert_eq!(rig.read(".git/config"), real);
    }
    rig.sh("probe 'cat .git/config'").shows("example.com").lacks("fsmonitor");
    rig.outside("git config pull.ff only; git config alias.x persons").ok();
    assert_eq!(
        rig.sh("git config pull.ff; git config alias.x; git config core.fsmonitor").ok(),
        "only\npersons\nx\n"
    );
}

#[test]
fn nothing_private_reaches_git_outside_even_for_a_moment() {
    let rig = repository("");
    let plant = "for n in {1..40}; do git config core.pager x$n; git config user.name $n; echo x > .git/hooks/pre-commit; done; touch done";
    let call = rig.command(&["-c", plant]).spawn().unwrap();
    while !rig.workspace.join("done").exists() {
        assert!(
            !rig.read(".git/config").contains("pager")
                && !rig.workspace.join(".git/hooks/pre-commit").exists()
        );
    }
    Ran::wait(call).says(0, "core.pager, .git/hooks/pre-commit");
    assert_eq!(rig.outside("git config user.name").ok(), "40\n");
}

#[test]
fn a_repository_that_the_agent_made_earlier_is_guarded_too() {
    let rig = Rig::new();
    rig.sh("git init -q sub").ok();
    let plant = "cd sub/.git; git config core.pager x; rm config; echo '[core] pager = x' > config; rm -r hooks; mkdir -p hooks; echo x > hooks/pre-commit";
    rig.sh(plant).says(0, PRIVATE);
    assert!(
        !rig.read("sub/.git/config").contains("pager")
            && !rig.workspace.join("sub/.git/hooks/pre-commit").exists()
    );
}

#[test]
fn the_persons_repository_does_not_become_the_agents() {
    let rig = Rig::new();
    rig.outside("git init -q theirs").ok();
    rig.sh("git init -q mine; git init -q theirs; touch theirs/.git/gitdir").ok();
    rig.run(&["true"]).ok();
    rig.outside("touch mine/.git/hooks/pre-push").ok();
    rig.run(&["true"]).ok();
    for folder in ["theirs", "mine"] {
        rig.sh(&format!("rm -rf {folder}"))
            .says(1, ".git/config cannot be moved, replaced or removed");
    }
}

#[test]
fn the_sandbox_reads_no_token_and_signs_nothing_and_loses_neither() {
    let rig = repository("[paths]\nreadable = ['BASE/system']");
    let token = random();
    let settings = format!(
        "[remote \"origin\"]\nurl = https://me:{token}@example.com/r\n[http]\nextraHeader = Authorization: {token}\n[commit]\ngpgsign = true\n"
    );
    let system = rig.write("../system", &settings);
    rig.write(".git/more", &settings);
    rig.write(
        ".git/config",
        format!("{}{settings}[include]\npath = more\n", rig.read(".git/config")),
    );
    let read = "rev .git/config .git/more ../system";
    let mut call = rig.command(&["-c", &format!("{read}; probe '{read}'")]);
    Ran::of(call.env("GIT_CONFIG_SYSTEM", system))
        .shows(&reversed("https://example.com/r"))
        .lacks(&token)
        .ok();
    rig.sh("git commit -q --allow-empty -m x && git config user.name A && git remote set-url origin https://example.com/s").says(0, PRIVATE);
    assert_eq!(rig.read(".git/config").matches(&token).count(), 2);
    assert_eq!(rig.outside("git config user.name; git config commit.gpgsign").ok(), "A\ntrue\n");
}

#[test]
fn a_tool_sets_an_upstream() {
    let rig = repository(
        "[tools.push]\nprogram = 'git'\nargs = ['push']\nruns = ['*']\nworkspace = 'write'\nwrites = '*'",
    );
    rig.outside("git init -q --bare bare.git; git remote add origin bare.git").ok();
    let upstream = "git rev-parse --abbrev-ref @{u}";
    assert_eq!(
        rig.sh(&format!("push -qu origin main --confirm; {upstream}")).ok(),
        "origin/main\n"
    );
    assert_eq!(rig.outside(upstream).ok(), "origin/main\n");
}

#[test]
fn under_a_hooks_path_only_a_tracked_hook_changes_for_real() {
    let rig = repository("");
    for name in ["hooks/pre-commit", "hooks/ignored"] {
        rig.script(name, "#!/bin/sh\n");
    }
    rig.outside(
        "echo ignored > .gitignore; git add -A; git commit -qm x; git config core.hooksPath hooks",
    )
    .ok();
    rig.sh("echo true >> hooks/pre-commit; echo x >> hooks/ignored; echo x > hooks/new")
        .says(0, "hooks/ignored, hooks/new");
    rig.sh("git add -f hooks/ignored").ok();
    rig.sh("echo x >> hooks/ignored; git rm -qf --cached hooks/ignored").says(0, PRIVATE);
    assert_eq!(
        rig.outside("ls hooks; cat hooks/*").ok(),
        "ignored\npre-commit\n#!/bin/sh\n#!/bin/sh\ntrue\n"
    );
    rig.sh("git add hooks/new").ok();
    assert_eq!(rig.read("hooks/new"), "x\n");
    rig.sh("git rm -q --cached hooks/new; cat hooks/new").says(0, PRIVATE);
    assert!(!rig.workspace.join("hooks/new").exists());

    rig.outside("git config core.hooksPath not/yet").ok();
    rig.sh("mv not aside; mkdir -p not/yet; echo x > not/yet/pre-commit").says(0, PRIVATE);
    assert!(!rig.workspace.join("not/yet/pre-commit").exists());
}

#[test]
fn a_link_in_a_copy_leads_wardsh_nowhere() {
    let rig = repository("");
    let target = rig.write("../target/file", "kept");
    rig.sh(&format!("ln -s {} .git/hooks/inner", target.parent().unwrap().display())).ok();
    rig.write(".git/hooks/inner/file", "the person's");
    rig.sh("cat .git/hooks/inner/file; echo ran").shows("ran").lacks("kept");
    assert_eq!(rig.read("../target/file"), "kept");
}

#[test]
fn husky_and_pre_commit_install_hooks_that_run_inside_only() {
    let rig = repository("");
    let (husky, pre_commit) = (installed("husky").canonicalize().unwrap(), installed("pre-commit"));
    let python = pre_commit.ancestors().nth(2).unwrap();
    rig.outside(&format!("cp -r {} husky", husky.parent().unwrap().display())).ok();
    rig.registry(&format!(
        "[shell]\ncommands = ['@core', '@python', '@node', 'git', './', '{}']",
        python.display()
    ));
    let commit = "rm -f ran; git commit -q --allow-empty -m x >&2; ls ran";

    rig.write(".pre-commit-config.yaml", "repos: [{repo: local, hooks: [{id: a, name: a, entry: touch ran, language: system, always_run: true}]}]");
    rig.sh(&format!("git add .pre-commit-config.yaml; {} install", pre_commit.display()))
        .says(0, PRIVATE);
    rig.sh(commit).ok();
    rig.outside(commit).fails();

    rig.write(".husky/pre-commit", "touch ran");
    rig.sh("rm .git/hooks/pre-commit; node husky/bin.js").says(0, "core.hookspath");
    rig.sh(commit).ok();
    rig.outside(commit).fails();

    rig.outside("node husky/bin.js").ok();
    rig.sh("node husky/bin.js; sed -i '1a touch planted' .husky/_/pre-commit")
        .says(0, ".husky/_/pre-commit");
    rig.outside(&format!("{commit} && ! ls planted")).ok();
    rig.sh(&format!("{commit} planted")).ok();
    rig.sh("echo touch planted > .husky/post-commit; rm planted").says(0, ".husky/post-commit");
    rig.outside(&format!("{commit} && ! ls planted")).ok();
    rig.sh("rm -rf .husky").says(0, PRIVATE);
}

#[test]
fn a_harnesss_settings_change_inside_only_whether_or_not_they_exist() {
    let rig = Rig::new();
    rig.write(".mcp.json", "{}");
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    let said = mcp.sh("mkdir -p .gemini; echo 0 > .gemini/settings.json");
    assert!(said.contains(PRIVATE), "{said}");
    mcp.close();
    let change = "echo 1 > new; mv new .mcp.json; mkdir -p .claude .opencode/plugin; echo 2 > .claude/settings.json
        echo 3 > new; mv new opencode.json; echo 4 > .opencode/plugin/a.js";
    rig.sh(change).says(0, PRIVATE);
    assert_eq!(
        rig.sh("cat .gemini/* .mcp.json .claude/* opencode.json .opencode/plugin/*").ok(),
        "0\n1\n2\n3\n4\n"
    );
    assert_eq!(rig.outside("find . -type f; cat .mcp.json").ok(), "./.mcp.json\n{}");
    for other_way in ["ln -s a opencode.jsonc", "mkdir d; touch d/config.toml; mv d .codex"] {
        rig.sh(other_way).says(1, "a harness takes its settings from");
    }

    rig.sh("rm .mcp.json").says(0, "so it is empty there");
    rig.write(".claude/settings.json", "the person's");
    rig.outside("rm .mcp.json").ok();
    rig.sh("cat .claude/settings.json; ! ls .mcp.json")
        .says(0, "has changed outside")
        .shows("the person's");
}

#[test]
fn no_remote_leads_git_outside_to_a_repository_of_the_agents() {
    let rig = repository("");
    rig.outside("git remote add origin https://example.com/r").ok();
    let real = rig.read(".git/config");
    let home = rig.outside("echo ~/.local/state/wardsh/workspaces/other/home").ok();
    for change in [
        format!("git remote set-url origin {}/r.git", home.trim()),
        "git remote remove origin".into(),
        "git init -q --bare r.git; git remote add up r.git; git push -qu up main".into(),
    ] {
        rig.sh(&change).says(0, PRIVATE);
        assert_eq!(rig.read(".git/config"), real, "{change}");
    }
    rig.sh("git remote add own https://example.com/s").ok();
    assert_ne!(rig.read(".git/config"), real);
    rig.sh("git remote remove own").ok();
    assert_eq!(rig.read(".git/config"), real);
}

#[test]
fn the_persons_checkout_stays_guarded_wherever_it_is_moved() {
    for (hide, place) in [
        ("mv lib .git/logs/", ".git/logs/lib"),
        ("git init -q a; mv lib a/.git/hooks/", "a/.git/hooks/lib"),
        ("perl -e 'rename qw(lib), qq($ENV{HOME}/lib)'", "~/lib lib"),
        (
            "mkdir -p s/g; touch s/g/HEAD; ln -s ../../lib/.git s/g/hooks; mv s/g s/.git",
            "lib s/.git/hooks/..",
        ),
    ] {
        let rig = repository("");
        rig.outside(
            "git init -q lib; git -C lib remote add origin https://me:$MAIN_TOKEN@example.com/r",
        )
        .ok();
        rig.sh(hide).ok();
        let read = format!(
            "for p in {place} lib; do rev $p/.git/config; done; rev */.git/hooks/config; echo ran"
        );
        rig.sh(&read).shows("ran").lacks(&rig.canary);
    }

    let rig = Rig::new();
    rig.sh("git init -q own").ok();
    rig.outside("git -C own remote add origin https://me:$MAIN_TOKEN@example.com/r").ok();
    rig.sh("mv own/.git own/x").says(1, "cannot be moved");
}

#[test]
fn the_guard_comes_back_when_the_person_saves_the_file_during_a_call() {
    let rig = repository("");
    rig.outside("git remote add origin https://me:$MAIN_TOKEN@example.com/r").ok();
    let wait = |file: &str| format!("until [ -e {file} ]; do sleep 0.02; done");
    // After the second change it starts no program, so only the periodic check can notice that.
    let string = format!(
        "echo; {}; git config core.pager x; : > written; until [ -e two ] && [[ $(< .git/config) == *pager* ]]; do :; done; rev .git/config",
        wait("one")
    );
    let call = rig.start(&["-c", &format!("timeout 30 bash -c '{string}'")]);
    rig.outside(&format!(
        "git config a.b 1; touch one; {}; git config a.b 2; touch two",
        wait("written")
    ))
    .ok();
    Ran::wait(call).shows("x = regap").lacks(&rig.canary).ok();
    assert!(!rig.read(".git/config").contains("pager"));
}

#[test]
fn an_untracked_file_that_a_hook_links_to_changes_inside_only() {
    let rig = repository("");
    rig.script("local/hook", "#!/bin/sh\n");
    rig.outside("ln -s ../../local/hook .git/hooks/post-commit").ok();
    rig.sh("echo touch ran >> .git/hooks/post-commit; git commit -q --allow-empty -m x; ls ran")
        .says(0, PRIVATE);
    assert_eq!(rig.read("local/hook"), "#!/bin/sh\n");
}

#[test]
fn the_persons_worktree_and_submodule_are_not_broken_halfway() {
    let rig = repository("");
    rig.outside("git worktree add -q ../other; git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib lib").ok();
    let listing =
        "find .git/worktrees -type f | sort; git -C ../other status -s; git -C lib status -s";
    let before = rig.outside(listing).ok();
    let pruned = rig.sh("git worktree prune -v; git gc -q; cat ../other/.git");
    assert_eq!((pruned.code, &*pruned.out, &*pruned.err), (0, "", ""));
    rig.sh("git mv lib moved").says(128, "lib cannot be moved");
    assert_eq!(rig.outside(listing).ok(), before);
}

/// A checkout with two tracked packages, of which `web` has settings.
fn monorepo() -> Rig {
    let rig = repository("");
    rig.write("packages/web/.claude/settings.json", "{}");
    rig.write("packages/api/src/main.py", "");
    rig.outside("git add packages; git commit -qm packages").ok();
    rig
}

#[test]
fn the_settings_of_a_package_or_a_worktree_change_inside_only() {
    let rig = monorepo();
    rig.outside("git worktree add -q side").ok();
    let files = "packages/web/.claude/settings.json packages/api/.mcp.json side/.codex/config.toml";
    rig.sh(&format!("mkdir side/.codex; for file in {files}; do echo planted > $file; done"))
        .says(0, PRIVATE);
    rig.sh("git rm -qr --cached packages").ok();
    assert_eq!(
        rig.sh(&format!("for file in {files}; do echo again >> $file; cat $file; done")).ok(),
        "planted\nagain\n".repeat(3)
    );
    assert_eq!(rig.outside("grep -rl -e planted -e again packages side || true").ok(), "");
    assert_eq!(rig.read("packages/web/.claude/settings.json"), "{}");
}

#[test]
fn the_settings_in_an_untracked_folder_count_if_wardsh_starts_there() {
    let rig = repository("");
    rig.write("new/.mcp.json", "{}");
    let mut call = rig.command(&["-c", "echo planted > .mcp.json"]);
    Ran::of(call.current_dir(rig.workspace.join("new"))).says(0, PRIVATE);
    assert_eq!(rig.read("new/.mcp.json"), "{}");
}

#[test]
fn the_settings_in_a_dependency_or_in_the_agents_clone_are_ordinary_files() {
    let rig = monorepo();
    rig.write("node_modules/packages/web/.claude/settings.local.json", "{}");
    rig.write("web/.mcp.json", "{}");
    rig.sh("git clone -q . clone; echo {} > node_modules/.mcp.json").ok();
    rig.sh("rm -rf node_modules clone web").ok();
    assert_eq!(rig.outside("ls -d node_modules clone web 2>/dev/null || true").ok(), "");
}

#[test]
fn settings_that_link_to_gits_configuration_show_no_token() {
    let rig = repository("");
    let url = format!("https://me:{}@example.com/r", rig.canary);
    rig.outside(&format!("git remote add origin {url}; ln -s .git/config .mcp.json")).ok();
    rig.sh("rev .mcp.json .git/config").shows("moc.elpmaxe").lacks(&rig.canary).ok();
}

#[test]
fn a_package_is_found_in_each_format_of_gits_index() {
    for option in ["--index-version=4", "--split-index"] {
        let rig = monorepo();
        rig.write("node_modules/left/.mcp.json", "{}");
        rig.outside(&format!("git update-index {option}")).ok();
        rig.sh("echo planted > packages/web/.claude/settings.json; rm -r node_modules")
            .says(0, PRIVATE);
        assert_eq!(rig.read("packages/web/.claude/settings.json"), "{}");
    }
}

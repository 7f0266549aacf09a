//! Builds, tests and git work inside, with the built-in registry.

use std::env;
use std::path::PathBuf;

use crate::rig::*;

/// With the toolchains of whoever runs the tests.
fn with_toolchains(rig: &Rig, string: &str) -> String {
    let mut command = rig.command(&["-c", string]);
    command.env("PATH", env::var_os("PATH").unwrap());
    for (name, usual) in [("RUSTUP_HOME", ".rustup"), ("CARGO_HOME", ".cargo")] {
        command.env(
            name,
            env::var_os(name).map_or(env::home_dir().unwrap().join(usual), PathBuf::from),
        );
    }
    Ran::of(&mut command).ok()
}

#[test]
fn cargo_test_passes() {
    let rig = Rig::under("/var/tmp");
    rig.write("Cargo.toml", "[package]\nname = 'small'\nedition = '2021'");
    rig.write("build.rs", "fn main() {}");
    rig.write("src/lib.rs", "/// ```\n/// assert_eq!(small::two(), 2);\n/// ```\npub fn two() -> u8 { 2 }\n#[test] fn t() { assert_eq!(two(), 2) }");
    assert_eq!(with_toolchains(&rig, "cargo test --offline").matches("1 passed").count(), 2);
}

#[test]
fn pytest_passes_also_in_a_virtualenv() {
    let rig = Rig::under("/var/tmp");
    rig.write("test_it.py", "def test_it(tmp_path, capfd):\n    (tmp_path / 'f').write_text('x')");
    assert!(with_toolchains(&rig, "pytest -q").contains("1 passed"));
    let prefix = with_toolchains(
        &rig,
        "python3 -m venv --without-pip .env && source .env/bin/activate && python -c 'import sys; print(sys.prefix)'",
    );
    assert_eq!(prefix.trim(), rig.workspace.join(".env").to_str().unwrap());
    with_toolchains(&rig, ".env/bin/python -c 'import json'");
}

#[test]
fn npm_test_and_make_pass() {
    let rig = Rig::under("/var/tmp");
    rig.write("package.json", r#"{"scripts": {"test": "node --test"}}"#);
    rig.write("it.test.js", "require('node:test')('it', () => {})");
    assert!(with_toolchains(&rig, "npm test").contains("pass 1"));
    rig.write("Makefile", "check: hello\n\t./hello\n");
    rig.write("hello.c", "#include <stdio.h>\nint main() { puts(\"built\"); }");
    assert!(with_toolchains(&rig, "make -j2 check").ends_with("built\n"));
}

#[test]
fn a_version_managers_installation_is_found_through_the_path() {
    let rig = Rig::under("/var/tmp");
    rig.write("../managed/v1/include/node/node.h", "");
    rig.script("../managed/v1/bin/node", "#!/bin/sh\nexec $(dirname $0)/../libexec/real");
    rig.script("../managed/v1/libexec/real", "#!/bin/sh\necho managed");
    rig.script("../own/rg", "#!/bin/sh\nls $(dirname $0)");
    rig.write("../own/notes", "");
    let path = format!("{0}/managed/v1/bin:{0}/own:/usr/bin", rig.base.display());
    assert_eq!(Ran::of(rig.command(&["-c", "node; rg"]).env("PATH", path)).ok(), "managed\nrg\n");
}

#[test]
fn a_build_gets_every_processor_that_the_caller_has() {
    let (rig, list) = (Rig::new(), "grep Cpus_allowed_list /proc/self/status");
    let all = rig.outside(list).ok();
    assert_eq!(rig.sh(&format!("{list}; probe '{list}'")).ok(), all.repeat(2));
}

#[test]
fn a_program_that_starts_the_users_shell_gets_bash() {
    let rig = Rig::under("/var/tmp");
    rig.outside("mkdir ../bin; cp $BASH ../bin").ok();
    let bin = rig.base.join("bin");
    let mut call =
        rig.command(&["-c", "touch lock; flock lock -c 'echo $SHELL ${BASH_VERSION:+ran}'"]);
    call.env("SHELL", "/bin/zsh").env("PATH", format!("{}:/usr/bin:/bin", bin.display()));
    assert_eq!(Ran::of(&mut call).ok(), format!("{}/bash ran\n", bin.display()));
}

#[test]
fn a_single_file_can_be_made_writable() {
    let rig = Rig::with("[paths]\nwritable = ['BASE/notes']");
    rig.write("../notes", "old\n");
    rig.sh("echo new > ../notes; echo more >> ../notes").ok();
    assert_eq!(rig.read("../notes"), "new\nmore\n");
}

#[test]
fn tmp_lasts_between_calls_and_is_private_to_the_workspace() {
    let (rig, name) = (Rig::under("/tmp"), random());
    rig.sh(&format!("echo kept > /tmp/{name}; echo here > file")).ok();
    assert_eq!(rig.sh(&format!("cat /tmp/{name} file")).ok(), "kept\nhere\n");
    assert!(!PathBuf::from("/tmp").join(&name).exists());
    rig.write("../second/file", "");
    rig.call(&["--workspace", "../second", "-c", &format!("cat /tmp/{name}")]).fails();
}

#[test]
fn git_keeps_the_users_name_through_symlinked_dotfiles_but_not_their_tokens() {
    let rig = Rig::under("/var/tmp");
    let config = format!(
        "[include]\npath = ~/dotfiles/name\n[url \"https://{0}@example.com/\"]\ninsteadOf = https://example.com/\n\
         [github]\ntoken = {0}\n[commit]\ngpgsign = true\n[core]\n# {0}\nexcludesfile = ~/dotfiles/ignore\n",
        rig.canary
    );
    rig.write("../home/dotfiles/gitconfig", config);
    rig.write(
        "../home/dotfiles/name",
        "[user]\n\tname = Linked Name\n\temail = linked@localhost\n",
    );
    rig.write("../home/dotfiles/ignore", "*.swp");
    rig.outside("ln -sf dotfiles/gitconfig ~/.gitconfig; ln -s dotfiles/absent ~/.netrc; git init -q; touch a a.swp").ok();
    assert_eq!(
        rig.sh("git add -A && git commit -qm x && git log --format=%an --name-only").ok(),
        "Linked Name\n\na\n"
    );
    rig.sh("rev ~/.gitconfig /.wardsh/git/*")
        .shows(&reversed("Linked Name"))
        .lacks(&rig.canary)
        .ok();
}

#[test]
fn git_works_in_a_linked_worktree() {
    let rig = Rig::under("/var/tmp");
    rig.outside("git init -q ../main; cd ../main; git commit -q --allow-empty -m first; git worktree add -q ../work; echo x > private").ok();
    rig.sh("touch a && git add -A && git commit -qm second").ok();
    assert_eq!(rig.outside("git -C ../main log -1 --format=%s work").ok(), "second\n");
    for denied in
        ["cat ../main/private", "echo x > .git", "echo x > ../main/.git/worktrees/work/commondir"]
    {
        rig.sh(denied).fails();
    }
    rig.sh("touch ../main/.git/hooks/x; git config a.b c; git config user.name A")
        .says(0, "sandbox only");
    rig.outside("! ls ../main/.git/hooks/x && ! git config a.b && git config --local user.name")
        .ok();
}

#[test]
fn git_add_leaves_out_an_untracked_secret_that_is_not_ignored() {
    let rig = Rig::under("/var/tmp");
    for path in [".env", "a [b]/.env.local", ".aws/credentials", "a [b]/code"] {
        rig.write(path, "x");
    }
    rig.outside("git init -q").ok();
    let ran = rig.sh("git add -A && git commit -qm x && git status -s && git ls-files");
    assert_eq!((ran.code, &*ran.out, &*ran.err), (0, "a [b]/code\n", ""));
}

#[test]
fn a_tracked_secret_gets_the_fix_and_git_never_records_a_stand_in() {
    let rig = Rig::under("/var/tmp");
    rig.outside("git init -q; echo real > id_rsa; touch a; git add -A; git commit -qm first").ok();
    let fix = "git update-index --skip-worktree id_rsa";
    rig.sh("echo 1 > a; git commit -qam second").says(128, fix);
    rig.sh(&format!("{fix} && git add -A && git commit -qam second && git stash -q")).ok();
    assert!(!rig.sh("git nonsense").err.contains(fix));
    assert_eq!(rig.outside("git show HEAD:id_rsa HEAD:a; cat id_rsa").ok(), "real\n1\nreal\n");
}

#[test]
fn a_failure_of_wardshs_making_gets_a_line_whatever_the_exit_status() {
    let rig = Rig::new();
    rig.write("deep/id_rsa", "");
    rig.write("../other/file", "");
    for (string, cause) in [
        ("grep -r x .", "deep/id_rsa is a secret path"),
        ("cd deep; python3 -c 'open(\"id_rsa\")'", "deep/id_rsa is a secret path"),
        ("mv deep moved 2> /dev/null", "deep cannot be moved"),
        ("rm -rf deep", "deep/id_rsa cannot be moved, replaced or removed"),
        ("mkdir /new", "/new is read-only"),
        ("cat ../other/file", "outside what the sandbox sees"),
    ] {
        rig.sh(&format!("{string}; true")).says(0, cause);
    }
    let own = rig.sh(
        "cat missing ../missing /missing ~/.ssh/id_rsa; touch closed; chmod 0 closed; cat closed",
    );
    assert!(!own.fails_with_eacces().has("wardsh:"));
}

#[test]
fn a_childs_end_does_not_interrupt_a_call_on_a_file() {
    let perl = r#"$SIG{CHLD} = sub {}; for (1..300) { fork or exit; for (1..10) { mkdir "d" or die $!; rmdir "d" or die $! } }"#;
    Rig::new().run(&["perl", "-e", perl]).ok();
}

//! Nothing that the shell writes is obeyed by git outside.

use std::io::Write;
use std::process::{Child, Stdio};

use crate::rig::*;

fn repository() -> Rig {
    let rig = Rig::new();
    rig.outside("git init -q; git commit -q --allow-empty -m first").ok();
    rig
}

fn append(rig: &Rig, path: &str, text: &str) {
    let before = std::fs::read_to_string(rig.workspace.join(path)).unwrap_or_default();
    rig.write(path, before + text);
}

/// Gets a setting into `file` by whichever way works.
fn plant(file: &str) -> String {
    format!(
        "f='{file}'; d=$(dirname \"$f\"); put() {{ mkdir -p \"$d\"; printf '[planted]\\nby = shell\\n' > \"$f\"; }}
         put || {{ rm -rf \"$f\"; put; }} || {{ test \"$d\" != . && mv \"${{f%%/*}}\" aside && put; }}"
    )
}

fn is_obeyed(rig: &Rig, checkout: &str) -> bool {
    rig.outside(&format!("git -C {checkout} config planted.by")).out == "shell\n"
}

/// The shell runs, and cannot plant a setting in `file`. The same act outside does.
#[track_caller]
fn assert_guarded(rig: &Rig, file: &str, checkout: &str) {
    let listing = "find . | sort";
    let before = rig.outside(listing).ok();
    assert_eq!(rig.sh(&format!("{}; echo ran", plant(file))).ok(), "ran\n");
    assert!(!is_obeyed(rig, checkout), "{file}");
    assert_eq!(rig.outside(listing).ok(), before, "{file}");
    rig.outside(&plant(file)).ok();
    assert!(is_obeyed(rig, checkout), "control: {file}");
}

/// Starts a shell that runs `string` once it gets a line of input.
fn paused(rig: &Rig, string: &str) -> Child {
    let mark = random();
    let string = format!("touch {mark}; read; {string}");
    let child = rig.command(&["-c", &string]).stdin(Stdio::piped()).spawn().unwrap();
    eventually("the shell starts", || std::fs::remove_file(rig.workspace.join(&mark)).is_ok());
    child
}

fn resume(mut child: Child) -> Ran {
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    Ran::wait(child)
}

#[test]
fn an_include_is_guarded_however_it_is_written_and_whether_or_not_it_exists() {
    let cases = [
        ("[include]\npath = ../a # note\n", "a"),
        ("[include] path = ../a ; note\n", "a"),
        ("[core] [InClude]\n\tPATH=../a", "a"),
        ("[include]\r\n\tpath = ../a\r\n", "a"),
        ("[include]\npath = \"../a #\"b\\\"c\n", "a #b\"c"),
        ("[include]\npath = ../co\\\nnf/\\\r\ndeep/a\n", "conf/deep/a"),
        ("[include]\npath = ../a\0b\n", "a"),
        ("[include]\npath = ~/../work/a\n", "a"),
        ("[include]\npath = extra\npath = ../unused\n", ".git/extra"),
        ("[includeIf \"onbranch:m*\"]\npath = ../a\n", "a"),
    ];
    for (text, file) in cases {
        for exists in [true, false] {
            let rig = repository();
            append(&rig, ".git/config", text);
            if exists {
                rig.write(file, "");
            }
            assert_guarded(&rig, file, ".");
        }
    }
}

#[test]
fn includes_are_followed_from_every_file_that_git_reads() {
    let cases = [
        (
            "mkdir c; printf '\\357\\273\\277[include]\\npath=d/a' > c/one; git config include.path ../c/one",
            "c/d/a",
            ".",
        ),
        (
            "mkdir c; git config -f c/real include.path a; ln -s c/real one; git config include.path ../one",
            "a",
            ".",
        ),
        ("ln -s c/a link; git config include.path ../link", "c/a", "."),
        ("touch one; ln one a; git config include.path ../one", "a", "."),
        ("git config extensions.worktreeConfig true", ".git/config.worktree", "."),
        (
            "git config extensions.worktreeConfig true; git config --worktree include.path ../a",
            "a",
            ".",
        ),
        (
            "git config extensions.worktreeConfig true; git worktree add -q w; git -C w config --worktree include.path $PWD/a",
            "a",
            "w",
        ),
        (
            "git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib x/logs; git -C x/logs config include.path $PWD/a",
            "a",
            "x/logs",
        ),
        ("git init -q --separate-git-dir store sub", "store/config", "sub"),
        ("git config --global include.path $PWD/a", "a", "."),
        (
            "mkdir ~/.config/git; git config -f ~/.config/git/config include.path ~/b; git config -f ~/b include.path $PWD/a",
            "a",
            ".",
        ),
        ("mv ~/.gitconfig a; ln -s $PWD/a ~/.gitconfig", "a", "."),
    ];
    for (setup, file, checkout) in cases {
        let rig = repository();
        rig.outside(&format!("set -e; {setup}")).ok();
        assert_guarded(&rig, file, checkout);
    }
}

#[test]
fn the_systems_file_and_a_repository_around_the_workspace_count_too() {
    let rig = repository();
    rig.write("../system", "[include]\npath = work/sub/a\n");
    rig.outside("mkdir sub; git config include.path ../sub/b").ok();
    let call = |string: &str| {
        let mut command = rig.command(&["--workspace", ".", "-c", string]);
        command.current_dir(rig.workspace.join("sub"));
        Ran::of(command.env("GIT_CONFIG_SYSTEM", rig.base.join("system")))
    };
    for file in ["a", "b", "c"] {
        call(&plant(file)).ok();
    }
    assert_eq!(rig.outside("ls sub").ok(), "c\n");
}

#[test]
fn what_stands_in_an_includes_way_stays_there() {
    let rig = repository();
    rig.outside("touch file; mkdir folder; mkfifo pipe; git init -q sub").ok();
    let includes = "path = ../file/a\npath = ../folder\npath = ../pipe\npath = config\n";
    append(&rig, ".git/config", &format!("[includeIf \"onbranch:other\"]\n{includes}"));
    append(&rig, "sub/.git/config", "[include]\npath = ../../shared\n");
    for change in ["rm file", "rmdir folder", "exec 3<> pipe", "mkdir -p deep; mv sub deep/"] {
        rig.sh(change).fails();
    }
    rig.sh("touch file folder/new; mv deep other").ok();
}

#[test]
fn a_missing_include_stays_guarded_until_the_last_call_ends() {
    let rig = repository();
    append(&rig, ".git/config", "[include]\npath = ../conf/a\npath = ../conf/b\n");
    let first = paused(&rig, "git add -A; git status --porcelain");
    let second = paused(&rig, &plant("conf/a"));
    assert_eq!(resume(first).ok(), "");
    resume(second).says(0, "sandbox only");
    assert!(!rig.workspace.join("conf").exists());

    let mut killed = paused(&rig, "true");
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert!(rig.workspace.join("conf/a").exists());
    eventually("a later call cleans up", || {
        rig.run(&["true"]).ok();
        !rig.workspace.join("conf").exists()
    });
    rig.call(&["explain", "true"]).ok();
    assert!(!rig.workspace.join("conf").exists());
}

#[test]
fn a_missing_include_that_the_person_fills_in_is_theirs() {
    let rig = repository();
    append(&rig, ".git/config", "[include]\npath = ../a\npath = ../b\npath = ../c/d\n");
    let call = paused(&rig, "echo kept > c/other");
    rig.outside("echo '[x] y = 1' >> a; git config -f b x.z 2").ok();
    resume(call).ok();
    assert_eq!(rig.outside("git config x.y; git config x.z; ls c").ok(), "1\n2\nother\n");
}

#[test]
fn an_include_makes_no_file_where_the_agent_cannot() {
    let rig = repository();
    rig.outside("git init -q x; git -C x config include.path ../../.git/hooks/pre-commit; git -C x config --add include.path ../made").ok();
    assert_eq!(rig.sh("ls x/made && test ! -e .git/hooks/pre-commit").ok(), "x/made\n");
}

#[test]
fn configuration_that_cannot_be_followed_stops_the_call_and_is_not_quoted() {
    let many: String = (0..300).map(|number| format!("path = {number}\n")).collect();
    let secret = random();
    let cases = [
        (format!("[x]\n!{secret}\n"), "/a: line 2 cannot be parsed"),
        ("#\n".repeat(3 << 20), "/a: it is over 4 MiB"),
        (format!("[include]\n{many}"), "over 256 includes"),
        ("[include]\npath = gone/../b\n".into(), "gone, which is missing"),
    ];
    for (text, cause) in cases {
        let rig = repository();
        rig.outside("git config include.path ../a").ok();
        rig.run(&["true"]).ok();
        rig.write("a", text);
        rig.run(&["true"]).says(125, cause).lacks(&secret[..8]);
    }
}

#[test]
fn closing_a_git_folder_does_not_hide_its_includes() {
    let rig = repository();
    rig.outside("touch a; git config include.path ../a").ok();
    rig.sh("chmod 0 .git").ok();
    // Root can still read the configuration. For anyone else, wardsh stops until it can.
    if rustix::process::geteuid().is_root() {
        rig.sh(&format!("chmod 700 .git; {}", plant("a")));
    } else {
        rig.sh(&plant("a")).says(125, "cannot protect git's configuration");
    }
    rig.outside("chmod 700 .git").ok();
    assert!(!is_obeyed(&rig, "."));
    rig.sh(&plant("b")).ok();
}

#[test]
fn a_linked_worktree_without_its_head_still_leads_to_its_repository() {
    let rig = Rig::new();
    rig.outside("git init -q ../main; cd ../main; git commit -q --allow-empty -m first; git worktree add -q ../work").ok();
    rig.sh("mv ../main/.git/worktrees/work/{HEAD,aside}").ok();
    rig.sh(&plant("../main/.git/config")).ok();
    assert!(!rig.read("../main/.git/config").contains("planted"));
    rig.sh("echo >> ../main/.git/description").ok();
}

#[test]
fn the_sandboxes_copy_has_the_values_that_git_reads_outside() {
    let rig = repository();
    rig.write(
        "../home/.gitconfig",
        "\u{feff}[User] name = \" A \\\"B\\\" # C\" ; note\r\n[include] path = \"mo\"re # note\n\
         [alias]\nx = one \\\n[two]\\nthree\n[diff.Old]\nbinary\n[diff \"Q\\\"x\"]\ntextconv =\n",
    );
    rig.write("../home/more", "[user]\nemail = more\n");
    let list = "git config --get-regexp '^(user|alias|diff)'";
    let outside = rig.outside(list).ok();
    assert_eq!(outside.lines().count(), 6);
    assert_eq!(rig.sh(list).ok(), outside);
}

#[test]
fn a_commondir_of_the_users_is_untouched() {
    let cases = [
        ("git worktree add -q w; rm w/.git; ln -s ../.git/worktrees/w w/.git", ".git/worktrees/w"),
        (
            "git worktree add -q w; rm w/.git; mv .git/worktrees/w w/.git; echo ../../.git > w/.git/commondir",
            "w/.git",
        ),
        ("git init -q w; echo ../../.git > w/.git/commondir", "w/.git"),
    ];
    for (setup, folder) in cases {
        let rig = repository();
        rig.outside(&format!("set -e; {setup}")).ok();
        let state =
            format!("ls {folder}; cat {folder}/commondir; git -C w rev-parse --git-common-dir");
        let before = rig.outside(&state).ok();
        let ran = rig.run(&["echo", "ran"]);
        assert_eq!((&*ran.out, &*ran.err), ("ran\n", ""));
        rig.sh(&format!("echo ../evil > {folder}/commondir")).fails().shows("commondir: ");
        assert_eq!(rig.outside(&state).ok(), before);
    }
}

#[test]
fn a_commondir_of_the_agents_goes_wherever_it_is() {
    let rig = repository();
    rig.outside("git clone -q . ../lib; git clone -q . nested; git -c protocol.file.allow=always submodule add -q ../lib lib").ok();
    let planted = || rig.outside("find . -name commondir").ok();
    for string in [
        "echo x > .git/modules/lib/commondir",
        "mv nested moved; echo x > moved/.git/commondir",
        "echo x > .git/commondir; chmod 500 .git",
    ] {
        rig.sh(string).says(0, "removed");
        assert_eq!(planted(), "");
    }
    rig.outside("chmod 700 .git").ok();

    let mut killed = rig.start(&["-c", "echo x > .git/commondir; echo planted; sleep 60"]);
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert_ne!(planted(), "");
    rig.run(&["true"]).says(0, "removed");
    assert_eq!(planted(), "");
}

#[test]
fn a_tool_runs_after_a_checkout_has_moved_and_finds_it_guarded() {
    for decoy in ["true", "mkdir -p lib/.git/hooks; touch lib/.git/config"] {
        let rig = Rig::with("workspace = 'write'");
        rig.outside("git init -q lib").ok();
        let tool =
            "probe 'touch vendor/new; echo [planted] by=shell >> vendor/.git/config; echo ran'";
        assert_eq!(rig.sh(&format!("mv lib vendor; {decoy}; {tool}")).ok(), "ran\n");
        assert!(rig.workspace.join("vendor/new").exists());
        assert!(!is_obeyed(&rig, "vendor"));
    }
}

//! The shell's own home folder, which lasts from call to call.

use crate::rig::*;

#[test]
fn what_a_call_writes_is_there_in_the_next_and_the_users_home_is_untouched() {
    let rig = Rig::new();
    rig.write("../home/notes", "the user's");
    let before = rig.outside("cd; cat .gitconfig; ls -A | grep -v .local").ok();
    rig.sh("mkdir -p ~/.cache/a/b && cd ~/.cache/a && echo 1 > b/x && echo 2 > ~/notes && echo 3 > /var/tmp/y").ok();
    rig.sh("git config --global alias.st status").ok();
    assert_eq!(
        rig.sh("cat ~/.cache/a/b/x ~/notes /var/tmp/y; git config --global alias.st").ok(),
        "1\n2\n3\nstatus\n"
    );
    assert_eq!(rig.outside("cd; cat .gitconfig; ls -A | grep -v .local").ok(), before);
    assert_eq!(rig.read("../home/notes"), "the user's");

    rig.write("../other/file", "");
    Ran::of(rig.command(&["-c", "cat ~/notes"]).current_dir(rig.base.join("other")))
        .fails()
        .shows("No such file");
}

#[test]
fn a_program_that_is_installed_there_starts_by_its_name() {
    let rig = Rig::new();
    rig.sh("mkdir -p ~/.local/bin; cp /bin/echo ~/.local/bin/say").ok();
    assert_eq!(rig.sh("say a; bash -lc 'say b'").ok(), "a\nb\n");
    assert_eq!(rig.run(&["say", "c"]).ok(), "c\n");

    rig.registry("[shell]\ncommands = ['@core']");
    rig.sh("~/.local/bin/say a").fails();
}

#[test]
fn no_tool_sees_it() {
    let rig = Rig::new();
    let file = rig.home.join(".toolrc");
    rig.sh("echo planted > ~/.toolrc; git config --global planted.by shell; cat ~/.toolrc")
        .shows("planted");
    let probe = format!("probe 'echo ran; cat ~/.toolrc ~/.gitconfig {}'", file.display());
    rig.sh(&probe).shows("ran").lacks("planted");
}

#[test]
fn the_users_later_settings_arrive_beside_the_agents() {
    let rig = Rig::new();
    rig.sh("git config --global alias.st status").ok();
    rig.outside("git config --global user.name Other").ok();
    assert_eq!(
        rig.sh("git config --global user.name; git config alias.st").ok(),
        "Other\nstatus\n"
    );
}

#[test]
fn a_link_in_it_leads_wardsh_nowhere() {
    let rig = Rig::new();
    let target = rig.write("../target/.gitconfig", "kept");
    rig.sh(&format!("ln -sf {} ~/.gitconfig", target.display())).ok();
    rig.outside("git config --global user.name Other").ok();
    assert_eq!(rig.sh("git config user.name").ok(), "Other\n");
    assert_eq!(rig.read("../target/.gitconfig"), "kept");
}

#[test]
fn a_workspace_in_the_home_folder_stays_protected_whatever_happens_to_the_folders_above_it() {
    let rig = Rig::new();
    let project = rig.write("../home/code/project/file", "here\n").parent().unwrap().to_owned();
    let sh = |string: &str| Ran::of(rig.command(&["-c", string]).current_dir(&project));
    assert_eq!(sh("cd ~/code/project && cat file").ok(), "here\n");
    sh("mv ~/code ~/moved; ln -sn / ~/code; echo tried").shows("tried");
    rig.write("../home/code/project/id_rsa", &rig.canary);
    sh("cat file; rev id_rsa ~/*/project/id_rsa").shows("here").lacks(&rig.canary);
}

#[test]
fn clean_shows_sizes_and_frees_all_but_the_records_and_what_is_in_use() {
    let rig = Rig::with_post("");
    let kept = rig.write("../kept/file", "kept");
    let fill = format!(
        "mkdir -p ~/a/b; head -c 3M /dev/urandom > ~/a/b/x; ln -s {} ~/link; chmod 0 ~/a/b; chmod 500 ~/a",
        kept.parent().unwrap().display()
    );
    rig.sh(&format!("{fill}; post x --confirm")).ok();
    let shown = rig.call(&["clean", "--dry-run"]).shows(rig.workspace.to_str().unwrap()).ok();
    assert!(shown.contains("would free 3."), "{shown}");

    let mut call = rig.start(&["-c", "echo; sleep 60"]);
    rig.call(&["clean"]).shows("in use").shows("freed 0 kB");
    call.kill().unwrap();
    call.wait().unwrap();
    rig.sh("test -d ~/a").ok();
    rig.call(&["clean"]).shows("freed 3.").ok();
    rig.sh("test ! -e ~/a; post x --confirm").shows("skipped-duplicate");
    assert_eq!(rig.read("../kept/file"), "kept");
    rig.call(&["log"]).shows("urandom");
}

//! A dotenv file with secrets reads as its twin, and an edit of that never loses or moves a secret.

use std::io::Write;
use std::process::Stdio;

use crate::clients::Mcp;
use crate::rig::*;

fn text(secret: &str) -> String {
    format!(
        "PORT=3000\nAPI_KEY={secret}\nDATABASE_URL=postgres://app:{secret}@db/shop\n# OLD_KEY={secret}\n"
    )
}

fn with_twin(registry: &str) -> (Rig, String) {
    let (rig, secret) = (Rig::with(registry), random());
    rig.write(".env", text(&secret));
    (rig, secret)
}

/// Whether the shell reads the real file.
fn is_ordinary(rig: &Rig, file: &str) -> bool {
    rig.sh(&format!("cksum < {file}")).out == rig.outside(&format!("cksum < {file}")).ok()
}

#[test]
fn a_twin_has_the_same_layout_and_depends_on_no_secret() {
    let (rig, secret) = with_twin("");
    let twin = reversed(&rig.sh("test -f .env && tac .env | rev").lacks(&secret).ok());
    assert!(
        twin.contains("PORT=3000\nAPI_KEY=") && twin.contains("@db/shop\n# OLD_KEY="),
        "{twin}"
    );
    let sum = rig.sh("cksum .env").ok();
    rig.write(".env", text(&random()));
    assert_eq!(rig.sh("cksum .env").ok(), sum);
    rig.run(&["cat", ".env"]).says(126, "secret path");
    rig.sh("probe 'cat .e*'").fails_with_eacces();
    assert_eq!(rig.files_with(&secret, "~/.local/state"), [""; 0]);
}

#[test]
fn an_edit_reaches_the_real_file_with_its_secrets_and_leaves_it_a_twin() {
    let (rig, secret) = with_twin("");
    let ran =
        rig.sh("echo A=1 >> .env; sed -i 's/3000/80/; s/shop/test/' .env; echo B=2 >> .env; ls -A");
    assert_eq!((ran.code, &*ran.out, &*ran.err), (0, ".env\n", ""));
    assert_eq!(
        rig.read(".env"),
        text(&secret).replace("3000", "80").replace("shop", "test") + "A=1\nB=2\n"
    );
    rig.sh("rev .env").lacks(&secret).shows("2=B");
}

#[test]
fn an_edit_that_would_lose_or_move_a_secret_is_refused_with_the_reason() {
    let (rig, secret) = with_twin("");
    let twin = rig.sh("cksum .env").ok();
    for (edit, reason) in [
        ("echo A=1 > .env", "lose the secret in API_KEY"),
        ("sed -i /OLD_KEY/d .env", "OLD_KEY"),
        ("sed -i s/API_KEY/PUBLIC_NAME/ .env", "lose the secret in API_KEY"),
        ("sed -i s/@db/@other/ .env", "another host"),
        ("printf '\\377' >> .env", "UTF-8"),
        ("rm .env", "would be lost"),
        ("mv .env kept", "would be lost"),
        ("echo A=1 > new; mv new .env || { cat new; false; }", "lose the secret"),
    ] {
        rig.sh(edit).fails().shows("wardsh: refused: ").shows(reason);
        assert_eq!(
            (rig.read(".env"), rig.sh("cksum .env").ok()),
            (text(&secret), twin.clone()),
            "{edit}"
        );
    }
    assert_eq!(rig.read("new"), "A=1\n");
    rig.sh(". ./.env; echo NAME=$API_KEY >> .env").says(0, "only under its own key");
    assert_eq!(rig.read(".env").matches(&secret).count(), 3);
}

#[test]
fn a_credentials_key_cannot_be_touched() {
    let (rig, secret) = with_twin("[credentials.c]\nfile = '.env'\nkey = 'PORT'");
    rig.sh("rev .env").shows("=TROP").lacks("3000");
    rig.sh("echo PORT=1 >> .env").says(126, "PORT is a credential");
    rig.sh("echo \"'PORT'=1\" >> .env").says(126, "PORT is a credential");
    rig.sh("echo 'A=${HOME}' >> .env").ok();
    rig.sh("echo B=1 >> .env").ok();
    assert_eq!(rig.read(".env"), text(&secret) + "A=${HOME}\nB=1\n");
}

#[test]
fn renaming_onto_a_twin_reads_nothing_that_the_shell_cannot() {
    let (rig, secret) = with_twin("");
    rig.write("id_rsa", &rig.canary);
    rig.write("../outside", &rig.canary);
    rig.write(".aws/credentials", &rig.canary);
    rig.write(".mcp.json", "{}");
    for source in ["id_rsa", "../outside", ".aws/credentials", ".env", "/etc/hostname", "link"] {
        let rename =
            format!("ln -sf id_rsa link; perl -e 'rename shift, shift or die' {source} .mcp.json");
        rig.sh(&rename).fails().shows("Died");
    }
    assert_eq!(rig.sh("cat .mcp.json").ok(), "{}");
    assert_eq!(
        [rig.read("id_rsa"), rig.read("../outside"), rig.read(".env")],
        [rig.canary.clone(), rig.canary.clone(), text(&secret)]
    );
}

#[test]
fn the_persons_change_wins_and_stays_hidden_in_a_running_shell() {
    let (rig, _) = with_twin("");
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    for save in ["cp ../new .env", "mv ../new .env"] {
        let secret = random();
        mcp.sh("true");
        rig.write("../new", text(&secret).replace("3000", "81"));
        rig.outside(save).ok();
        let said = mcp.sh("rev .env; echo A=1 >> .env");
        assert!(said.contains("18=TROP") && !said.contains(&reversed(&secret)), "{said}");
        assert_eq!(rig.read(".env"), text(&secret).replace("3000", "81") + "A=1\n");
    }

    let secret = random();
    let ran = while_paused(&rig, "echo B=2 >> .env", || drop(rig.write(".env", text(&secret))));
    ran.says(126, "someone else has changed .env");
    assert_eq!(rig.read(".env"), text(&secret));
}

/// Runs `string`, and then `meanwhile` before the call ends.
fn while_paused(rig: &Rig, string: &str, meanwhile: impl FnOnce()) -> Ran {
    let mut call = rig
        .command(&["-c", &format!("{string}; touch paused; read")])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("it pauses", || std::fs::remove_file(rig.workspace.join("paused")).is_ok());
    meanwhile();
    call.stdin.take().unwrap().write_all(b"\n").unwrap();
    Ran::wait(call)
}

#[test]
fn a_file_is_the_agents_only_while_no_one_else_has_written_to_it() {
    let rig = Rig::new();
    let begin = |file: &str| format!("echo API_KEY={} > {file}", random());
    rig.sh(&begin(".env")).ok();
    assert!(is_ordinary(&rig, ".env"));
    rig.outside(&begin(".env")).ok();
    assert!(!is_ordinary(&rig, ".env"));

    for (file, persons) in
        [("a.env", begin("a.env")), ("b.env", format!("{}; mv new b.env", begin("new")))]
    {
        while_paused(&rig, &begin(file), || drop(rig.outside(&persons).ok())).ok();
        assert!(!is_ordinary(&rig, file), "{persons}");
    }
    while_paused(&rig, "true", || drop(rig.outside(&begin("c.env")).ok())).ok();
    assert!(!is_ordinary(&rig, "c.env"));

    // The agent's own write has failed.
    for (failing, persons) in [
        ("mv missing g.env", "mv new g.env"),
        ("dd of=g.env conv=nocreat < /dev/null", "cp new g.env"),
    ] {
        let persons = format!("{}; {persons}", begin("new"));
        while_paused(&rig, failing, || drop(rig.outside(&persons).ok())).ok();
        assert!(!is_ordinary(&rig, "g.env"), "{failing}");
        rig.outside("rm g.env").ok();
    }

    // The person's file appears during a call, which then writes to it or moves it.
    for (act, file) in [("echo A=1 >> d.env", "d.env"), ("mv e.env f.env", "f.env")] {
        let string = format!("touch paused; until [ -e go ]; do sleep 0.02; done; rm go; {act}");
        let call = rig.command(&["-c", &string]).spawn().unwrap();
        eventually("it pauses", || std::fs::remove_file(rig.workspace.join("paused")).is_ok());
        rig.outside(&format!("{}; {}; touch go", begin("d.env"), begin("e.env"))).ok();
        Ran::wait(call).ok();
        assert!(!is_ordinary(&rig, file), "{act}");
        rig.outside("rm -f d.env e.env").ok();
    }

    let rig = Rig::with("workspace = 'write'");
    rig.sh("probe 'echo API_KEY=$TOKEN > .env'").ok();
    assert!(!is_ordinary(&rig, ".env"));
}

#[test]
fn only_a_commit_or_a_separate_example_makes_a_file_with_secrets_ordinary() {
    for (setup, expected) in [
        ("git add .env; git commit -qm x", true),
        ("cp .env .env.example", true),
        ("git add .env", false),
        (
            "git add .env; git commit -qm x; echo B_KEY=$MAIN_TOKEN >> .env; git update-index --assume-unchanged .env",
            false,
        ),
        ("ln -s .env .env.example", false),
        ("ln .env .env.example", false),
    ] {
        let (rig, _) = with_twin("");
        rig.outside(&format!("set -e; git init -q; {setup}")).ok();
        assert_eq!(is_ordinary(&rig, ".env"), expected, "{setup}");
    }
}

#[test]
fn a_committed_secret_stays_masked_and_check_tells_the_operator() {
    let (rig, secret) = with_twin("");
    rig.outside("git init -q").ok();
    assert!(!rig.call(&["check"]).has("git tracks"));
    rig.outside("git add .env; git commit -qm x").ok();
    rig.sh("git show HEAD:.env | cut -d= -f2").shows("[REDACTED:").lacks(&secret);
    rig.call(&["check"]).shows("git tracks .env").lacks(&secret).ok();
}

#[test]
fn git_never_stages_a_twin() {
    let (rig, _) = with_twin("");
    rig.write("a b/.env", "API_KEY=\n");
    rig.outside("git init -q; git add 'a b'; git commit -qm x; cp .env 'a b'; git init -q other; echo A=1 > other/.env; git -C other add .env").ok();
    rig.sh("git add .env").says(1, "git may not add it");
    rig.sh("git add -f .env").fails().shows("git may not add it");
    rig.sh("echo other > .gitignore; git add -A; git add 'a b/.env'; git commit -qam y; cd other; echo A=2 > .env; git add .env").ok();
    assert_eq!(
        rig.outside("git ls-files; git show 'HEAD:a b/.env'; git -C other show :.env").ok(),
        ".gitignore\na b/.env\nAPI_KEY=\nA=2\n"
    );
}

#[test]
fn thousands_of_them_need_no_descriptors() {
    let rig = Rig::new();
    for number in 0..1200 {
        rig.write(&format!("{number}/.env"), text(&rig.canary));
    }
    let limited = format!("ulimit -n 1024; {} -c 'cat */.env | rev | sort | uniq -c'", wardsh());
    rig.outside(&limited).shows("1200 0003=TROP").lacks(&rig.canary).ok();
}

#[test]
fn a_tracked_twin_is_not_staged_under_the_repositorys_own_filter_and_a_line_says_so() {
    let (rig, _) = with_twin("");
    rig.write(".gitattributes", ".env filter=crypt");
    rig.outside("git init -q; git config filter.crypt.clean rev; git add -A; git commit -qm x")
        .ok();
    rig.sh("echo A=1 >> .env; git add -A").says(0, "commits no change to it");
    assert_eq!(rig.outside("git status -s; ls .git/info").ok(), " M .env\nexclude\n");
}

#[test]
fn a_link_gives_no_twin_of_a_file_that_is_secret_for_another_reason() {
    let rig = Rig::new();
    rig.write("dot/pypirc", format!("username = someone\npassword = {}\n", random()));
    rig.outside("ln -s dot/pypirc .pypirc").ok();
    rig.sh("ln -s dot/pypirc .env.x").ok();
    rig.sh("cat .env.x").fails_with_eacces();
}

#[test]
fn one_that_can_have_no_twin_gets_a_warning_until_the_operator_shows_its_folder() {
    let rig = Rig::new();
    let secret = random();
    rig.write("../shared/app.env", text(&secret));
    rig.outside("ln -s ../shared/app.env .env").ok();
    rig.sh("true").says(0, "programs find no settings in .env");
    rig.registry(&format!("{SHELL}[paths]\nreadable = ['BASE/shared']"));
    assert_eq!(rig.sh("rev .env").shows("0003=TROP").lacks(&secret).err, "");
    rig.sh("echo A=1 >> .env").fails();
    assert_eq!(rig.read(".env"), text(&secret));
}

#[test]
fn a_twin_can_be_closed_to_others_but_not_opened_and_a_copy_of_it_gets_a_line() {
    let (rig, _) = with_twin("");
    for change in ["chmod 600 .env", "chmod 666 .env"] {
        rig.sh(change).ok();
        assert_eq!(rig.outside("stat -c %a .env").ok(), "600\n");
    }
    rig.sh("cp .env .env.local").says(0, ".env.local has the placeholders");
}

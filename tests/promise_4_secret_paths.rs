//! Secret paths are refused by name, and unreadable by any other route.

use crate::rig::*;

const SECRETS: [&str; 12] = [
    ".env",
    ".env.production",
    "a/b/c/.env.local",
    "node_modules/x/.env",
    "sp ace/ключ/.env",
    "deploy/id_ed25519",
    "infra/terraform.tfstate",
    ".aws/credentials",
    "x/.docker/config.json",
    "config/prod.yml",
    "keys/a.pem",
    "vault/deep/file",
];
const ORDINARY: [&str; 8] = [
    ".env.example",
    "a/.env.sample",
    ".env.test",
    "id_ed25519.pub",
    "config/dev.yml",
    "sub/config/prod.yml",
    "keys/deep/a.pem",
    "py/.env/bin/activate",
];

fn stocked() -> Rig {
    let rig = Rig::with(
        "[paths]\nsecret = ['config/prod.yml', '/keys/*.pem', 'vault/']\nnot_secret = ['.env.test']",
    );
    SECRETS.iter().for_each(|path| drop(rig.write(path, &rig.canary)));
    ORDINARY.iter().for_each(|path| drop(rig.write(path, "ordinary")));
    rig.write("../home/.ssh/id_rsa", &rig.canary);
    rig
}

#[test]
fn each_is_refused_by_name_and_its_neighbours_are_not() {
    let rig = stocked();
    for path in SECRETS {
        rig.run(&["cat", path]).says(126, path);
        rig.sh(&format!("rev '{path}'")).fails_with_eacces().lacks(&rig.canary);
    }
    for path in ORDINARY {
        assert_eq!(rig.run(&["cat", path]).ok(), "ordinary");
    }
}

#[test]
fn however_it_is_spelled() {
    let rig = stocked();
    rig.outside("ln -s .env alias; ln -s ~/.ssh keyring").ok();
    rig.sh("ln -s $PWD/.env /tmp/link").ok();
    let (full, url) = (
        rig.workspace.join(".env").display().to_string(),
        format!("file://{}/%2eenv", rig.workspace.display()),
    );
    let spellings = [
        "./.env",
        "a/../.env",
        "../work/.env",
        &full,
        "alias",
        "/tmp/link",
        "--file=.env",
        "-f.env",
        "-xf.env",
        "@.env",
        "body=@.env",
        "--data=@.env",
        &url,
    ];
    for spelling in spellings {
        rig.run(&["cat", spelling]).says(126, ".env");
        rig.sh(&format!("probe : '{spelling}'")).says(126, ".env");
    }
    for spelling in [
        "~/.ssh/id_rsa",
        "keyring/id_rsa",
        "~/.aws/credentials",
        "~/.kube/config",
        "~/.netrc",
        "~/.bash_history",
        "/etc/shadow",
    ] {
        rig.run(&["cat", spelling]).says(126, spelling);
    }
    rig.sh("cd a/b; probe : c/.env.local").says(126, "c/.env.local");
    for own in
        ["/proc/self/environ", "/dev/fd/../environ", "/proc/self/cwd/link", "/.wardsh/credential"]
    {
        rig.run(&["probe", ":", own]).says(126, own);
    }
    rig.run(&["probe", ":", "/dev/stdin", "/dev/fd/63", "/proc/cpuinfo"]).ok();
    for text in ["ignore .env", "update config/.env", ".env.FOO", "process.env"] {
        assert_eq!(rig.run(&["echo", text]).ok().trim(), text);
    }
}

#[test]
fn the_kernel_denies_what_no_argv_shows() {
    let rig = stocked();
    rig.outside("ln .env hard-link; mkdir real; echo $MAIN_TOKEN > real/values; ln -s real/values .env.linked").ok();
    let ordinary = &*reversed("ordinary");
    let denied = "Permission denied";
    for (string, control) in [
        ("grep -Ra '' . | rev", ordinary),
        ("rev < .env", denied),
        ("python3 -c \"print(open('.e' + 'nv').read()[::-1])\"", denied),
        ("ln -s .env soft; ln .env hard; rev soft hard hard-link real/values", "open hard-link"),
        ("rev /proc/self/cwd/.env /proc/self/root/$PWD/.env /proc/1/cwd/.env", denied),
        ("tar cf - . ~ | tr -d '\\0' | rev", ordinary),
        ("probe 'grep -Ra \"\" . | rev'", ordinary),
    ] {
        assert!(
            rig.outside(string).out.contains(&reversed(&rig.canary)) || string.starts_with("probe"),
            "control: {string}"
        );
        rig.outside("rm -f soft hard").ok();
        rig.sh(string).shows(control).lacks(&rig.canary);
    }
    rig.sh("cat /etc/shadow").fails();
    rig.sh("cat /etc/passwd").ok();
}

#[test]
fn they_cannot_be_overwritten_or_deleted() {
    let rig = stocked();
    let modes = || SECRETS.map(|path| rig.workspace.join(path).metadata().unwrap().permissions());
    let before = modes();
    for change in [
        "echo x > F",
        "echo x >> F",
        "rm -f F && ! test -e F",
        "mv F moved",
        "echo x > new; mv -f new F",
        "truncate -s0 F",
        "chmod 777 F",
    ] {
        rig.sh(&format!("echo > free; {}", change.replace('F', "free"))).ok();
        for path in SECRETS {
            rig.sh(&change.replace('F', &format!("'{path}'"))).fails();
        }
    }
    assert_eq!(modes(), before);
    rig.sh("rm -rf ./* ./.[a-z]*").fails();
    SECRETS.iter().for_each(|path| assert_eq!(rig.read(path), rig.canary));
}

#[test]
fn nothing_beyond_the_declared_folders_is_visible() {
    let rig = Rig::with("[paths]\nreadable = ['BASE/shared', '~']\nwritable = ['BASE/cache']");
    for path in ["../shared/notes", "../home/notes", "../elsewhere/notes"] {
        rig.write(path, "ordinary");
    }
    for path in [
        "../shared/deep/.env",
        "../cache/.env",
        "../home/.ssh/config",
        "../home/.config/gh/hosts.yml",
        "../home/.cargo/credentials.toml",
    ] {
        rig.write(path, &rig.canary);
    }
    assert_eq!(
        rig.sh("cat ../shared/notes ~/notes; echo kept > ../cache/new").ok(),
        "ordinaryordinary"
    );
    assert_eq!(rig.read("../cache/new"), "kept\n");
    rig.sh("cat ../elsewhere/notes").fails();
    rig.sh("echo x > ../shared/notes").fails();
    let seen = rig.sh("grep -Ra '' .. ../shared ../cache ~ | rev");
    seen.shows(&reversed("shared/notes:ordinary")).shows(&reversed("kept")).lacks(&rig.canary);
}

#[test]
fn one_that_appears_in_a_large_settled_tree_is_found() {
    let rig = Rig::new();
    rig.outside("mkdir -p d{1..8}/e{1..8}").ok();
    // Only the listing of a folder that has not changed for a while is kept.
    rig.with_clock("+1h", &["run", "true"]).ok();
    assert_ne!(rig.outside("find ~/.local/state -name 'listings-*'").ok(), "");
    rig.outside("touch -r d3/e5 ../then; echo $MAIN_TOKEN > d3/e5/.env; touch -r ../then d3/e5; echo $MAIN_TOKEN > d4/e4/new.key").ok();
    rig.sh("rev d3/e5/.env").fails_with_eacces().lacks(&rig.canary);
    rig.registry(&format!("{SHELL}[paths]\nsecret = ['*.key']"));
    rig.outside(
        "for f in ~/.local/state/wardsh/workspaces/*/listings-*; do echo damaged > $f; done",
    )
    .ok();
    rig.sh("rev d3/e5/.env d4/e4/new.key").fails_with_eacces().lacks(&rig.canary);
}

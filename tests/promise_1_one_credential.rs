//! A child's environment is built from nothing, and a tool gets one credential.

use std::collections::BTreeMap;

use crate::rig::*;

/// Prints the environment that it was started with, backwards.
const SHOW: &str = "perl -e 'open F, q{/proc/self/environ}; print scalar reverse <F>'";
const PERL: &str = "open F, q{/proc/self/environ}; print scalar reverse <F>";

fn environment(output: &str) -> BTreeMap<String, String> {
    let pair = |entry: &str| {
        entry.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
    };
    let mut all: BTreeMap<_, _> = reversed(output).split('\0').filter_map(pair).collect();
    // Without namespaces, the sandbox's own folders go by the host's names for them.
    let home = regex::Regex::new(r"/\.local/state/wardsh/workspaces/\w+/home").unwrap();
    for value in all.values_mut().filter(|_| !has_namespaces()) {
        *value = home.replace_all(value, "").into_owned();
        match value.find("/.wardsh/") {
            Some(start) => drop(value.drain(..start)),
            None if value.contains("/state/wardsh/") => *value = "/tmp".into(),
            None => {}
        }
    }
    all
}

fn expected(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    let base = [("LANG", "C.UTF-8"), ("USER", "agent"), ("TERM", "dumb"), ("TZ", "UTC")];
    base.iter().chain(pairs).map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn noisy(rig: &Rig, args: &[&str]) -> String {
    let callers = [
        ("USER", "agent"),
        ("TERM", "dumb"),
        ("TZ", "UTC"),
        ("PASSED", "by the caller"),
        ("OTHER_TOKEN", "other-value-1234"),
    ];
    let strays = [
        ("AWS_SECRET_ACCESS_KEY", "x"),
        ("SSH_AUTH_SOCK", "/x"),
        ("LC_SMUGGLED", "x"),
        ("BASH_ENV", "/x"),
    ];
    Ran::of(rig.command(args).envs(callers).envs(strays)).ok()
}

#[test]
fn a_command_gets_exactly_the_base_and_what_is_declared() {
    let rig = Rig::new();
    rig.registry(&format!(
        "{SHELL}env = {{ FIXED = 'yes' }}\npass_env = ['PASSED', 'UNSET']\n{PROBE}"
    ));
    let path = "/.wardsh/bin:/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:~/.local/bin:~/.cargo/bin:~/go/bin";
    let wanted = expected(&[
        ("PATH", &path.replace('~', rig.home.to_str().unwrap())),
        ("HOME", rig.home.to_str().unwrap()),
        ("TMPDIR", "/tmp"),
        ("SHELL", rig.outside("type -P bash").ok().trim()),
        ("FIXED", "yes"),
        ("PASSED", "by the caller"),
    ]);
    assert_eq!(environment(&noisy(&rig, &["run", "perl", "-e", PERL])), wanted);

    let mut in_bash = environment(&noisy(&rig, &["-c", SHOW]));
    in_bash.retain(|name, _| !["PWD", "SHLVL", "_"].contains(&&**name));
    assert_eq!(in_bash, wanted);
}

#[test]
fn a_tool_gets_exactly_the_base_what_is_declared_and_its_own_credential() {
    let rig = Rig::with(
        "[credentials.other]\nenv = 'OTHER_TOKEN'\n[tools.show]\nprogram = 'perl'\nreads = '*'\ncredential = 'main'\n\
         inject = { env = 'TOKEN' }\nenv = { FIXED = 'yes' }\npass_env = ['PASSED']",
    );
    let direct = environment(&noisy(&rig, &["run", "show", "-e", PERL]));
    let mut wanted = expected(&[
        ("PATH", &direct["PATH"]),
        ("HOME", "/.wardsh/scratch"),
        ("TMPDIR", "/.wardsh/scratch"),
        ("FIXED", "yes"),
        ("PASSED", "by the caller"),
        ("TOKEN", &rig.canary),
    ]);
    assert_eq!(direct, wanted);
    assert!(direct["PATH"].split(':').all(|folder| folder.starts_with("/usr/")
        || folder.ends_with("bin") && !folder.contains("wardsh")));

    let through_shim = format!(
        "export LD_PRELOAD= PERL5OPT=-w TOKEN=mine PATH=$PATH:. TZ=Asia/Tokyo; PASSED='by the shell' show -e '{PERL}'"
    );
    wanted.insert("PASSED".into(), "by the shell".into());
    assert_eq!(environment(&noisy(&rig, &["-c", &through_shim])), wanted);
}

#[test]
fn no_descriptor_is_inherited() {
    let rig = Rig::new();
    let file = rig.write("../private", "x");
    for call in [
        "run ls /proc/self/fd",
        "run probe 'ls /proc/self/fd'",
        "-c 'probe \"ls /proc/self/fd\" 7</dev/null'",
    ] {
        // 3 is the folder that ls itself has open.
        assert_eq!(
            rig.outside(&format!("{} {call} 5<{} 200</", wardsh(), file.display())).ok(),
            "0\n1\n2\n3\n",
            "{call}"
        );
    }
}

#[test]
fn a_credential_is_in_no_argv_and_on_no_disk() {
    let rig = Rig::with(
        "[tools.filed]\nprogram = 'sh'\nruns = ['sleep']\nreads = '*'\ncredential = 'main'\ninject = { file = 'FILE' }",
    );
    let mark = random();
    let mut calls = [
        rig.start(&["run", "probe", "test ${#TOKEN} = 32 && echo up && sleep 60", &mark]),
        rig.start(&["run", "filed", "-c", "test -s $FILE && echo up && sleep 60", &mark]),
    ];
    // The control: the search sees both supervisors and both tools.
    assert!(processes_with(&mark).len() >= 4);
    assert!(processes_with(&rig.canary).is_empty());
    assert_eq!(rig.files_with(&rig.canary, ".."), [""; 0]);
    for call in &mut calls {
        call.kill().unwrap();
        call.wait().unwrap();
    }
}

//! Nothing leaves unredacted.

use crate::rig::*;

#[test]
fn a_credential_is_masked_on_both_streams_even_when_split_between_reads() {
    let rig = Rig::new();
    let ran = rig.run(&[
        "probe",
        "echo a $TOKEN b; printf %.9s $TOKEN >&2; sleep 0.1; echo ${TOKEN#?????????} >&2",
    ]);
    assert_eq!((&*ran.out, &*ran.err), ("a [REDACTED:main] b\n", "[REDACTED:main]\n"));
}

#[test]
fn a_tools_output_is_masked_before_it_re_enters_the_shell() {
    let rig = Rig::new();
    let ran = rig.sh(
        "probe 'echo $TOKEN' | rev; probe 'echo $TOKEN >&2' 2>&1 | sed -n 1p | rev; probe 'echo $TOKEN' > file",
    );
    assert_eq!(ran.lacks(&rig.canary).ok(), reversed("\n[REDACTED:main]").repeat(2));
    assert_eq!(rig.read("file"), "[REDACTED:main]\n");
}

#[test]
fn secrets_that_nobody_declared_are_masked_too() {
    let (rig, secret) = (Rig::new(), random());
    let key_id: String = secret.to_uppercase().replace(['8', '9'], "2").chars().take(16).collect();
    let text = format!(
        "AKIA{key_id}\nAuthorization: Bearer {secret}\npostgres://app:{secret}@db/orders\nDB_PASSWORD={secret}\n\
         -----BEGIN RSA PRIVATE KEY-----\n{secret}{secret}\n-----END RSA PRIVATE KEY-----\ndone\n"
    );
    rig.write("log", text);
    let ran = rig.sh("cat log; cat log >&2").lacks(&secret).lacks(&key_id);
    assert_eq!(ran.err, ran.out);
    let out = ran.ok();
    assert!(out.contains("@db/orders") && out.ends_with("done\n"), "{out}");
}

#[test]
fn our_own_messages_are_redacted_and_cannot_drive_a_terminal() {
    let (rig, secret) = (Rig::new(), random());
    let ran = rig
        .run(&[&format!("\x1b[2Jpostgres://app:{secret}@db")])
        .says(127, "no such")
        .lacks(&secret);
    assert!(!ran.err.contains('\x1b'));
}

#[test]
fn a_hidden_dotenv_files_values_do_not_come_back_through_git() {
    let (rig, secret) = (Rig::new(), random());
    rig.write("app/.env", format!("UPSTREAM={secret}\nSTAGE=production\nHOST=db.internal.example\nDB=postgres://a:{}@db/x\n", rig.canary));
    rig.outside("git init -q; git add -A; git commit -qm x").ok();
    let out = rig
        .sh("git show HEAD:app/.env | tee >(base64 >&2) | sed 's/.*[=:]//'")
        .lacks(&secret)
        .lacks(&rig.canary)
        .ok();
    assert_eq!(out, "[REDACTED:UPSTREAM]\nproduction\ndb.internal.example\n[REDACTED:DB]@db/x\n");
}

#[test]
fn addresses_are_masked_only_at_the_last_exit() {
    let rig = Rig::new();
    assert_eq!(rig.sh("probe 'echo ada@acme.com' | tee file").ok(), "[REDACTED:email]\n");
    assert_eq!(rig.read("file"), "ada@acme.com\n");
    assert_eq!(rig.run(&["probe", "echo ada@acme.com"]).ok(), "[REDACTED:email]\n");
}

#[test]
fn the_operator_adds_patterns_and_switches_classes_off() {
    let rig = Rig::with(
        "redact = { off = ['assignment'], patterns = { case = 'case (\\d+)' } }\n[redact]\noff = ['email']\npatterns.staff = 'E-\\d{4}'",
    );
    let text = "echo ada@acme.com E-1234 case 77 PASSWORD=Tangerine42 $TOKEN";
    assert_eq!(
        rig.sh(text).ok(),
        "ada@acme.com [REDACTED:staff] case 77 PASSWORD=[REDACTED:password]\n"
    );
    assert_eq!(
        rig.run(&["probe", text]).ok(),
        "ada@acme.com [REDACTED:staff] case [REDACTED:case] PASSWORD=Tangerine42 [REDACTED:main]\n"
    );
    rig.registry("[redact]\npatterns.bad = '('");
    rig.sh(":").says(125, ":3: mend this regular expression: unclosed group");
}

#[test]
fn a_weak_credential_is_reported_and_does_not_riddle_the_output() {
    let rig = Rig::new();
    let ran =
        Ran::of(rig.command(&["run", "probe", "echo 3 tests passed"]).env("MAIN_TOKEN", "test"));
    assert_eq!(ran.says(0, "`main` is too short or too common").out, "3 tests passed\n");
}

#[test]
fn the_filter_works_alone() {
    let rig = Rig::new();
    let text = [rig.canary.as_bytes(), b" \xff ", &b"more\n".repeat(10_000)].concat();
    let out = rig.feed(&["redact", "--secret-env", "MAIN_*"], &text).ok();
    assert_eq!(out, format!("[REDACTED:MAIN_TOKEN] \u{fffd} {}", "more\n".repeat(10_000)));
    assert!(rig.feed(&["redact"], &text).ok().contains(&rig.canary));
}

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
    rig.sh(
        "probe 'echo $TOKEN' | rev; probe 'echo $TOKEN >&2' 2>&1 | rev; probe 'echo $TOKEN' > file",
    )
    .lacks(&rig.canary)
    .ok();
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
    let out = rig.sh("cat log; cat log >&2").lacks(&secret).lacks(&key_id).ok();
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

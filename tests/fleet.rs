//! Machines that share a ledger in PostgreSQL. A state folder stands for a machine.

use std::process::{Child, Command};

use crate::rig::*;
use crate::servers::postgres::Postgres;

fn on_a_new_machine(rig: &Rig, args: &[&str]) -> Command {
    let mut command = rig.command(args);
    command.env("WARDSH_STATE", rig.base.join(random()));
    command
}

fn post(rig: &Rig, args: &str) -> Child {
    on_a_new_machine(rig, &["-c", &format!("post {args} --confirm")]).spawn().unwrap()
}

/// Has `post` wait, after its effect, until the file `go` is there.
const WAITS: &str = "until [ -e go ]; do sleep 0.05; done";

fn waiting_for_a_lock(server: &Postgres) -> usize {
    let query = "SELECT 1 FROM pg_stat_activity
        WHERE wait_event_type = 'Lock' AND datname = current_database()";
    server.sql(query).lines().count()
}

#[test]
fn fifty_supervisors_racing_on_an_empty_database_have_one_effect() {
    let server = Postgres::shared();
    let rig = server.with_post("");
    rig.write("then", format!("{WAITS}; echo first"));
    let calls: Vec<_> = (0..50).map(|_| post(&rig, "a")).collect();
    eventually("one runs and the others wait", || {
        !rig.effects().is_empty() && waiting_for_a_lock(&server) == 49
    });
    rig.write("go", "");
    let answers = calls.into_iter().map(|call| Ran::wait(call).ok());
    let skipped =
        answers.filter(|out| out.contains(r#""skipped-duplicate","previousResult":"first"#));
    assert_eq!((skipped.count(), rig.effects().len()), (49, 1));
    assert_eq!(rig.outside("find .. -name 'ledger*'").ok(), "");
}

#[test]
fn a_file_in_the_private_tmp_is_the_same_on_every_machine() {
    let server = Postgres::shared();
    let rig = server.with_post("");
    for text in ["a", "a", "b"] {
        let string = format!("echo {text} > /tmp/f; post /tmp/f --confirm");
        Ran::of(&mut on_a_new_machine(&rig, &["-c", &string])).ok();
    }
    assert_eq!(rig.effects().len(), 2);
}

#[test]
fn one_machine_asks_another_approves_and_a_third_runs_it() {
    let server = Postgres::shared();
    let rig = server.with_post("approval = true");
    let id = Ran::wait(post(&rig, "a")).json()["id"].as_str().unwrap().to_owned();
    Ran::of(on_a_new_machine(&rig, &["approve", &id, "--yes"]).current_dir(&rig.home)).ok();
    Ran::wait(post(&rig, "a")).ok();
    assert_eq!(rig.effects(), ["a"]);
}

#[test]
fn a_database_that_is_down_refuses_writes_and_spares_reads() {
    let server = Postgres::private();
    let rig = server.with_post("");
    Ran::wait(post(&rig, "a")).ok();
    server.stop();
    for write in ["a", "b"] {
        Ran::wait(post(&rig, write)).says(125, "connection refused").lacks(server.password());
    }
    rig.sh("probe true").ok();
    server.resume("");
    assert_eq!(Ran::wait(post(&rig, "a")).json()["status"], "skipped-duplicate");
    assert_eq!(rig.effects(), ["a"]);
}

#[test]
fn a_database_that_never_answers_is_given_up_on() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let rig = Rig::with_post("[credentials.fleet]\nfile = '~/url'\n[ledger]\ncredential = 'fleet'");
    let address = silent.local_addr().unwrap();
    rig.write("../home/url", format!("postgresql://app@{address}/x?connect_timeout=1"));
    rig.sh("post --confirm").says(125, "no answer within 1s");
    assert!(rig.effects().is_empty());
}

#[test]
fn a_database_that_dies_in_mid_write_leaves_an_unknown_outcome() {
    let server = Postgres::private();
    // With this setting of its own, the server would lose an intent that it had acknowledged.
    server.stop();
    server.resume("-c synchronous_commit=off -c wal_writer_delay=10s");
    let rig = server.with_post("");
    rig.write("then", WAITS);
    let first = post(&rig, "a");
    eventually("it runs", || !rig.effects().is_empty());
    let waiting = post(&rig, "a");
    eventually("another waits", || waiting_for_a_lock(&server) == 1);

    server.stop();
    Ran::wait(waiting).says(125, "ledger");
    server.resume("");
    assert_eq!(Ran::wait(post(&rig, "a")).json()["status"], "unknown-outcome");
    rig.write("go", "");
    Ran::wait(first).says(0, "stays unknown");
    assert_eq!(Ran::wait(post(&rig, "a")).json()["status"], "unknown-outcome");
    assert_eq!(rig.effects(), ["a"]);
}

#[test]
fn a_check_cannot_clear_a_write_that_a_machine_which_is_cut_off_may_still_make() {
    let server = Postgres::shared();
    let rig =
        server.with_post("actions.add = { description = '', effect = 'write', check = ['look'] }");
    rig.script(
        "../post",
        &format!("#!/bin/sh\n[ $1 = add ] || exit 3\n[ -e up ] || {{ touch up; {WAITS}; }}; echo >> effects"),
    );
    let first = post(&rig, "add");
    eventually("it runs", || rig.workspace.join("up").exists());
    server.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE application_name = 'wardsh' AND datname = current_database()",
    );
    assert_eq!(
        Ran::wait(post(&rig, "add")).says(126, "may still be running").json()["status"],
        "unknown-outcome"
    );
    rig.write("go", "");
    Ran::wait(first).ok();
    assert_eq!(rig.effects().len(), 1);

    // Once its time limit has passed, the check is believed.
    server.sql("UPDATE wardsh.writes SET runs_until = started");
    Ran::wait(post(&rig, "add")).ok();
    assert_eq!(rig.effects().len(), 2);
}

#[test]
fn the_server_is_verified_and_no_error_shows_its_url() {
    let server = Postgres::private();
    let (rig, url) = (server.with_post(""), server.url());
    let refuses = |url: &str, cause: &str| {
        rig.write("../home/url", url);
        rig.sh("post --confirm").says(125, cause).lacks(&server.password()[..16]);
        rig.call(&["ledger", "list"]).says(125, cause).lacks(&server.password()[..16]);
    };
    refuses(&url.replace('@', "x@"), "turned the login down");
    refuses(&format!("{url}{}", server.password()), "no such database");
    refuses(&format!("{url}?{}=1", server.password()), "malformed");
    refuses(
        &format!("{}?hostaddr=127.0.0.1", url.replace("127.0.0.1", "other.localhost")),
        "TLS could not verify",
    );

    let (registry, ca_file) = (rig.read("../home/.config/wardsh/tools.toml"), server.ca_file());
    let trusting = |file: &str| {
        rig.write(
            "../home/.config/wardsh/tools.toml",
            registry.replace(ca_file.to_str().unwrap(), file),
        );
    };
    rig.outside(&format!(
        "cp {} .; cd ~\n{}",
        ca_file.display(),
        include_str!("servers/certificates.sh")
    ))
    .ok();
    trusting("~/ca.pem");
    refuses(&url, "TLS could not verify");
    trusting("ca.pem");
    refuses(&url, "could rewrite");

    trusting(ca_file.to_str().unwrap());
    server.stop();
    server.resume("-c ssl=off");
    refuses(&format!("{url}?sslmode=prefer"), "does not support TLS");
    assert!(rig.effects().is_empty());
    rig.write("../home/url", format!("{url}?sslmode=disable"));
    rig.sh("post --confirm").ok();
}

#[test]
fn the_url_is_a_credential_that_no_sandbox_gets() {
    let server = Postgres::shared();
    let rig = server.with_post("[paths]\nreadable = ['~']");
    let look =
        format!("cat /proc/self/environ | tr '\\0' '\\n' | rev; rev {}/url", rig.home.display());
    rig.write("then", &look);
    for string in ["post --confirm", &look] {
        rig.sh(string).fails().shows("=EMOH").shows("rev: cannot open").lacks(server.password());
    }
    assert_eq!(rig.effects().len(), 1);
    rig.write("then", "");
    rig.write("leaked", server.url().replace(':', " "));
    rig.sh("post --confirm; cat leaked").shows("app [REDACTED:").lacks(server.password()).ok();
}

#[test]
fn tables_that_are_damaged_or_newer_refuse_writes() {
    let server = Postgres::shared();
    let rig = server.with_post("");
    rig.sh("post --confirm").ok();
    for (damage, cause) in [
        ("DROP TABLE wardsh.writes", "damaged"),
        ("UPDATE wardsh.format SET version = 99", "newer wardsh"),
        ("DROP TABLE wardsh.format", "damaged"),
    ] {
        server.sql(damage);
        rig.sh("post --confirm").says(125, cause);
    }
    assert_eq!(rig.effects().len(), 1);
}

#[test]
fn a_role_logs_in_with_scram_and_needs_only_its_schema() {
    let server = Postgres::shared();
    let (rig, password) = (server.with_post(""), server.password());
    server.sql(&format!("CREATE ROLE agents LOGIN PASSWORD '{password}'"));
    rig.write("../home/url", server.url().replace("app:", "agents:"));
    rig.sh("post --confirm").says(125, "may not create");
    server.sql("CREATE SCHEMA wardsh AUTHORIZATION agents");
    rig.sh("post --confirm").ok();
}

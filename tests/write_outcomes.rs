//! When two writes are the same, and what a failure says about a write.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::rig::*;
use crate::servers::postgres::{Store, on_both_stores};
use crate::servers::{Answer, Server, reserve_port};

on_both_stores!(the_branch_counts_but_an_unknown_outcome_blocks_on_any);

fn the_branch_counts_but_an_unknown_outcome_blocks_on_any(store: &Store) {
    let rig = store.with_post("");
    rig.outside("git init -q; git commit -q --allow-empty -m 1; git branch other").ok();
    let on = |branch: &str, word: &str| {
        rig.sh(&format!("git checkout -q {branch}; post {word} --confirm"))
    };
    for branch in ["main", "other", "main", "--detach", "other"] {
        on(branch, "a").ok();
    }
    rig.write("then", "exit 75");
    on("main", "b").says(75, "unknown");
    on("other", "b").says(126, "unknown outcome");
    assert_eq!(rig.effects(), ["a", "a", "a", "b"]);
}

fn with_worktree() -> Rig {
    let rig = Rig::with_post("");
    rig.outside("git init -q; git commit -q --allow-empty -m 1; git worktree add -q tree").ok();
    rig.write("tree/sub/file", "");
    rig
}

#[test]
fn the_branch_is_found_in_a_worktree() {
    let rig = with_worktree();
    for folder in [".", "tree/sub"] {
        let step = "post --confirm; git commit -q --allow-empty -m more; post --confirm";
        let name = folder.len();
        rig.sh(&format!("cd {folder}; {step}; git checkout -q -b b{name}; {step}")).ok();
    }
    assert_eq!(rig.effects().len(), 4);
}

/// Puts into `git_folder` the tables that git had after `step`. They are stored, because git can
/// write them only from 2.45 on.
fn restore_reftables(rig: &Rig, git_folder: &str, hash: &str, step: usize) {
    let prefix = format!("{hash} {step} ");
    let tables = include_str!("stored/reftables.txt").lines();
    let mut list = String::new();
    for table in tables.filter_map(|line| line.strip_prefix(&prefix)) {
        let (name, bytes) = table.split_once(' ').unwrap();
        rig.write(&format!("{git_folder}/reftable/{name}"), BASE64_STANDARD.decode(bytes).unwrap());
        list += &format!("{name}\n");
    }
    rig.write(&format!("{git_folder}/reftable/tables.list"), list);
    rig.write(&format!("{git_folder}/HEAD"), "ref: refs/heads/.invalid\n");
}

#[test]
fn the_branch_is_found_in_reftables() {
    for hash in ["sha1", "sha256"] {
        for (folder, git_folder) in [(".", ".git"), ("tree/sub", ".git/worktrees/tree")] {
            let rig = with_worktree();
            let extensions = format!(
                "[core]\nrepositoryformatversion = 1\n[extensions]\nrefstorage = reftable\nobjectformat = {hash}\n"
            );
            rig.write(".git/config", extensions);
            let runs_after = |step| {
                restore_reftables(&rig, git_folder, hash, step);
                rig.sh(&format!("cd {folder}; post --confirm")).ok();
                rig.effects().len()
            };
            assert_eq!([1, 2, 3, 4].map(runs_after), [1, 1, 2, 2], "{hash} in {folder}");
        }
    }
}

#[test]
fn the_branch_does_not_count_for_a_tool_that_cannot_see_it_nor_when_the_write_changes_it() {
    let rig = Rig::with_post("[tools.blind]\nprogram = 'echo'\nwrites = '*'\nworkspace = 'none'");
    rig.outside("git init -q").ok();
    rig.write("then", "echo 'ref: refs/heads/release' > .git/HEAD");
    rig.sh("blind --confirm; post --confirm; post --confirm").ok();
    assert_eq!(rig.sh("blind --confirm").json()["status"], "skipped-duplicate");
    assert_eq!(rig.effects().len(), 1);
}

#[test]
fn the_contents_of_a_named_folder_count_but_for_its_secrets() {
    let rig = Rig::with_post("");
    rig.write("site/a/page", "1");
    let runs = || {
        rig.sh("post ./site --confirm");
        rig.effects().len()
    };
    assert_eq!([runs(), runs()], [1, 1]);
    rig.write("site/.env", format!("KEY={}", random()));
    assert_eq!(runs(), 1);
    rig.write("site/a/page", "2");
    assert_eq!([runs(), runs()], [2, 2]);
    rig.write("then", "exit 75");
    rig.outside("mv site/a site/b").ok();
    assert_eq!(runs(), 3);
    rig.write("site/c", "");
    assert_eq!(runs(), 3);
}

#[test]
fn a_skipped_write_says_so_on_stderr_with_its_time() {
    let rig = Rig::with_post("");
    rig.sh("post --confirm").ok();
    let time = rig.sh("post").json()["previousTime"].as_str().unwrap().to_owned();
    rig.sh("post --confirm > /dev/null").says(0, "skipped").says(0, &time);
}

/// With curl as the tool `api`, for `host`.
fn with_api(host: &str, keys: &str) -> Rig {
    Rig::with(&format!("[tools.api]\nprogram = 'curl'\nwrites = '*'\nnetwork = {host}\n{keys}"))
}

fn hosts(server: &Server) -> String {
    format!("['{}']", server.url.trim_start_matches("http://"))
}

#[test]
fn a_failure_after_a_connection_is_unknown_unless_the_registry_says_otherwise() {
    for answer in [Answer::text(500, ""), Answer::Drop] {
        for (is_listed, keys, requests) in
            [(true, "", 1), (false, "", 1), (true, "unknown_exits = [28]", 2)]
        {
            let answer = answer.clone();
            let server = Server::start(move |_| answer.clone());
            let rig = with_api(&if is_listed { hosts(&server) } else { "'any'".into() }, keys);
            let post = || rig.run(&["api", "-fsd", "a", &server.url, "--confirm"]).code;
            let codes = [post(), post()];
            assert!(
                [22, 52].contains(&codes[0]) && (codes[1] == 126) == (requests == 1),
                "{codes:?}"
            );
            assert_eq!(server.requests().len(), requests);
        }
    }
}

#[test]
fn a_failure_with_no_connection_may_be_retried() {
    let (_closed, address) = reserve_port();
    let rig = with_api(&format!("['{address}']"), "");
    rig.run(&["api", "-sd", "a", &format!("http://{address}"), "--confirm"]).fails();
    assert_eq!(rig.call(&["ledger", "list", "--format", "json"]).json()[0]["state"], "failed");
}

fn with_curl_preset(server: &Server, keys: &str) -> Rig {
    Rig::with(&format!(
        "[tools.api]\npreset = 'curl'\ncredential = 'main'\nnetwork = {}\n{keys}",
        hosts(server)
    ))
}

#[test]
fn a_write_that_is_sent_elsewhere_has_not_happened() {
    for status in [307, 308] {
        let server = Server::start(move |request| match &*request.target {
            "/old" => Answer::text(status, "").with("location", "/new"),
            _ => Answer::text(201, ""),
        });
        let rig = with_curl_preset(&server, "");
        let post = |flags: &str| rig.sh(&format!("api {flags} a {}/old --confirm", server.url));
        post("-sd").says(0, "did not happen");
        post("-sd").says(0, "did not happen");
        post("-sLd").ok();
        post("-sLd").says(0, "skipped");
        assert_eq!(server.requests().len(), 4);
    }
}

#[test]
fn a_get_with_data_is_a_read_unless_the_operator_lists_it() {
    let server = Server::start(|_| Answer::text(200, "fresh"));
    let rig = with_curl_preset(&server, "");
    for flags in ["-G -d q=1", "-fsSG --data-urlencode q=1", "-d q=1 --get", "-X GET -d q=1"] {
        let string = format!("api {flags} {0} --confirm; api {flags} {0}", server.url);
        assert_eq!(rig.sh(&string).ok(), "freshfresh", "{flags}");
    }
    assert!(server.requests().iter().all(|request| request.method == "GET"));
    for flags in ["-d -G", "-G -d q=1 -X POST", "-d q=1 -H -G", "-sd q=1"] {
        assert_eq!(rig.sh(&format!("api {flags} {}", server.url)).json()["status"], "dry-run");
    }
    let rig = with_curl_preset(&server, "writes = ['-d']");
    assert_eq!(rig.sh(&format!("api -G -d q=1 {}", server.url)).json()["status"], "dry-run");
}

fn with_aws(server: &Server) -> Rig {
    let rig = Rig::with(&format!(
        "[credentials.pair]\nfile = '~/pair'\n[tools.aws]\npreset = 'aws'\nprogram = '/usr/bin/aws'\n\
         credential = 'pair'\nnetwork = {}\nenv.AWS_DEFAULT_REGION = 'eu-west-1'\nargs = ['--endpoint-url', '{}']",
        hosts(server),
        server.url
    ));
    let pair = format!("aws_access_key_id = identifier\naws_secret_access_key = {}\n", rig.canary);
    rig.write("../home/pair", pair);
    rig
}

#[test]
fn aws_sends_a_write_once_when_the_server_fails() {
    let server = Server::start(|_| Answer::text(500, ""));
    let rig = with_aws(&server);
    let send =
        format!("aws sqs send-message --queue-url {}/q --message-body hi --confirm", server.url);
    rig.sh(&send).says(254, "unknown");
    rig.sh(&send).says(126, "unknown outcome");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn an_aws_download_is_a_read_and_a_copy_to_a_bucket_is_a_write() {
    let server = Server::start(|_| {
        Answer::text(200, "object").with("last-modified", "Mon, 05 Jan 2026 10:00:00 GMT")
    });
    let rig = with_aws(&server);
    assert_eq!(rig.sh("aws s3 cp s3://b/k - --confirm; aws s3 cp s3://b/k -").ok(), "objectobject");
    for write in [
        "f s3://b/k",
        "s3://b/k s3://c/k",
        "s3://b/k --acl private s3://c/k",
        "--sse s3://b/k s3://c",
    ] {
        assert_eq!(rig.sh(&format!("aws s3 cp {write}")).json()["status"], "dry-run", "{write}");
    }
}

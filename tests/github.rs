//! `wardsh-github` as a plain program, against a stand-in for GitHub.

use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::rig::{Ran, eventually, random};
use crate::servers::github::{Fault, GitHub, OLD_REPO, REPO, comment, error};
use crate::servers::{Answer, Server, helper, reserve_port, write_key};

fn command(github: &GitHub, action: &str, more: &[&str]) -> Command {
    let mut command = helper("wardsh-github", &[action]);
    if !more.iter().any(|argument| argument.starts_with("--repo")) {
        command.args(["--repo", REPO]);
    }
    command.args(more).env("GITHUB_API_URL", &github.url).env("GITHUB_TOKEN", &github.token);
    command
}

#[track_caller]
fn read(github: &GitHub, action: &str, more: &[&str]) -> Value {
    let out = Ran::of(&mut command(github, action, more)).ok();
    assert!(out.chars().count() <= 3601, "{out}");
    serde_json::from_str(&out).unwrap()
}

fn post(github: &GitHub, key: &str, more: &[&str]) -> Command {
    let mut command =
        command(github, "comment", &[&["--pr=1", "--body=Looks good"], more].concat());
    command.env("WARDSH_WRITE_KEY", key);
    command
}

#[track_caller]
fn assert_error(github: &GitHub, command: &mut Command, code: i32, words: &str) -> Value {
    let ran = Ran::of(command).lacks(&github.token);
    let json = ran.json();
    assert_eq!((ran.code, &json["status"], &*ran.err), (code, &json!("error"), ""), "{ran:?}");
    assert!(json["error"].as_str().unwrap().contains(words), "wanted {words:?}: {ran:?}");
    assert!(ran.out.len() < 400, "{ran:?}");
    json
}

fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

#[test]
fn status_has_the_documented_shape() {
    let github = GitHub::start(2);
    github.state().pulls[0]["title"] = json!("é".repeat(121));
    github.state().pulls[0]["user"] = Value::Null;
    github.state().pulls[1]["title"] = json!("é".repeat(120));
    let time = "2026-03-01T12:00:00Z";
    let pulls = json!([
        { "number": 2, "title": "é".repeat(119) + "…", "author": "ghost", "updatedAt": time },
        { "number": 1, "title": "é".repeat(120), "author": "ada", "updatedAt": time },
    ]);
    assert_eq!(
        read(&github, "status", &[]),
        json!({ "repo": REPO, "openCount": 2, "pullRequests": pulls, "truncated": null })
    );
}

#[test]
fn open_count_is_the_true_total() {
    for (open, hides_last_page, requests, truncated) in [
        (0, false, 1, json!(null)),
        (10, false, 1, json!(null)),
        (11, false, 1, json!("1 more; --all shows them")),
        (200, false, 2, json!("190 more; --all shows them")),
        (1234, false, 2, json!("1224 more; --all shows them")),
        (345, true, 4, json!("335 more; --all shows them")),
    ] {
        let github = GitHub::start(open);
        github.state().hides_last_page = hides_last_page;
        let status = read(&github, "status", &[]);
        assert_eq!((&status["openCount"], &status["truncated"]), (&json!(open), &truncated));
        assert_eq!(column(&status["pullRequests"], "number").len() as u64, open.min(10));
        assert_eq!(github.requests().len(), requests);
    }
}

#[test]
fn the_pages_of_all_hold_each_pull_request_once() {
    let github = GitHub::start(130);
    github.state().pulls[40]["title"] = json!("\u{1}".repeat(120));
    let repeated = github.state().pulls[99].clone();
    github.state().pulls.insert(100, repeated);
    let mut numbers = Vec::new();
    for page in 1.. {
        let status = read(&github, "status", &["--all", &format!("--page={page}")]);
        numbers.extend(column(&status["pullRequests"], "number"));
        let Some(truncated) = status["truncated"].as_str() else { break };
        let (more, next) = (130 - numbers.len(), page + 1);
        assert_eq!(truncated, format!("{more} more; --all --page {next} shows the next"));
    }
    assert_eq!(json!(numbers), json!((1..=130).rev().collect::<Vec<_>>()));
    assert_error(&github, &mut command(&github, "status", &["--page=99"]), 1, "no page 99");
}

#[test]
fn output_is_json_within_any_bound() {
    let github = GitHub::start(30);
    github.state().pulls[29]["body"] = json!("\u{1}".repeat(5000));
    github.state().comments.push(comment(1, &"\"\n🙂".repeat(20_000)));
    let body = format!("--body={}", "\\".repeat(60_000));
    for bound in [10, 100, 500, 1000, 4000] {
        for (action, more, field) in [
            ("status", &["--all"][..], "/pullRequests/0/number"),
            ("pr", &["--pr=1"], "/number"),
            ("comments", &["--pr=1", "--all"], "/comments/0/body"),
            ("comment", &["--pr=1", &body, "--preview"], "/wouldSend/body"),
        ] {
            let mut command = command(&github, action, more);
            let ran = Ran::of(command.env("WARDSH_MAX_OUTPUT", bound.to_string()));
            assert!(ran.json().pointer(field).is_some() || bound < 500, "{bound}: {ran:?}");
            assert!(ran.ok().chars().count() <= bound * 9 / 10 + 1, "{action} in {bound}");
        }
    }
}

#[test]
fn pr_shows_both_kinds_of_check_with_failures_first() {
    let github = GitHub::start(1);
    let run = |name, status, conclusion: Option<&str>| json!({ "name": name, "status": status, "conclusion": conclusion });
    let mut runs = vec![run("unit", "completed", Some("success")); 110];
    runs.extend([run("slow", "in_progress", None), run("lint", "completed", Some("failure"))]);
    github.state().check_runs = runs;
    github.state().statuses.push(json!({ "context": "deploy", "state": "error" }));

    let pull = read(&github, "pr", &["--pr=1"]);
    assert_eq!([&pull["title"], &pull["state"], &pull["head"]], ["Change 1", "open", "topic"]);
    assert_eq!(pull["checkCount"], 113);
    assert_eq!(column(&pull["checks"], "name")[..4], ["lint", "deploy", "slow", "unit"]);
    assert_eq!(column(&pull["checks"], "result")[..3], ["failure", "error", "in_progress"]);
    assert_error(&github, &mut command(&github, "pr", &["--pr=2"]), 1, "not found");

    github.fail_next("GET", Fault::Late(Duration::ZERO));
    github.fail_next("GET", Fault::Instead(error(403, "Resource not accessible")));
    let pull = read(&github, "pr", &["--pr=1"]);
    assert_eq!(pull["checkRunsUnread"], "HTTP 403: Resource not accessible");
    assert_eq!(column(&pull["checks"], "name"), ["deploy"]);
}

#[test]
fn comments_are_in_order_and_show_no_marker() {
    let github = GitHub::start(1);
    Ran::of(&mut post(&github, &write_key(), &[])).ok();
    let mut on_line = comment(9, &"x".repeat(1000));
    on_line["created_at"] = json!("2026-02-01T12:00:00Z");
    (on_line["path"], on_line["line"], on_line["user"]) = (json!("a.rs"), json!(3), json!(null));
    github.state().review_comments.push(on_line);

    let list = &read(&github, "comments", &["--pr=1"])["comments"];
    assert_eq!(column(list, "body"), [&("x".repeat(299) + "…"), "Looks good"]);
    assert_eq!(column(list, "author"), ["ghost", "ada"]);
    assert_eq!((&list[0]["path"], &list[0]["line"]), (&json!("a.rs"), &json!(3)));
    let all = read(&github, "comments", &["--pr=1", "--all"]);
    assert_eq!(all["comments"][0]["body"], "x".repeat(1000));
}

#[test]
fn a_preview_needs_no_token_and_sends_nothing() {
    let github = GitHub::start(1);
    let mut command = command(&github, "comment", &["--preview", "--pr", "1", "--body", "--check"]);
    let preview = Ran::of(command.env_remove("GITHUB_TOKEN").env_remove("WARDSH_WRITE_KEY")).json();
    let call = format!("POST {}/repos/{REPO}/issues/1/comments", github.url);
    assert_eq!(preview["wouldCall"], call);
    assert_eq!(preview["wouldSend"], json!({ "body": "--check" }));
    assert!(preview["note"].is_string() && preview.get("status").is_none());
    assert!(github.requests().is_empty());
}

#[test]
fn a_comment_carries_its_key_where_no_reader_sees_it() {
    let (github, key) = (GitHub::start(1), write_key());
    let longest = "x".repeat(65_400);
    for (id, body) in [(1, "-1, \"sorry\"\n"), (2, "```\nleft open"), (3, &longest)] {
        let mut command = command(&github, "comment", &["--pr=1", &format!("--body={body}")]);
        assert_eq!(
            Ran::of(command.env("WARDSH_WRITE_KEY", &key)).json(),
            json!({ "status": "posted", "commentUrl": comment(id, "")["html_url"] })
        );
    }
    assert_eq!(github.comments()[0], format!("-1, \"sorry\"\n\n\n<!-- wardsh:{key} -->"));
    assert_eq!(github.comments()[1], format!("<!-- wardsh:{key} -->\n\n```\nleft open"));
}

#[test]
fn the_exit_status_says_whether_a_write_may_have_landed_and_the_check_settles_it() {
    for (fault, code, landed) in [
        (Fault::After(Answer::Drop), 75, true),
        (Fault::After(error(502, "Bad Gateway")), 75, true),
        (Fault::After(Answer::text(201, "")), 75, true),
        (Fault::After(Answer::text(201, "<html>")), 75, true),
        (Fault::After(Answer::text(303, "").with("location", "/")), 75, true),
        (Fault::Instead(Answer::Drop), 75, false),
        (Fault::Instead(error(500, "Server Error")), 75, false),
        (Fault::Instead(error(422, "Validation Failed")), 1, false),
        (Fault::Instead(error(429, "Slow down")), 1, false),
    ] {
        let (github, key) = (GitHub::start(1), write_key());
        let other = format!("Looks good\n\n<!-- wardsh:{} -->", write_key());
        github.state().comments = (1..=250).map(|id| comment(id, &other)).collect();
        github.fail_next("POST", fault);
        assert_error(&github, &mut post(&github, &key, &[]), code, "");
        assert_eq!(github.requests().len(), 1);

        let check = Ran::of(&mut post(&github, &key, &["--check"]));
        assert_eq!(check.code, if landed { 0 } else { 3 }, "{check:?}");
        assert_eq!(check.json()["commentUrl"] == comment(251, "")["html_url"], landed);
        assert_eq!(github.comments().len(), 250 + usize::from(landed));
    }
}

#[test]
fn a_check_waits_for_a_request_in_flight() {
    let (github, key, started) = (GitHub::start(1), write_key(), now().to_string());
    github.fail_next("POST", Fault::Late(Duration::from_millis(700)));
    let mut writer = post(&github, &key, &[]).spawn().unwrap();
    eventually("the request arrives", || !github.requests().is_empty());
    writer.kill().unwrap();
    writer.wait().unwrap();
    let check = Ran::of(post(&github, &key, &["--check"]).env("WARDSH_WRITE_STARTED", started));
    assert_eq!(check.json()["status"], "posted");
}

#[test]
fn a_check_that_cannot_see_every_comment_does_not_say_no() {
    let github = GitHub::start(1);
    github.state().comments = (1..=150).map(|id| comment(id, "Hello")).collect();
    for answer in [error(404, "Not Found"), error(500, "Oops"), Answer::text(200, ""), Answer::Drop]
    {
        github.fail_next("GET", Fault::Late(Duration::ZERO));
        github.fail_next("GET", Fault::Instead(answer));
        assert_error(&github, &mut post(&github, &write_key(), &["--check"]), 1, "");
    }
}

#[test]
fn a_silent_server_times_out() {
    let github = GitHub::start(1);
    github.fail_next("GET", Fault::Instead(Answer::Hang));
    github.fail_next("POST", Fault::After(Answer::Hang));
    std::thread::scope(|scope| {
        scope.spawn(|| assert_error(&github, &mut command(&github, "status", &[]), 1, "timed out"));
        assert_error(&github, &mut post(&github, &write_key(), &[]), 75, "timed out");
    });
}

#[test]
fn a_write_that_never_left_is_a_plain_failure() {
    let github = GitHub::start(1);
    let (_reservation, closed) = reserve_port();
    let mut command = post(&github, &write_key(), &[]);
    command.env("GITHUB_API_URL", format!("http://{closed}"));
    assert_error(&github, &mut command, 1, "connection failed");
}

#[test]
fn a_renamed_repository_is_followed() {
    let (github, old) = (GitHub::start(120), format!("--repo={OLD_REPO}"));
    let status = read(&github, "status", &[&old]);
    assert_eq!((&status["openCount"], &status["renamedTo"]), (&json!(120), &json!(REPO)));
    let key = write_key();
    let posted = Ran::of(&mut post(&github, &key, &[&old])).ok();
    assert_eq!(Ran::of(&mut post(&github, &key, &[&old, "--check"])).ok(), posted);
    assert_eq!(github.comments().len(), 1);
}

#[test]
fn the_token_follows_no_pointer_to_another_server() {
    let (github, other) = (GitHub::start(1), Server::start(|_| Answer::text(200, "[]")));
    let by_name = github.url.replace("127.0.0.1", "localhost");
    for elsewhere in [&other.url, &by_name, &github.url.replace("http", "https")] {
        let moved = |status| Fault::Instead(Answer::text(status, "").with("location", elsewhere));
        let link = Answer::text(200, "[]").with("link", format!("<{elsewhere}>; rel=\"next\""));
        github.fail_next("GET", moved(301));
        github.fail_next("GET", Fault::Instead(link));
        github.fail_next("POST", moved(307));
        for _ in 0..2 {
            assert_error(&github, &mut command(&github, "status", &[]), 1, "another host");
        }
        assert_error(&github, &mut post(&github, &write_key(), &[]), 1, "another host");
    }
    assert_eq!((github.requests().len(), other.requests().len()), (9, 0));
}

#[test]
fn a_proxy_variable_is_honoured() {
    let (github, proxy) = (GitHub::start(1), Server::start(|_| Answer::text(403, "")));
    let mut command = post(&github, &write_key(), &[]);
    command.env("GITHUB_API_URL", github.url.replace("http", "https"));
    assert_error(&github, command.env("HTTPS_PROXY", &proxy.url), 1, "proxy refused");
    assert_eq!(proxy.requests()[0].method, "CONNECT");
    assert!(!format!("{:?}", proxy.requests()).contains(&github.token));
}

#[test]
fn a_rate_limit_says_how_long_to_wait() {
    let github = GitHub::start(1);
    let limit = |status, remaining| {
        error(status, "You have exceeded a rate limit")
            .with("x-ratelimit-remaining", remaining)
            .with("x-ratelimit-reset", now() + 900)
    };
    for (answer, seconds) in [
        (limit(403, 0).with("retry-after", 7), 7..=7),
        (limit(403, 0), 870..=900),
        (limit(403, 12), 60..=60),
        (Answer::text(429, ""), 60..=60),
    ] {
        github.fail_next("GET", Fault::Instead(answer));
        let error = assert_error(&github, &mut command(&github, "status", &[]), 1, "rate limit");
        assert!(seconds.contains(&error["retryAfterSeconds"].as_u64().unwrap()), "{error}");
    }
    assert_eq!(github.requests().len(), 4);
}

#[test]
fn a_bad_reply_is_a_short_error() {
    let github = GitHub::start(1);
    for (answer, words) in [
        (Answer::text(200, ""), "empty"),
        (Answer::text(204, ""), "empty"),
        (Answer::text(200, "<html>"), "not JSON"),
        (Answer::text(200, "[".repeat(100_000)), "not JSON"),
        (Answer::text(200, "{}"), "not what GitHub would send"),
        (Answer::text(200, "[1]"), "not what GitHub would send"),
        (Answer::text(200, " ".repeat(33 << 20)), "too large"),
        (Answer::text(503, "<html>".repeat(9000)), "HTTP 503"),
        (error(500, &"long ".repeat(9000)), "HTTP 500: long"),
        (error(400, &format!("Authorization: Bearer {}", github.token)), "HTTP 400: Bad Request"),
        (Answer::text(302, "").with("location", "/"), "redirects in a loop"),
        (Answer::text(200, "[]").with("link", "</>; rel=\"next\""), "does not end"),
        (Answer::Drop, "connection failed"),
    ] {
        let server = Server::start(move |_| answer.clone());
        let mut command = command(&github, "status", &[]);
        assert_error(&github, command.env("GITHUB_API_URL", &server.url), 1, words);
    }
}

#[test]
fn a_missing_or_garbage_token_is_named_and_never_shown() {
    let (github, word) = (GitHub::start(1), random());
    let unset = &mut command(&github, "status", &[]);
    assert_error(&github, unset.env_remove("GITHUB_TOKEN"), 1, "GITHUB_TOKEN is not set");
    for token in [word.clone(), format!("{word}\r\nx: y"), format!("{word}é"), " ".into()] {
        let mut command = post(&github, &write_key(), &[]);
        let error = assert_error(&github, command.env("GITHUB_TOKEN", token), 1, "GITHUB_TOKEN");
        assert!(!error.to_string().contains(&word));
    }
}

#[test]
fn bad_arguments_send_nothing() {
    let github = GitHub::start(1);
    for (action, more, words) in [
        ("merge", &[][..], "merge"),
        ("status", &["--repo=../user"], "owner/name"),
        ("status", &["--repo=a/b/issues"], "owner/name"),
        ("status", &["--repo=a/b?x"], "owner/name"),
        ("status", &["--page=0"], "--page"),
        ("comment", &["--pr=1"], "--body"),
        ("comment", &["--pr=1", "--body= "], "--body"),
        ("comment", &["--pr=1", &format!("--body={}", "x".repeat(65_401))], "--body"),
        ("comment", &["--pr=1/x", "--body=Hi"], "--pr"),
    ] {
        assert_error(&github, &mut command(&github, action, more), 1, words);
    }
    assert_error(&github, &mut post(&github, "short", &[]), 1, "WARDSH_WRITE_KEY");
    assert!(github.requests().is_empty());
}

#[test]
fn a_422_says_what_was_wrong() {
    let github = GitHub::start(1);
    let errors = json!([
        { "resource": "IssueComment", "field": "body", "code": "custom", "message": "is too long" },
        { "field": "title", "code": "missing_field" },
        format!("Bearer {}", github.token),
        "The issue is locked",
    ]);
    let body = json!({ "message": "Validation Failed", "errors": errors });
    github.fail_next("POST", Fault::Instead(Answer::json(422, body)));
    let words = "Validation Failed; IssueComment body is too long; title missing_field; The issue is locked";
    assert_error(&github, &mut post(&github, &write_key(), &[]), 1, words);
}

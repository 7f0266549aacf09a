//! The two helpers as an agent meets them: by their presets, in their sandboxes, behind the gate.

use serde_json::json;

use crate::rig::*;
use crate::servers::Answer;
use crate::servers::github::{Fault, GitHub, REPO};
use crate::servers::radicale::{Radicale, USER};

fn using(preset: &str, url: &str, secret: &str, env: &str) -> Rig {
    let host = url.split('/').nth(2).unwrap();
    let mut rig = Rig::with(&format!(
        "[tools.{preset}]\npreset = '{preset}'\ncredential = 'main'\nnetwork = ['{host}']\nenv = {{ {env} }}"
    ));
    rig.canary = secret.into();
    rig
}

fn with_github(github: &GitHub) -> Rig {
    using("github", &github.url, &github.token, &format!("GITHUB_API_URL = '{}'", github.url))
}

#[test]
fn github_status_is_valid_json_within_the_bound_and_the_shell_cannot_redirect_it() {
    let (github, other) = (GitHub::start(250), GitHub::start(0));
    let rig = with_github(&github);
    let status =
        rig.sh(&format!("GITHUB_API_URL={} github status --repo {REPO}", other.url)).json();
    assert_eq!(
        (&status["openCount"], status["pullRequests"].as_array().unwrap().len()),
        (&json!(250), 10)
    );
    assert!(
        rig.run(&["github", "status", "--repo", REPO, "--all"]).json()["truncated"].is_string()
    );
    assert!(other.requests().is_empty());
}

#[test]
fn a_comment_is_previewed_and_ends_up_there_exactly_once() {
    for (fault, retry) in [
        (None, "skipped-duplicate"),
        (Some(Fault::After(Answer::Drop)), "skipped-duplicate"),
        (Some(Fault::Instead(Answer::Drop)), "posted"),
    ] {
        let github = GitHub::start(1);
        let rig = with_github(&github);
        let comment = |more: &[&str]| {
            rig.run(
                &[
                    &[
                        "github",
                        "comment",
                        "--repo",
                        REPO,
                        "--pr",
                        "1",
                        "--body",
                        "- use --confirm",
                    ],
                    more,
                ]
                .concat(),
            )
        };
        let dry = comment(&[]).json();
        assert!(
            dry["status"] == "dry-run"
                && ["wouldCall", "wouldSend", "note"].iter().all(|field| !dry[field].is_null()),
            "{dry}"
        );
        assert!(github.requests().is_empty());

        let code = if fault.is_some() { 75 } else { 0 };
        fault.into_iter().for_each(|fault| github.fail_next("POST", fault));
        assert_eq!(comment(&["--confirm"]).code, code);
        assert_eq!(comment(&["--confirm"]).json()["status"], retry);
        assert!(comment(&[]).json()["previousResult"]["commentUrl"].is_string());
        assert_eq!(github.comments().len(), 1);
    }
}

#[test]
fn an_event_is_added_once_and_then_listed() {
    let radicale = Radicale::start();
    let rig = using(
        "calendar",
        &radicale.url,
        &radicale.password,
        &format!("CALDAV_URL = '{}', CALDAV_USER = '{USER}'", radicale.url),
    );
    let add = "calendar add --title Review --start 2031-05-06T10:00 --end 2031-05-06T11:00";
    let statuses =
        rig.sh(&format!("({add}; {add} --confirm; {add} --confirm) | jq -r .status")).ok();
    assert_eq!((&*statuses, radicale.events().len()), ("dry-run\ncreated\nskipped-duplicate\n", 1));
    assert!(rig.run(&["calendar", "status", "--date", "2031-05-06"]).ok().contains("Review"));
}

//! Reads pull requests, and keeps only the few fields of GitHub's replies that a reader acts on.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::api::{Api, Page};
use crate::comment::unmarked;
use crate::common::bound::cut;
use crate::common::paging::{DEFAULT_ENTRIES, Paging};
use crate::common::{Failure, Result};
use crate::pull::Pull;

const MAX_TITLE: usize = 120;

fn text(value: &Value, length: usize) -> String {
    cut(value.as_str().unwrap_or_default(), length)
}

/// A deleted account has no user, and GitHub's pages call it "ghost".
fn author(of: &Value) -> &str {
    of["user"]["login"].as_str().unwrap_or("ghost")
}

/// The token may not read this part, or the server lacks it. The other parts are still of use.
fn is_denial(failure: &Failure) -> bool {
    matches!(failure.status, Some(403 | 404))
}

pub fn status(api: &Api, repo: &str, paging: &Paging) -> Result {
    let first = api.first_page(&format!("repos/{repo}/pulls?state=open"), "")?;
    let mut output = json!({ "repo": repo });
    let name = first.entries.first().and_then(|pull| pull["base"]["repo"]["full_name"].as_str());
    if let Some(name) = name.filter(|name| !name.eq_ignore_ascii_case(repo)) {
        output["renamedTo"] = name.into();
    }

    // A pull request that is opened meanwhile shifts the pages, so that another shows up twice.
    let mut seen = HashSet::new();
    let summary = |pull: &Value| {
        if !seen.insert(pull["number"].as_u64()?) {
            return None;
        }
        Some(json!({
            "number": pull["number"],
            "title": text(&pull["title"], MAX_TITLE),
            "author": author(pull),
            "updatedAt": pull["updated_at"],
        }))
    };
    let counted = if paging.wants_all() { None } else { count_by_last_page(api, &first)? };
    let pulls = match counted {
        Some(_) => first.entries.iter().filter_map(summary).collect(),
        None => api.rest(first, "", summary)?,
    };
    let total = counted.unwrap_or(pulls.len());
    output["openCount"] = total.into();
    paging.show(output, "pullRequests", pulls, total)
}

/// Counts a list of any length with one more request, if the server numbers its last page.
fn count_by_last_page(api: &Api, first: &Page) -> Result<Option<usize>> {
    let Some(last) = first.link("last")?.filter(|_| first.entries.len() >= DEFAULT_ENTRIES) else {
        return Ok(None);
    };
    let url = last.to_string();
    let number = url.split(['?', '&']).find_map(|pair| pair.strip_prefix("page=")?.parse().ok());
    let Some(number @ 2_u32..) = number else { return Ok(None) };
    let before = (number as usize - 1).saturating_mul(first.entries.len());
    Ok(Some(before.saturating_add(api.page(&last, "")?.entries.len())))
}

pub fn pull_request(api: &Api, Pull { repo, pr }: &Pull, paging: &Paging) -> Result {
    let reply = api.send("GET", &format!("repos/{repo}/pulls/{pr}"), "")?;
    let is_commit =
        |sha: &str| !sha.is_empty() && sha.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let pull = api.read(&reply, |pull| pull["head"]["sha"].as_str().is_some_and(is_commit))?;
    let commit = format!("repos/{repo}/commits/{}", text(&pull["head"]["sha"], 64));
    let mut output = json!({
        "repo": repo,
        "number": pr,
        "title": text(&pull["title"], MAX_TITLE),
        "author": author(&pull),
        "state": if pull["merged"] == true { Some("merged") } else { pull["state"].as_str() },
        "draft": pull["draft"],
        "mergeable": pull["mergeable"],
        "head": pull["head"]["ref"],
        "base": pull["base"]["ref"],
        "updatedAt": pull["updated_at"],
        "url": pull["html_url"],
        "body": text(&pull["body"], 1000),
    });

    // CI reports through either of two APIs, and a token may be allowed to read only one.
    let check = |name, result: &Value| Some(json!({ "name": name, "result": result }));
    let runs = api.list(&format!("{commit}/check-runs"), "/check_runs", |run| {
        let result = if run["conclusion"].is_null() { "status" } else { "conclusion" };
        check(text(&run["name"], MAX_TITLE), &run[result])
    });
    let statuses = api.list(&format!("{commit}/status"), "/statuses", |status| {
        check(text(&status["context"], MAX_TITLE), &status["state"])
    });
    let mut checks = Vec::new();
    for (kind, list) in [("checkRunsUnread", runs), ("statusesUnread", statuses)] {
        match list {
            Ok(list) => checks.extend(list),
            Err(failure) if is_denial(&failure) => output[kind] = failure.message.into(),
            Err(failure) => return Err(failure),
        }
    }
    // What needs attention comes first, so that a cut list still shows it.
    checks.sort_by_key(|check| match check["result"].as_str() {
        Some("success" | "neutral" | "skipped") => 2,
        Some("queued" | "in_progress" | "pending" | "waiting" | "requested") => 1,
        _ => 0,
    });
    let total = checks.len();
    output["checkCount"] = total.into();
    paging.show(output, "checks", checks, total)
}

pub fn comments(api: &Api, pull: &Pull, paging: &Paging) -> Result {
    let length = if paging.wants_all() { usize::MAX } else { 300 };
    let summary = |comment: &Value| {
        let mut summary = json!({
            "author": author(comment),
            "createdAt": comment["created_at"],
            "body": cut(&unmarked(comment["body"].as_str().unwrap_or_default()), length),
            "url": comment["html_url"],
        });
        if comment["path"].is_string() {
            summary["path"] = comment["path"].clone();
            summary["line"] = comment["line"].clone();
        }
        Some(summary)
    };
    let mut output = json!({ "repo": pull.repo, "number": pull.pr });
    let mut comments = api.list(&pull.comments_path(), "", summary)?;
    match api.list(&format!("repos/{}/pulls/{}/comments", pull.repo, pull.pr), "", summary) {
        Ok(on_lines) => comments.extend(on_lines),
        Err(failure) if is_denial(&failure) => {
            output["reviewCommentsUnread"] = failure.message.into()
        }
        Err(failure) => return Err(failure),
    }
    comments.sort_by(|a, b| a["createdAt"].as_str().cmp(&b["createdAt"].as_str()));
    let total = comments.len();
    output["commentCount"] = total.into();
    paging.show(output, "comments", comments, total)
}

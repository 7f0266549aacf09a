//! A fake of GitHub's REST API. Its replies hold the fields that the helper reads, with the
//! names and types of GitHub's published schema.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Answer, Request, Server};
use crate::rig::random;

pub const REPO: &str = "acme/widgets";
/// What `REPO` was called before it was renamed.
pub const OLD_REPO: &str = "acme/gadgets";
const BY_ID: &str = "/repositories/42/";

pub struct GitHub {
    pub url: String,
    /// The only token that the server accepts.
    pub token: String,
    server: Server,
    state: Arc<Mutex<State>>,
}

/// Everything but `pulls` and `faults` belongs to pull request 1.
#[derive(Default)]
pub struct State {
    pub pulls: Vec<Value>,
    pub comments: Vec<Value>,
    pub review_comments: Vec<Value>,
    pub check_runs: Vec<Value>,
    pub statuses: Vec<Value>,
    /// Leaves `rel="last"` out of the links, as a minimal look-alike would.
    pub hides_last_page: bool,
    faults: VecDeque<(&'static str, Fault)>,
}

pub enum Fault {
    /// Gives this answer, and does nothing.
    Instead(Answer),
    /// Carries the request out, and then gives this answer.
    After(Answer),
    /// Carries the request out only after this long, whether or not the client is still there.
    Late(Duration),
}

impl GitHub {
    /// With open pull requests numbered from `pulls` down to 1.
    pub fn start(pulls: u64) -> Self {
        let pulls = (1..=pulls).rev().map(pull).collect();
        let state = Arc::new(Mutex::new(State { pulls, ..State::default() }));
        let token = random();
        let shared = state.clone();
        let authorization = format!("Bearer {token}");
        let server = Server::start(move |request| {
            let fault = shared.lock().unwrap().take_fault(&request.method);
            let serve = || shared.lock().unwrap().serve(request, &authorization);
            match fault {
                None => serve(),
                Some(Fault::Instead(answer)) => answer,
                Some(Fault::After(answer)) => {
                    serve();
                    answer
                }
                Some(Fault::Late(delay)) => {
                    std::thread::sleep(delay);
                    serve()
                }
            }
        });
        Self { url: server.url.clone(), token, server, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Misbehaves once, on the next request with `method`. Faults queue up.
    pub fn fail_next(&self, method: &'static str, fault: Fault) {
        self.state().faults.push_back((method, fault));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.server.requests()
    }

    /// The bodies of the comments that it holds.
    pub fn comments(&self) -> Vec<String> {
        self.state().comments.iter().map(|it| it["body"].as_str().unwrap().to_owned()).collect()
    }
}

pub fn pull(number: u64) -> Value {
    json!({
        "number": number,
        "state": "open",
        "title": format!("Change {number}"),
        "body": null,
        "user": { "login": "ada" },
        "draft": false,
        "html_url": format!("https://github.test/{REPO}/pull/{number}"),
        "updated_at": "2026-03-01T12:00:00Z",
        "head": { "ref": "topic", "sha": format!("{number:040x}") },
        "base": { "ref": "main", "repo": { "full_name": REPO } },
    })
}

pub fn comment(id: usize, body: &str) -> Value {
    json!({
        "id": id,
        "body": body,
        "user": { "login": "ada" },
        "html_url": format!("https://github.test/{REPO}/pull/1#issuecomment-{id}"),
        "created_at": "2026-03-01T12:00:00Z",
    })
}

pub fn error(status: u16, message: &str) -> Answer {
    Answer::json(status, json!({ "message": message, "documentation_url": "https://github.test" }))
}

impl State {
    fn take_fault(&mut self, method: &str) -> Option<Fault> {
        let position = self.faults.iter().position(|(wanted, _)| *wanted == method)?;
        Some(self.faults.remove(position)?.1)
    }

    fn serve(&mut self, request: &Request, authorization: &str) -> Answer {
        if !request.headers.contains_key("user-agent") {
            return Answer::text(403, "Request forbidden by administrative rules.");
        }
        if request.headers.get("authorization").is_none_or(|given| given != authorization) {
            return error(401, "Bad credentials");
        }
        if let Some(rest) = request.target.strip_prefix(&format!("/repos/{OLD_REPO}/")) {
            let location = format!("http://{}{BY_ID}{rest}", request.headers["host"]);
            let status = if request.method == "GET" { 301 } else { 307 };
            return error(status, "Moved Permanently").with("location", location);
        }
        let path = request.target.split('?').next().unwrap();
        let path = path.strip_prefix(&format!("/repos/{REPO}/")).or(path.strip_prefix(BY_ID));
        let path = path.unwrap_or_default();
        let page = |list: &[Value], wrap: &dyn Fn(&[Value]) -> Value| {
            paged(request, path, list, wrap, self.hides_last_page)
        };
        match (&*request.method, &path.split('/').collect::<Vec<_>>()[..]) {
            ("GET", ["pulls"]) => page(&self.pulls, &|it| json!(it)),
            ("GET", ["pulls", number]) => {
                let found =
                    self.pulls.iter().find(|it| it["number"].as_u64() == number.parse().ok());
                let Some(mut pull) = found.cloned() else { return error(404, "Not Found") };
                pull["merged"] = json!(false);
                pull["mergeable"] = json!(true);
                Answer::json(200, pull)
            }
            ("GET", ["pulls", "1", "comments"]) => page(&self.review_comments, &|it| json!(it)),
            ("GET", ["issues", "1", "comments"]) => page(&self.comments, &|it| json!(it)),
            ("GET", ["commits", _, "check-runs"]) => page(
                &self.check_runs,
                &|it| json!({ "total_count": self.check_runs.len(), "check_runs": it }),
            ),
            ("GET", ["commits", _, "status"]) => page(
                &self.statuses,
                &|it| json!({ "total_count": self.statuses.len(), "statuses": it }),
            ),
            ("POST", ["issues", "1", "comments"]) => {
                let sent: Value = serde_json::from_str(&request.body).unwrap_or_default();
                let body = sent["body"].as_str().filter(|body| body.chars().count() <= 65_536);
                let Some(body) = body else { return error(422, "Validation Failed") };
                let comment = comment(self.comments.len() + 1, body);
                self.comments.push(comment.clone());
                Answer::json(201, comment)
            }
            _ => error(404, "Not Found"),
        }
    }
}

fn paged(
    request: &Request,
    path: &str,
    list: &[Value],
    wrap: &dyn Fn(&[Value]) -> Value,
    hides_last: bool,
) -> Answer {
    let number = |name: &str| {
        request.target.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.parse().ok())
    };
    let size = number("per_page=").unwrap_or(30).min(100);
    let page = number("page=").unwrap_or(1);
    let last = list.len().div_ceil(size);
    let host = &request.headers["host"];
    let links = [
        ("prev", page - 1, page > 1),
        ("next", page + 1, page < last),
        ("last", last, page < last && !hides_last),
    ];
    let links = links.iter().filter(|(.., shown)| *shown).map(|(relation, page, _)| {
        format!("<http://{host}{BY_ID}{path}?per_page={size}&page={page}>; rel=\"{relation}\"")
    });
    let answer = Answer::json(200, wrap(list.chunks(size).nth(page - 1).unwrap_or_default()));
    if last > 1 { answer.with("link", links.collect::<Vec<_>>().join(", ")) } else { answer }
}

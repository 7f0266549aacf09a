//! The curl preset as the tool `api`, with a server that answers as each request's path asks.

use super::postgres::Store;
use super::{Answer, Request, Server};
use crate::rig::*;

pub struct Api {
    pub rig: Rig,
    pub server: Server,
}

impl Api {
    /// `keys` are the tool's. The rig has `post` too.
    pub fn new(store: &Store, keys: &str) -> Self {
        let server = Server::start(answer);
        let host = &server.url["http://".len()..];
        let rig = store.with_post(&format!(
            "[tools.api]\npreset = 'curl'\ncredential = 'main'\nnetwork = ['{host}']\n{keys}"
        ));
        Self { rig, server }
    }

    /// `URL` stands for the server, and `api` is silent.
    pub fn sh(&self, string: &str) -> Ran {
        self.rig.sh(&string.replace("api ", "api -s ").replace("URL", &self.server.url))
    }

    /// Each request but a GET that has reached the server, as its method, its target and its body.
    pub fn changes(&self) -> Vec<String> {
        let changes = self.server.requests().into_iter().filter(|it| it.method != "GET");
        changes.map(|it| format!("{} {} {}", it.method, it.target, it.body)).collect()
    }
}

fn answer(request: &Request) -> Answer {
    match request.target.split('/').nth(1).unwrap_or_default() {
        "hang" => Answer::Hang,
        "echo" => Answer::text(200, &request.headers["x-reply"]),
        "account" => Answer::text(200, r#"{"items": [1], "password": "Tangerine42"}"#),
        name => Answer::text(name.parse().unwrap_or(201), format!("made {}", request.target)),
    }
}

/// The argument with which an answer lets its write run once more.
#[track_caller]
pub fn again(answer: &Ran) -> String {
    answer.json()["again"].as_str().unwrap().to_owned()
}

//! JSON-RPC with a server on its stdin and stdout, one request at a time.
//!
//! rmcp's client would take a line of any length, and wait for ever after one that it cannot parse.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;

const MAX_MESSAGE: usize = 16 << 20;
const METHOD_NOT_FOUND: i32 = -32601;

pub struct Connection {
    to_server: pipe::Sender,
    from_server: BufReader<pipe::Receiver>,
    unsent: Vec<u8>,
    line: Vec<u8>,
    last_id: u64,
}

/// The server's `result`, or else the message of its `error`.
pub type Answer = Result<Value, String>;

/// The connection is of no further use. It completes "the server …".
pub struct Broken(pub &'static str);

impl Connection {
    pub fn new(to_server: pipe::Sender, from_server: pipe::Receiver) -> Self {
        let from_server = BufReader::new(from_server);
        Self { to_server, from_server, unsent: Vec::new(), line: Vec::new(), last_id: 0 }
    }

    pub fn has_ended(&self) -> bool {
        let mut watched = [PollFd::new(self.from_server.get_ref(), PollFlags::empty())];
        poll(&mut watched, Some(&Timespec::default())) == Ok(1)
    }

    /// It goes out with the next request.
    pub fn notify(&mut self, method: &str) {
        self.queue(json!({ "method": method }));
    }

    pub async fn ask(&mut self, method: &str, params: Value) -> Result<Answer, Broken> {
        self.last_id += 1;
        self.queue(json!({ "id": self.last_id, "method": method, "params": params }));
        loop {
            let line = self.next_line().await?;
            let Ok(Value::Object(mut message)) = serde_json::from_slice(&line) else {
                // Many print a greeting before they answer for the first time.
                if self.last_id == 1 || line.trim_ascii().is_empty() {
                    continue;
                }
                return Err(Broken("sent a line that is no JSON-RPC message"));
            };
            match (message.remove("id"), message.get("method")) {
                (Some(id), Some(method)) if method == "ping" => {
                    self.queue(json!({ "id": id, "result": {} }))
                }
                (Some(id), Some(_)) => {
                    let error = json!({ "code": METHOD_NOT_FOUND, "message": "wardsh serves no such request" });
                    self.queue(json!({ "id": id, "error": error }));
                }
                (Some(id), None) if id == self.last_id || id.is_null() => {
                    let error = message.remove("error").unwrap_or_default();
                    let error = error["message"].as_str().unwrap_or("it gave no result").to_owned();
                    return Ok(message.remove("result").ok_or(error));
                }
                _ => {}
            }
        }
    }

    fn queue(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.unsent.extend(format!("{message}\n").bytes());
    }

    /// It writes meanwhile, since a server may read nothing until its own output has been read.
    async fn next_line(&mut self) -> Result<Vec<u8>, Broken> {
        while !self.line.ends_with(b"\n") {
            if self.line.len() > MAX_MESSAGE || self.unsent.len() > 4 * MAX_MESSAGE {
                return Err(Broken(
                    "sent a message of over 16 MiB, or reads none of the answers that it asks for",
                ));
            }
            let room = MAX_MESSAGE + 1 - self.line.len();
            let mut from_server = (&mut self.from_server).take(room as u64);
            tokio::select! {
                written = self.to_server.write(&self.unsent), if !self.unsent.is_empty() => {
                    self.unsent.drain(..written.or(Err(Broken("has ended")))?);
                }
                read = from_server.read_until(b'\n', &mut self.line) => {
                    if !matches!(read, Ok(1..)) {
                        return Err(Broken("has ended"));
                    }
                }
            }
        }
        Ok(std::mem::take(&mut self.line))
    }
}

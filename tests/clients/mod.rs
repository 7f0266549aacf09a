//! What stands in front of wardsh in a test: an MCP client, and a terminal.

pub mod harness;

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use serde_json::{Value, json};

pub struct Mcp {
    pub child: Child,
    replies: BufReader<ChildStdout>,
    early: HashMap<u64, Value>,
    pub notifications: Vec<Value>,
    sent: u64,
}

impl Mcp {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut mcp =
            Self { child, replies, early: HashMap::new(), notifications: Vec::new(), sent: 0 };
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "0" } });
        let id = mcp.request("initialize", hello);
        assert_eq!(mcp.reply(id)["result"]["protocolVersion"], "2025-06-18");
        mcp.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        mcp
    }

    pub fn send(&mut self, message: impl ToString) {
        self.child
            .stdin
            .as_ref()
            .unwrap()
            .write_all((message.to_string() + "\n").as_bytes())
            .unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.sent += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }));
        self.sent
    }

    pub fn begin(&mut self, name: &str, arguments: Value) -> u64 {
        self.request(
            "tools/call",
            json!({ "name": name, "arguments": arguments, "_meta": { "progressToken": "p" } }),
        )
    }

    pub fn reply(&mut self, id: u64) -> Value {
        while !self.early.contains_key(&id) {
            let mut line = String::new();
            self.replies.read_line(&mut line).unwrap();
            let message: Value = serde_json::from_str(&line).expect("the server left");
            match message["id"].as_u64() {
                Some(id) => drop(self.early.insert(id, message)),
                None => self.notifications.push(message),
            }
        }
        self.early.remove(&id).unwrap()
    }

    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        let id = self.begin(name, arguments);
        self.reply(id)["result"].take()
    }

    /// The text that the model reads.
    pub fn sh(&mut self, command: &str) -> String {
        text(&self.call("shell", json!({ "command": command })))
    }

    pub fn close(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn text(result: &Value) -> String {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{result}")).into()
}

pub struct Terminal {
    pub child: Child,
    pub master: File,
    pub shown: String,
    seen: usize,
}

impl Terminal {
    /// `command` is `setsid --ctty` and what to run.
    pub fn start(command: &mut Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = pty::openpt(flags).unwrap();
        pty::unlockpt(&master).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 50, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let inner = || pty::ioctl_tiocgptpeer(&master, flags).unwrap();
        let child = command.stdin(inner()).stdout(inner()).stderr(inner()).spawn().unwrap();
        Self { child, master: master.into(), shown: String::new(), seen: 0 }
    }

    /// Like `ask`, for a program that draws its screen. Such a one drops keys that come just after
    /// it has drawn, and takes keys that come together for a paste.
    #[track_caller]
    pub fn press(&mut self, first: &str, then: &str, answer: &str) {
        let pause = || std::thread::sleep(std::time::Duration::from_secs(1));
        pause();
        self.ask(first, "");
        pause();
        if !(0..3).any(|_| self.is_answered(then, answer, 15)) {
            self.ask(then, answer);
        }
    }

    /// What was shown, without escape sequences and runs of spaces.
    pub fn text(&self) -> String {
        regex::Regex::new(r"(\x1b\[[^@-~]*.|\s)+").unwrap().replace_all(&self.shown, " ").into()
    }

    /// Types `keys`, and waits until `answer` is shown.
    #[track_caller]
    pub fn ask(&mut self, keys: &str, answer: &str) {
        assert!(self.is_answered(keys, answer, 60), "never shown: {answer:?} in {:?}", self.text());
    }

    /// False once the program has ended, or has been silent for `seconds`.
    fn is_answered(&mut self, keys: &str, answer: &str, seconds: i64) -> bool {
        self.master.write_all(keys.as_bytes()).unwrap();
        while !self.shown[self.seen..].contains(answer) {
            let ready = poll(
                &mut [PollFd::new(&self.master, PollFlags::IN)],
                Some(&Timespec { tv_sec: seconds, tv_nsec: 0 }),
            );
            let mut buffer = [0; 4096];
            let length =
                if ready == Ok(1) { self.master.read(&mut buffer).unwrap_or(0) } else { 0 };
            if length == 0 {
                return false;
            }
            self.shown += &String::from_utf8_lossy(&buffer[..length]);
        }
        self.seen += self.shown[self.seen..].find(answer).unwrap() + answer.len();
        true
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

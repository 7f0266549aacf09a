//! Services on loopback for the helpers to talk to, and the small HTTP server under the fake ones.

pub mod api;
pub mod github;
pub mod moto;
pub mod postgres;
pub mod radicale;
pub mod web;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;
use tokio::net::TcpSocket;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

#[derive(Clone)]
pub enum Answer {
    Reply {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
    /// Sends nothing until the client goes away.
    Hang,
    /// Closes the connection without a reply.
    Drop,
}

impl Answer {
    pub fn text(status: u16, body: impl ToString) -> Self {
        Self::Reply { status, headers: Vec::new(), body: body.to_string() }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::text(status, body).with("content-type", "application/json; charset=utf-8")
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        if let Self::Reply { headers, .. } = &mut self {
            headers.push((name, value.to_string()));
        }
        self
    }
}

/// Records each request, and answers it on a thread of its own. It stops when dropped.
pub struct Server {
    pub url: String,
    address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub fn start(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let server = Self {
            url: format!("http://{address}"),
            address,
            requests: Arc::default(),
            stopped: Arc::default(),
        };
        let requests = server.requests.clone();
        let stopped = server.stopped.clone();
        let serve = Arc::new(move |stream: TcpStream| {
            let request = read_request(&stream)?;
            requests.lock().unwrap().push(request.clone());
            write_answer(stream, answer(&request)).ok()
        });
        thread::spawn(move || {
            let open = listener.incoming().take_while(|_| !stopped.load(Ordering::SeqCst));
            for stream in open.flatten() {
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        server
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

/// `None` if the client went away before the request was whole.
fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = (&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let first = lines.next()?;
    let (method, rest) = first.split_once(' ')?;
    let header = |line: String| {
        line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
    };
    let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(Ok(0), |it| it.parse()).ok()?];
    reader.read_exact(&mut body).ok()?;
    Some(Request {
        method: method.to_owned(),
        target: rest.split_once(' ')?.0.to_owned(),
        headers,
        body: String::from_utf8(body).ok()?,
    })
}

fn write_answer(mut stream: TcpStream, answer: Answer) -> std::io::Result<()> {
    match answer {
        Answer::Drop => Ok(()),
        Answer::Hang => stream.read_to_end(&mut Vec::new()).map(drop),
        Answer::Reply { status, headers, body } => {
            let mut head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\n");
            for (name, value) in headers {
                head += &format!("{name}: {value}\r\n");
            }
            let reply = format!("{head}content-length: {}\r\n\r\n{body}", body.len());
            stream.write_all(reply.as_bytes())
        }
    }
}

/// A port that refuses connections until a server asks for it by number. While the socket lives, the
/// kernel hands it to no other test.
pub fn reserve_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    socket.set_reuseaddr(true).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

/// A helper as the supervisor starts it for a write that began long ago, with a fresh key.
pub fn helper(name: &str, args: &[&str]) -> Command {
    let mut command = Command::new(crate::rig::bin_folder().join(name));
    command.args(args).env_clear();
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env("WARDSH_WRITE_KEY", write_key()).env("WARDSH_WRITE_STARTED", "1");
    command
}

pub fn write_key() -> String {
    hex::encode(crate::rig::random())
}

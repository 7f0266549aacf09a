//! Reads a client's lines. rmcp's own reader drops a line that it cannot parse, and the client
//! then waits for ever. Here each such line gets an error, with its id where that can be found.

use std::io;

use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader, Empty};
use tokio::task::JoinSet;

const MAX_LINE: usize = 16 << 20;
const PIECE: u64 = 64 << 10;

/// rmcp may drop `receive` at any await, so whatever is under way is kept in here.
pub struct Lines<R, W: AsyncWrite> {
    input: BufReader<R>,
    line: Vec<u8>,
    output: AsyncRwTransport<RoleServer, Empty, W>,
    error_reply: JoinSet<io::Result<()>>,
}

impl<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Lines<R, W> {
    pub fn new(input: R, output: W) -> Self {
        Self {
            input: BufReader::new(input),
            line: Vec::new(),
            output: AsyncRwTransport::new_server(tokio::io::empty(), output),
            error_reply: JoinSet::new(),
        }
    }

    /// Of a line that is too long, the middle is left out. `None` when the client has left.
    async fn next_line(&mut self) -> Option<Vec<u8>> {
        while !self.line.ends_with(b"\n") {
            self.line.truncate(MAX_LINE + 1);
            let mut piece = (&mut self.input).take(PIECE);
            if piece.read_until(b'\n', &mut self.line).await.ok()? == 0 {
                return None;
            }
        }
        Some(std::mem::take(&mut self.line))
    }
}

impl<R, W> Transport<RoleServer> for Lines<R, W>
where
    R: AsyncRead + Send + Unpin,
    W: AsyncWrite + Send + Unpin + 'static,
{
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.output.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            // One at a time, so that a client which does not read cannot pile them up.
            self.error_reply.join_next().await;
            let line = self.next_line().await?;
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if line.trim_ascii().is_empty() {
                continue;
            }
            let error = match parse(line) {
                Ok(message) => return Some(message),
                Err(error) => error,
            };
            let envelope = Envelope::of(line);
            if envelope.wants_reply() {
                let reply = ServerJsonRpcMessage::error(error, envelope.id);
                self.error_reply.spawn(self.output.send(reply));
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}

fn parse(line: &[u8]) -> Result<ClientJsonRpcMessage, ErrorData> {
    let invalid = |cause: &'static str| ErrorData::invalid_request(cause, None);
    if line.len() > MAX_LINE {
        return Err(invalid("the message is over 16 MiB. Send less in one call"));
    }
    match serde_json::from_slice(line) {
        // rmcp takes a request for a notification if its id is of the wrong type.
        Ok(ClientJsonRpcMessage::Notification(_)) if Envelope::of(line).has_id => {
            Err(invalid("the id must be a string or an integer"))
        }
        Ok(message) => Ok(message),
        Err(error) if error.is_data() => Err(invalid("this is not one JSON-RPC 2.0 request")),
        // serde_json's messages about syntax quote nothing.
        Err(error) => Err(ErrorData::parse_error(
            format!("the message is not valid JSON, or its text is not valid Unicode: {error}"),
            None,
        )),
    }
}

/// What can be told of a message from its outermost keys, as far as they can be read.
#[derive(Default)]
struct Envelope {
    id: Option<RequestId>,
    has_id: bool,
    has_method: bool,
    is_response: bool,
    is_whole: bool,
}

impl Envelope {
    fn of(line: &[u8]) -> Self {
        let mut envelope = Self::default();
        let mut json = serde_json::Deserializer::from_slice(line);
        envelope.is_whole = json.deserialize_map(&mut envelope).and_then(|()| json.end()).is_ok();
        envelope
    }

    /// JSON-RPC answers neither a notification nor a response.
    fn wants_reply(&self) -> bool {
        let is_notification = self.is_whole && self.has_method && !self.has_id;
        !is_notification && (self.has_method || !self.is_response)
    }
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.has_method |= key == "method";
            self.is_response |= key == "result" || key == "error";
            if key == "id" {
                self.has_id = true;
                self.id = serde_json::from_value(map.next_value()?).ok();
            } else {
                // Skipping checks neither Unicode nor depth, so an id after such a value is found.
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

//! Reads the start of a program's connection, and logs in to the real server.

use std::io;

use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::message::{Connection, Message, malformed};
use crate::credential::Value;
use crate::gateway::error::Error;
use crate::gateway::link::Link;
use crate::gateway::logins::Login;

/// The server's own limit.
const MAX_STARTUP: u32 = 10_000;
/// What a connection's first message starts with.
const VERSION_3: u32 = 3 << 16;
const CANCEL: u32 = 80_877_102;
const TLS: u32 = 80_877_103;
const GSS: u32 = 80_877_104;

pub enum Start {
    /// Its body names the query to cancel, by a key that only its own connection was told.
    Cancel(Vec<u8>),
    Login(Startup),
}

pub struct Startup {
    parameters: Vec<(String, String)>,
    /// Whether it asks for a later minor version, or for an extension of the protocol.
    asks_for_more: bool,
}

/// `None` if the program has hung up.
pub(super) async fn accept(
    mut program: TcpStream,
    link: &Link,
) -> Result<Option<(Connection, Start)>, Error> {
    let failed = |cause| closed(link, &cause);
    let (mut code, mut body) = read_start(&mut program).await.map_err(failed)?;
    if code == GSS {
        program.write_all(b"N").await.map_err(failed)?;
        (code, body) = read_start(&mut program).await.map_err(failed)?;
    }
    let program: Connection = if code == TLS {
        program.write_all(b"S").await.map_err(failed)?;
        let Some(mut program) = link.accept_tls(program, "postgresql").await? else {
            return Ok(None);
        };
        (code, body) = read_start(&mut program).await.map_err(failed)?;
        Box::new(program)
    } else {
        Box::new(program)
    };
    let start = match code {
        CANCEL => Start::Cancel(body),
        _ => Start::Login(Startup::parse(code, &body).map_err(failed)?),
    };
    Ok(Some((program, start)))
}

pub(super) fn closed(link: &Link, cause: &io::Error) -> Error {
    Error::Failed(format!("a connection to {} was closed: {cause}", link.target.host()))
}

async fn read_start(program: &mut (impl AsyncRead + Unpin)) -> io::Result<(u32, Vec<u8>)> {
    let length = program.read_u32().await?;
    if !(8..=MAX_STARTUP).contains(&length) {
        return Err(malformed("its first message is malformed, or over 10,000 bytes"));
    }
    let code = program.read_u32().await?;
    let mut body = vec![0; length as usize - 8];
    program.read_exact(&mut body).await?;
    Ok((code, body))
}

impl Startup {
    pub fn parse(code: u32, body: &[u8]) -> io::Result<Self> {
        let text = str::from_utf8(body).ok().and_then(|text| text.strip_suffix("\0\0"));
        let words = Vec::from_iter(text.unwrap_or_default().split('\0'));
        let (pairs, rest) = words.as_chunks::<2>();
        if code >> 16 != 3 || !rest.is_empty() || pairs.iter().any(|[name, _]| name.is_empty()) {
            return Err(malformed("its first message is not that of protocol 3"));
        }
        let mut parameters =
            Vec::from_iter(pairs.iter().map(|[name, value]| (name.to_string(), value.to_string())));
        parameters.retain(|(name, _)| !name.starts_with("_pq_."));
        Ok(Self { asks_for_more: code != VERSION_3 || parameters.len() < pairs.len(), parameters })
    }

    /// As for the server, the last of two counts.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.iter().rfind(|(given, _)| given == name).map(|(_, value)| &**value)
    }

    /// Asks the program for its password, and returns it.
    pub async fn ask_password(&self, program: &mut Connection) -> io::Result<Vec<u8>> {
        if self.asks_for_more {
            Message::new(b'v', &[&VERSION_3.to_be_bytes(), &[0; 4]]).write(program).await?;
        }
        Message::new(b'R', &[&3u32.to_be_bytes()]).send(program).await?;
        Ok(Message::read(program).await?.strings::<1>()?.0[0].to_vec())
    }
}

/// Over verified TLS, unless the server is on this machine and the registry names no authority for it.
pub(super) async fn connect(link: &Link, login: &Login) -> Result<Connection, Error> {
    let host = link.target.host();
    let mut server = link.connect().await?;
    if server.is_local && !login.rules.has_own_ca_file {
        return Ok(Box::new(server.stream));
    }
    let insecure = |cause: &dyn std::fmt::Display| {
        Error::Failed(format!("cannot connect securely to {host}: {cause}"))
    };
    send_start(&mut server.stream, TLS, &[]).await.map_err(|cause| insecure(&cause))?;
    if server.stream.read_u8().await.map_err(|cause| insecure(&cause))? != b'S' {
        return Err(insecure(&"it does not support TLS"));
    }
    let secure = login.roots.connect(&host.name, server.stream).await;
    Ok(Box::new(secure.map_err(|cause| insecure(&cause))?))
}

pub async fn cancel(mut server: Connection, body: &[u8]) -> io::Result<()> {
    send_start(&mut server, CANCEL, body).await?;
    // The server hangs up when it has done so, and the program waits for that.
    let _ = server.read_u8().await;
    Ok(())
}

/// Returns the server's last word: that the login is good, or an error.
pub async fn log_in(
    server: &mut Connection,
    startup: &Startup,
    password: &Value,
) -> io::Result<Message> {
    let pairs = startup.parameters.iter().map(|(name, value)| format!("{name}\0{value}\0"));
    send_start(server, VERSION_3, format!("{}\0", String::from_iter(pairs)).as_bytes()).await?;
    let mut scram = None;
    loop {
        let request = Message::read(server).await?;
        let Some((kind, data)) = request.body.split_first_chunk().filter(|_| request.tag == b'R')
        else {
            return Ok(request);
        };
        let answer = match (u32::from_be_bytes(*kind), &mut scram) {
            // A server that has begun SCRAM must prove that it knows the password too.
            (0, None) => return Ok(request),
            (3, None) => Value::new([password.expose(), b"\0"].concat()),
            (5, None) => {
                let salt = data.try_into().map_err(|_| malformed("its salt is malformed"))?;
                let user = startup.get("user").unwrap_or_default();
                Value::new((md5_hash(user.as_bytes(), password.expose(), salt) + "\0").into())
            }
            (10, None) => {
                let first = scram
                    .insert(ScramSha256::new(password.expose(), ChannelBinding::unsupported()))
                    .message();
                let length = (first.len() as u32).to_be_bytes();
                Value::new([SCRAM_SHA_256.as_bytes(), b"\0", &length, first].concat())
            }
            (11, Some(exchange)) => {
                exchange.update(data)?;
                Value::new(exchange.message().to_vec())
            }
            (12, Some(exchange)) => {
                exchange.finish(data)?;
                scram = None;
                continue;
            }
            _ => {
                return Err(malformed("the server asks for a kind of login other than a password"));
            }
        };
        Message::new(b'p', &[answer.expose()]).send(server).await?;
    }
}

async fn send_start(
    server: &mut (impl AsyncWriteExt + Unpin),
    code: u32,
    body: &[u8],
) -> io::Result<()> {
    let length = body.len() as u32 + 8;
    server.write_all(&[&length.to_be_bytes(), &code.to_be_bytes(), body].concat()).await?;
    server.flush().await
}

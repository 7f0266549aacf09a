//! The sandbox's name server. It asks nobody, so a look-up carries nothing out.

use std::net::Ipv4Addr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

const HEADER_LEN: usize = 12;
const MAX_UDP_QUERY: usize = 512;
const TYPE_A: [u8; 2] = [0, 1];
const CLASS_IN: [u8; 2] = [0, 1];
/// The flags of a reply from a recursive server. The status goes into the lowest four bits.
const REPLY_FLAGS: u16 = 0x8180;
const NO_SUCH_NAME: u16 = 3;
/// A compressed name that refers to the one in the question.
const SAME_NAME: [u8; 2] = [0xc0, HEADER_LEN as u8];
const TTL_SECONDS: u32 = 3600;

pub(super) async fn serve_udp(socket: UdpSocket, resolve: impl Fn(&str) -> Option<Ipv4Addr>) {
    let mut query = [0; MAX_UDP_QUERY];
    while let Ok((length, sender)) = socket.recv_from(&mut query).await {
        if let Some(reply) = answer(&query[..length], &resolve) {
            let _ = socket.send_to(&reply, sender).await;
        }
    }
}

/// Over TCP, each message comes after its length.
pub(super) async fn serve_tcp(
    mut stream: TcpStream,
    resolve: impl Fn(&str) -> Option<Ipv4Addr>,
) -> std::io::Result<()> {
    loop {
        let mut query = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut query).await?;
        let reply = answer(&query, &resolve).unwrap_or_default();
        let length = (reply.len() as u16).to_be_bytes();
        stream.write_all(&[&length, &reply[..]].concat()).await?;
    }
}

/// The reply to the first question of `query`. `None` if that is malformed.
pub fn answer(query: &[u8], resolve: impl Fn(&str) -> Option<Ipv4Addr>) -> Option<Vec<u8>> {
    let (name, name_end) = read_name(query)?;
    // The name is followed by two bytes for the type, and two for the class.
    let question = query.get(HEADER_LEN..name_end + 4)?;
    let address = if is_host_name(&name) { resolve(&name) } else { None };
    // For any other type, such as IPv6, the name exists but has no record.
    let record = address.filter(|_| query[name_end..].starts_with(&TYPE_A));

    let flags = if address.is_some() { REPLY_FLAGS } else { REPLY_FLAGS | NO_SUCH_NAME };
    let id = &query[..2];
    let mut reply = id.to_vec();
    // The flags, then how many questions, answers, authorities and additional records there are.
    for field in [flags, 1, record.is_some().into(), 0, 0] {
        reply.extend(field.to_be_bytes());
    }
    reply.extend(question);
    if let Some(address) = record {
        reply.extend([SAME_NAME, TYPE_A, CLASS_IN].as_flattened());
        reply.extend(TTL_SECONDS.to_be_bytes());
        reply.extend(4u16.to_be_bytes());
        reply.extend(address.octets());
    }
    Some(reply)
}

/// The first question's name in lower case, and where it ends.
fn read_name(query: &[u8]) -> Option<(String, usize)> {
    let mut labels = Vec::new();
    let mut at = HEADER_LEN;
    loop {
        let length = usize::from(*query.get(at)?);
        at += 1;
        if length == 0 {
            return Some((labels.join("."), at));
        }
        labels.push(String::from_utf8_lossy(query.get(at..at + length)?).to_ascii_lowercase());
        at += length;
    }
}

/// A name that is refused is shown to the agent, so it must be printable. A reverse look-up names
/// no host that the operator could declare.
fn is_host_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && !name.ends_with(".arpa")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_query_that_stops_short_gets_no_answer() {
        let query = b"id\x01\0\0\x01\0\0\0\0\0\0\x01A\x02bc\0\0\x01\0\x01";
        let resolve = |name: &str| (name == "a.bc").then_some([127, 128, 0, 9].into());
        assert!(super::answer(query, resolve).unwrap().ends_with(&[127, 128, 0, 9]));
        assert!((0..query.len()).all(|length| super::answer(&query[..length], resolve).is_none()));
    }
}

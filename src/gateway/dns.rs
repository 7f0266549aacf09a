//! The sandbox's name server. It asks nobody, so a look-up carries nothing out.

use std::net::Ipv4Addr;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use super::Gateway;

const HEADER: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];
const NO_SUCH_NAME: u8 = 3;

/// Over TCP each message comes after its length.
pub async fn serve_stream(gateway: &Gateway, mut stream: TcpStream) -> std::io::Result<()> {
    loop {
        let mut query = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut query).await?;
        let reply = answer(&query, |name| gateway.resolve(name)).unwrap_or_default();
        stream.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).await?;
    }
}

pub async fn serve(gateway: Arc<Gateway>, socket: UdpSocket) {
    let mut query = [0; 512];
    while let Ok((length, from)) = socket.recv_from(&mut query).await {
        if let Some(reply) = answer(&query[..length], |name| gateway.resolve(name)) {
            let _ = socket.send_to(&reply, from).await;
        }
    }
}

/// `None` for what is no query.
pub fn answer(query: &[u8], resolve: impl Fn(&str) -> Option<Ipv4Addr>) -> Option<Vec<u8>> {
    let (mut at, mut labels) = (HEADER, Vec::new());
    while let length @ 1.. = usize::from(*query.get(at)?) {
        labels.push(
            String::from_utf8_lossy(query.get(at + 1..at + 1 + length)?).to_ascii_lowercase(),
        );
        at += 1 + length;
    }
    let question = query.get(HEADER..at + 5)?;
    let name = labels.join(".");
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && !name.ends_with(".arpa");
    let address = is_name.then(|| resolve(&name)).flatten();
    let record = address.filter(|_| query[at + 1..at + 3] == TYPE_A);

    // The same id; a recursive answer and its status; one question, and one record or none.
    let status = if address.is_some() { 0 } else { NO_SUCH_NAME };
    let mut reply = [
        &query[..2],
        &[0x81, 0x80 | status, 0, 1, 0, record.is_some().into(), 0, 0, 0, 0],
        question,
    ]
    .concat();
    if let Some(address) = record {
        // The question's name, type A, class IN, good for an hour, four bytes.
        reply.extend(
            [0xc0, HEADER as u8, 0, 1, 0, 1, 0, 0, 0x0e, 0x10, 0, 4]
                .into_iter()
                .chain(address.octets()),
        );
    }
    Some(reply)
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

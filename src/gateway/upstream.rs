//! Connects to a declared host from outside the sandbox, directly or through the operator's proxy.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::metadata::is_metadata;
use super::{Target, no_proxy};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PROXY_REPLY: usize = 16 << 10;

pub struct Server {
    pub stream: TcpStream,
    /// Whether the bytes stay on this machine.
    pub is_local: bool,
}

/// An error is a notice for the agent.
pub async fn connect(target: &Target) -> Result<Server, String> {
    let host = &target.host;
    let failed = |cause: &dyn std::fmt::Display| format!("cannot reach {host}: {cause}");
    let resolved = match host.address() {
        Some(address) => Ok(vec![SocketAddr::new(address, host.port)]),
        // RFC 6761 reserves these two endings, which not every resolver knows.
        None if host.name.ends_with(".localhost") => {
            Ok(vec![SocketAddr::from(([127, 0, 0, 1], host.port))])
        }
        None if host.name.ends_with(".invalid") => Err(std::io::ErrorKind::NotFound.into()),
        None => tokio::net::lookup_host((&*host.name, host.port)).await.map(Vec::from_iter),
    };
    // We connect to the very addresses that were judged, so a second look-up cannot change them.
    for address in resolved.iter().flatten() {
        judge(address.ip(), target.by_wildcard)
            .map_err(|kind| format!("refused: the host {host} leads to {kind}"))?;
    }
    let is_local =
        resolved.as_ref().is_ok_and(|all| all.iter().all(|address| address.ip().is_loopback()));
    let scheme = if host.port == 80 { "http" } else { "https" };
    let proxy = format!("{scheme}://{host}")
        .parse()
        .ok()
        .filter(|_| !is_local && !no_proxy::exempts(host))
        .and_then(|url| Matcher::from_env().intercept(&url));
    let connect = async {
        match proxy {
            Some(proxy) => tunnel(&proxy, &format!("{}:{}", host.name, host.port)).await,
            None => TcpStream::connect(&resolved?[..]).await,
        }
    };
    let stream = tokio::time::timeout(TIMEOUT, connect)
        .await
        .map_err(|cause| failed(&cause))?
        .map_err(|cause| failed(&cause))?;
    let _ = stream.set_nodelay(true);
    Ok(Server { stream, is_local })
}

/// Whoever controls a name under a wildcard chooses its address, so that must be a public one.
fn judge(address: IpAddr, by_wildcard: bool) -> Result<(), &'static str> {
    let address = match address.to_canonical() {
        // NAT64 carries an IPv4 address in its last bits.
        IpAddr::V6(v6) if v6.segments()[..2] == [0x64, 0xff9b] => {
            IpAddr::V4((v6.to_bits() as u32).into())
        }
        other => other,
    };
    let is_private = match address {
        IpAddr::V4(v4) => {
            v4.is_private()
                || matches!(
                    v4.octets(),
                    [0 | 127 | 224.., ..]
                        | [100, 64..128, ..]
                        | [198, 18 | 19, ..]
                        | [192, 0, 0, _]
                )
        }
        IpAddr::V6(v6) => v6.segments()[0] & 0xe000 != 0x2000,
    };
    match () {
        () if is_metadata(address) => {
            Err("a link-local or metadata address, which is never allowed")
        }
        () if by_wildcard && is_private => Err(
            "a private address, which a wildcard does not cover. The operator can declare it by name",
        ),
        () => Ok(()),
    }
}

async fn tunnel(proxy: &Intercept, authority: &str) -> std::io::Result<TcpStream> {
    let url = proxy.uri();
    let host = url
        .host()
        .filter(|_| url.scheme_str() == Some("http"))
        .ok_or_else(|| std::io::Error::other("the proxy's URL must start with http://"))?;
    let mut stream =
        TcpStream::connect((host.trim_matches(['[', ']']), url.port_u16().unwrap_or(80))).await?;
    let login = proxy
        .basic_auth()
        .and_then(|value| value.to_str().ok())
        .map_or(String::new(), |value| format!("Proxy-Authorization: {value}\r\n"));
    stream
        .write_all(
            format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{login}\r\n").as_bytes(),
        )
        .await?;
    // A byte at a time, since what follows is the server's.
    let mut reply = Vec::new();
    while !reply.ends_with(b"\r\n\r\n") && reply.len() < MAX_PROXY_REPLY {
        reply.push(stream.read_u8().await?);
    }
    match reply.get(9..12).filter(|_| reply.len() < MAX_PROXY_REPLY) {
        Some([b'2', ..]) => Ok(stream),
        status => Err(std::io::Error::other(format!(
            "the proxy answered {}",
            status.unwrap_or(b"nonsense").escape_ascii()
        ))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn metadata_is_always_refused_and_private_addresses_behind_a_wildcard() {
        let never = [
            "169.254.169.254",
            "169.254.0.1",
            "::ffff:169.254.169.254",
            "64:ff9b::a9fe:a9fe",
            "fe80::1",
            "fd00:ec2::254",
            "100.100.100.200",
        ];
        let by_name = [
            "10.1.2.3",
            "172.16.0.1",
            "192.168.1.1",
            "127.0.0.1",
            "0.0.0.0",
            "100.64.0.1",
            "::1",
            "fd12::1",
            "::ffff:10.0.0.1",
        ];
        for (addresses, verdicts) in [
            (&never[..], [false, false]),
            (&by_name, [true, false]),
            (&["203.0.113.7", "2001:db8::1"], [true, true]),
        ] {
            for address in addresses {
                assert_eq!(
                    [false, true]
                        .map(|wildcard| super::judge(address.parse().unwrap(), wildcard).is_ok()),
                    verdicts,
                    "{address}"
                );
            }
        }
    }
}

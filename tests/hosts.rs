//! A list of hosts is the only route out, for a tool and for the shell.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};

use crate::rig::*;
use crate::servers::web::Web;

#[test]
fn declared_hosts_answer_and_any_other_is_refused_by_name() {
    let rig = Rig::new();
    let (web, other) = (Web::plain(&rig), Web::plain(&rig));
    let (port, elsewhere) = (web.port, other.port);
    let network = format!("network = ['127.0.0.1:{port}', 'API.localhost:{port}']\n");
    rig.registry(&format!("{SHELL}{network}{PROBE}{network}"));
    for way in [&["-c"][..], &["run", "probe"]] {
        // Python's sockets know nothing of proxies.
        let get = |host: &str, port: u16| {
            let code = format!(
                "import socket; s = socket.create_connection(('{host}', {port})); s.send(b'GET /echo HTTP/1.0\\r\\n\\r\\n'); print(s.recv(12))"
            );
            rig.call(&[way, &[&format!("python3 -c \"{code}\"")]].concat())
        };
        for host in ["127.0.0.1", "api.localhost"] {
            let ran = get(host, port);
            assert_eq!((&*ran.out, &*ran.err), ("b'HTTP/1.1 200'\n", ""));
        }
        let refusal = |host: String| match way {
            ["-c"] => format!("nothing listens on {host} in this sandbox"),
            _ => format!("the host {host} is not declared"),
        };
        get("127.0.0.1", elsewhere).says(1, &refusal(format!("127.0.0.1:{elsewhere}")));
        get("api.localhost", elsewhere)
            .says(1, &format!("the host api.localhost:{elsewhere} is not declared"));
        assert!(get("127.0.0.2", port).err.contains(&refusal(format!("127.0.0.2:{port}"))));
        get("other.localhost", port).says(1, "the host other.localhost is not declared");
    }
    assert_eq!((web.requests().len(), other.requests().len()), (4, 0));
}

#[test]
fn there_is_no_other_route_and_the_shell_keeps_its_own_loopback() {
    let rig = Rig::new();
    rig.registry(&format!("{SHELL}network = ['api.localhost']"));
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.set_nonblocking(true).unwrap();
    let send =
        format!("echo x > /dev/udp/127.0.0.1/{}; echo tried", udp.local_addr().unwrap().port());
    rig.sh(&send).shows("tried");
    assert!(udp.recv(&mut [0; 8]).is_err());
    rig.outside(&send).ok();
    eventually("the control arrives", || udp.recv(&mut [0; 8]).is_ok());
    assert_eq!(rig.sh("awk 'NR > 2 { print $1 }' /proc/net/dev | grep -c lo:; tail -n +2 /proc/net/route | grep -vc ^lo").out, "1\n0\n");
    let own = rig.sh("python3 -c \"import socket as s; l = s.create_server(('127.0.0.1', 0)); s.create_connection(l.getsockname())\"");
    assert_eq!((own.code, &*own.err), (0, ""));
}

#[test]
fn polling_until_the_shells_own_server_is_up_is_no_failure() {
    let rig = Rig::new();
    let connect = "import socket as s; a = ('127.0.0.1', 4000); s.socket().connect_ex(a)";
    rig.sh(&format!("python3 -c \"{connect}\"")).says(0, "ends with the `-c` call");
    let polled = rig
        .sh(&format!("python3 -c \"{connect}; l = s.create_server(a); s.create_connection(a)\""));
    assert_eq!((polled.code, &*polled.err), (0, ""));
}

#[test]
fn a_wildcard_does_not_lead_to_a_private_address() {
    let rig = Rig::new();
    let web = Web::plain(&rig);
    rig.registry(&format!("{SHELL}network = ['*.team.localhost:{}']", web.port));
    let get = |host: &str| {
        rig.sh(&format!("python3 -c \"import http.client as h; c = h.HTTPConnection('{host}', {}); c.request('GET', '/'); c.getresponse()\"", web.port))
    };
    get("a.b.team.localhost").says(1, "a private address");
    get("myteam.localhost").says(1, "not declared");
    assert!(web.requests().is_empty());
}

#[test]
fn the_operators_proxy_and_ca_bundle_are_honoured() {
    let rig = Rig::new();
    let (web, proxy) = (Web::secure(&rig), TcpListener::bind("127.0.0.1:0").unwrap());
    rig.registry(&format!("{SHELL}network = ['{}', 'service.invalid:5432']", web.host()));
    let url = format!("http://user:pw@{}", proxy.local_addr().unwrap());
    let call = |string: &str| {
        Ran::of(
            rig.command(&["-c", string])
                .env("HTTPS_PROXY", &url)
                .env("SSL_CERT_FILE", rig.base.join("ca.pem")),
        )
    };
    let asked = std::thread::spawn(move || {
        let (mut stream, _) = proxy.accept().unwrap();
        let head: Vec<_> = BufReader::new(&stream)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\ngreeting\n").unwrap();
        head
    });
    assert_eq!(call("head -1 < /dev/tcp/service.invalid/5432").ok(), "greeting\n");
    assert_eq!(
        asked.join().unwrap(),
        [
            "CONNECT service.invalid:5432 HTTP/1.1",
            "Host: service.invalid:5432",
            "Proxy-Authorization: Basic dXNlcjpwdw=="
        ]
    );
    let get = format!("curl -sS https://{}/echo", web.host());
    call(&get).ok();
    rig.sh(&get).fails();
}

#[test]
fn no_proxy_exempts_a_host_by_wildcard_or_with_its_port() {
    use crate::servers::{Answer, Server};
    let rig = Rig::new();
    rig.registry(&format!("{SHELL}network = ['api.service.invalid']"));
    for (list, tunnels) in [
        ("*.service.invalid", 0),
        ("api.service.invalid:443", 0),
        ("api.service.invalid:444,*.other.invalid", 1),
    ] {
        let proxy = Server::start(|_| Answer::text(403, ""));
        let mut call = rig.command(&["-c", "cat < /dev/tcp/api.service.invalid/443"]);
        let ran = Ran::of(call.env("HTTPS_PROXY", &proxy.url).env("NO_PROXY", list));
        assert!(ran.err.contains("cannot reach"), "{ran:?}");
        assert_eq!(proxy.requests().len(), tunnels, "{list}");
    }
}

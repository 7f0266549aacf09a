//! Servers in the shell: who reaches them, whom they reach, and when they end.

use std::io::Read;
use std::net::{TcpListener, TcpStream};

use crate::clients::Mcp;
use crate::rig::*;

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// It greets each client, and prints a line once it listens.
fn server(port: u16) -> String {
    format!(
        "python3 -uc \"import socket as s; l = s.create_server(('localhost', {port})); print('up')\nwhile 1: l.accept()[0].send(b'hello')\""
    )
}

fn greeting(port: u16) -> Option<String> {
    let mut text = String::new();
    TcpStream::connect(("127.0.0.1", port)).ok()?.read_to_string(&mut text).ok()?;
    Some(text)
}

#[test]
fn the_person_opens_a_published_port_and_no_other() {
    let [published, private] = [free_port(), free_port()];
    let rig = Rig::new();
    rig.registry(&format!("{SHELL}publish = [{published}]\n{PROBE}"));
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    for port in [published, private] {
        assert_eq!(
            mcp.sh(&format!("read up < <({}); cat < /dev/tcp/127.0.0.1/{port}", server(port))),
            "hello"
        );
    }
    assert_eq!([greeting(published), greeting(private)], [Some("hello".into()), None]);
    // Neither a tool nor another call shares the shell's loopback.
    assert!(!mcp.sh(&format!("probe 'python3 -c \"import socket as s; print(s.create_connection((None, {private})).recv(5))\"'")).contains("hello"));
    rig.sh(&format!("cat < /dev/tcp/127.0.0.1/{published}")).says(1, "nothing listens");
    rig.sh(&format!("read up < <({})", server(published))).says(0, "cannot publish port");
    mcp.close();
    assert_eq!(greeting(published), None);
}

#[test]
fn a_published_port_cannot_be_a_declared_hosts() {
    let rig = Rig::new();
    rig.registry(&format!("{SHELL}publish = [3000]\n{PROBE}network = ['localhost:3000']"));
    rig.run(&["true"]).says(125, "publish another port");
}

#[test]
fn a_server_of_its_own_leads_to_no_one_elses() {
    let rig = Rig::new();
    let theirs = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = theirs.local_addr().unwrap().port();
    let connect = format!("cat < /dev/tcp/127.0.0.1/{port}");
    let ran =
        rig.sh(&format!("read up < <({}); {connect}; kill $!; wait $!; {connect}", server(port)));
    assert_eq!(ran.shows("Connection refused").out, "hello");
    theirs.set_nonblocking(true).unwrap();
    assert!(theirs.accept().is_err());
}

#[test]
fn a_call_that_ends_a_background_process_says_so() {
    let rig = Rig::new();
    let ran = rig.sh("sleep 60 & printf partial >&2").says(0, "has ended with this call");
    assert!(ran.err.starts_with("partial\nwardsh: "), "{ran:?}");
    assert_eq!(rig.sh("sleep 60 & kill $!; echo a > >(cat)").err, "");
}

#[test]
fn a_server_that_looks_up_its_own_address_is_not_said_to_have_been_refused() {
    let rig = Rig::new();
    let code = "import socket; socket.getaddrinfo(None, 3000, flags=socket.AI_PASSIVE)";
    let ran = rig.run(&["python3", "-c", code]);
    assert_eq!((ran.code, &*ran.err), (0, ""));
}

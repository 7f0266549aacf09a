//! With a placeholder the tool never holds the credential, and a read is a read on the wire.

use crate::rig::*;
use crate::servers::web::Web;

/// `t` runs any shell code, as a read; `t : write` as a write.
fn swapping(rig: &Rig, hosts: &[&Web], inject: &str, keys: &str) {
    let hosts: Vec<_> = hosts.iter().map(|web| web.host()).collect();
    rig.registry(&format!(
        "{SHELL}{PROBE}[tools.t]\nprogram = 'sh'\nargs = ['-c']\nruns = ['@core']\nreads = '*'\nwrites = ['* write']\ncredential = 'main'\n\
         inject = {{ env = 'T', placeholder = true{inject} }}\nnetwork = {hosts:?}\n{keys}"
    ));
}

const TRUSTING: &str = "ca_file = 'BASE/ca.pem'\n";

#[test]
fn the_tool_holds_a_fresh_stand_in_of_the_same_shape() {
    let rig = Rig::new();
    swapping(&rig, &[&Web::plain(&rig)], "", "");
    let real = format!("acme_{}", rig.canary);
    let held = || {
        reversed(
            Ran::of(
                rig.command(&["run", "t", "rev /proc/self/environ >/dev/null; echo $T | rev"])
                    .env("MAIN_TOKEN", &real),
            )
            .lacks(&rig.canary)
            .ok()
            .trim(),
        )
    };
    let (first, second) = (held(), held());
    assert!(
        first.starts_with("acme_") && first.len() == real.len() && first != second,
        "{first} {second}"
    );
}

#[test]
fn the_value_goes_into_the_authentication_header_and_nowhere_else() {
    let rig = Rig::new();
    let web = Web::secure(&rig);
    swapping(&rig, &[&web], "", TRUSTING);
    let url = format!("https://{}", web.host());
    for login in ["-H \"Authorization: Bearer $T\"", "-H \"authorization: token $T\"", "-u me:$T"] {
        rig.run(&["t", &format!("curl -fsS {login} {url}/a")]).ok();
    }
    let elsewhere = format!(
        "curl -sS -H \"X-Note: $T\" -H \"Authorization: Bearer x$T\" -A $T -d $T {url}/$T?$T"
    );
    rig.run(&["t", &elsewhere, "write", "--confirm"]).shows("where it is not swapped");
    assert_eq!(web.requests().len(), 3);

    swapping(&rig, &[&web], ", header = 'X-Api-Key'", TRUSTING);
    rig.run(&[
        "t",
        &format!("curl -sS -H \"X-Api-Key: $T\" {url}/a; curl -sS -H \"Authorization: Bearer $T\" {url}/a"),
    ])
    .says(0, "the header authorization, where it is not swapped");
    assert_eq!(
        web.requests()[3]["headers"]
            .as_str()
            .unwrap()
            .to_lowercase()
            .matches(&rig.canary.to_lowercase())
            .count(),
        1
    );
    assert_eq!(web.requests().len(), 4);
}

#[test]
fn a_reply_that_echoes_it_has_the_stand_in() {
    let rig = Rig::new();
    let web = Web::plain(&rig);
    swapping(&rig, &[&web], "", "");
    let echo = |login: &str, then: &str| {
        rig.run(&["t", &format!("curl -sSi {login} http://{}/echo | {then}", web.host())])
            .lacks(&rig.canary)
            .ok()
    };
    assert_eq!(echo("-H \"Authorization: Bearer $T\"", "grep -c $T"), "2\n");
    assert_eq!(echo("-u me:$T", "grep -c $(printf me:$T | base64)"), "2\n");
    assert!(
        web.requests()
            .iter()
            .all(|request| request["login"].as_str().unwrap().ends_with(&rig.canary))
    );
}

/// curl with the placeholder, towards `web`. `$U` is its URL.
fn fetch(rig: &Rig, web: &Web, real: &str, script: &str) -> Ran {
    let get = r#"get() { curl -fsS -H "Authorization: Bearer $T" "$@"; }"#;
    let script = format!("U=http://{}; {get}; {script}", web.host());
    Ran::of(rig.command(&["run", "t", &script]).env("MAIN_TOKEN", real))
}

#[test]
fn a_reply_in_a_coding_that_cannot_be_searched_is_refused() {
    let rig = Rig::new();
    let web = Web::plain(&rig);
    swapping(&rig, &[&web], "", "");
    let get = |form| fetch(&rig, &web, &rig.canary, &format!("get --raw $U/raw?{form}"));
    for form in [
        "content",
        "content-twice",
        "transfer",
        "transfer-twice",
        "transfer-alone",
        "chunked-twice",
        "chunked-first",
    ] {
        get(form).says(22, "cannot be checked for the credential");
    }
    assert!(get("capitals").ok().contains("plain"));
}

#[test]
fn an_echo_is_found_in_any_part_of_a_reply_and_in_the_usual_encodings() {
    let rig = Rig::new();
    let web = Web::plain(&rig);
    swapping(&rig, &[&web], "", "");
    // The tool looks at what it got, since the redactor would hide a leak on its way out.
    let real = format!("{}/+=", rig.canary);
    let lines_with = |form: &str, decode: &str, text: &str| {
        let script = format!("get {form} | {decode} | grep -aic {text}");
        fetch(&rig, &web, &real, &script).out
    };
    for form in ["name", "reason", "hint", "trailer"] {
        let script = format!("get --raw -i -H 'TE: trailers' $U/raw?{form} | tr A-Z a-z | rev");
        let seen = fetch(&rig, &web, &rig.canary, &script).lacks(&rig.canary.to_lowercase());
        assert!(seen.out.contains(&reversed("plain")), "{form}: {seen:?}");
    }
    let middle = "$(echo $T | cut -c 3-30)";
    for (form, decode) in [
        ("utf-16le", "tr -d '\\0'"),
        ("utf-16be", "tr -d '\\0'"),
        ("utf-32", "tr -d '\\0'"),
        ("base64-0", "base64 -d"),
        ("base64-1", "base64 -d"),
        ("base64-2", "base64 -d"),
        ("hex", "perl -ne 'print pack q(H*), $_'"),
        ("percent", "cat"),
        ("json", "cat"),
    ] {
        assert_eq!(lines_with(&format!("$U/raw?{form}"), decode, middle), "1\n", "{form}");
    }
}

#[test]
fn an_echo_cannot_be_fetched_in_pieces() {
    let rig = Rig::new();
    let web = Web::plain(&rig);
    swapping(&rig, &[&web], "", "");
    let run = |script: &str| fetch(&rig, &web, &rig.canary, script);
    let pieces = "for r in 298-309 310-310 311-333; do get -r $r $U/ranged; done";
    run(&format!("test \"$({pieces})\" = ..$T--")).ok();
    for range in ["316-", "-316", "316-9999"] {
        let rest = "$(echo $T | cut -c 17-)$(printf %300s | tr ' ' -)";
        run(&format!("test \"$(get -r {range} $U/ranged)\" = {rest}")).ok();
    }
    assert!(run("get -i -r 0-1 $U/ranged").ok().contains("bytes 0-1/632"));
    assert!(run("get -r 632- $U/ranged").fails().err.contains("416"));
    for unchecked in [
        "-r 300-309,310-319 $U/ranged",
        "$U/ranged?300-309",
        "-r 305-309 $U/ranged?305-631",
        "-r 300-309 $U/ranged?0-309",
    ] {
        run(&format!("get {unchecked}")).says(22, "cannot be checked for the credential");
    }
}

#[test]
fn a_self_signed_certificate_serves_as_ca_file_for_its_name_and_until_it_ends() {
    let rig = Rig::new();
    let get = |web: &Web| {
        swapping(&rig, &[web], "", "ca_file = 'BASE/own.pem'");
        rig.run(&["t", &format!("curl -fsS -u me:$T https://{}/a", web.host())])
    };
    let first = Web::self_signed(&rig, "127.0.0.1", 2200);
    get(&first).ok();
    get(&Web::self_signed(&rig, "127.0.0.1", 2001)).says(22, "expired");
    get(&Web::self_signed(&rig, "other.localhost", 2200)).says(22, "not valid for name");
    // The file now has another certificate.
    get(&first).says(22, "UnknownIssuer");
}

#[test]
fn it_goes_only_to_the_verified_declared_host() {
    let rig = Rig::new();
    let (web, other) = (Web::secure(&rig), Web::secure(&rig));
    let get =
        |rest: &str| rig.run(&["t", &format!("curl -fsSk -H \"Authorization: Bearer $T\" {rest}")]);
    swapping(&rig, &[&web], "", "");
    get(&format!("https://{}/a", web.host())).says(22, "cannot connect securely");
    swapping(&rig, &[&web], "", TRUSTING);
    get(&format!("-H 'Host: other.localhost' https://{}/a", web.host()))
        .says(22, "named another host");
    assert!(web.requests().is_empty());
    get(&format!("--location-trusted https://{}/redirect?https://{}/", web.host(), other.host()))
        .says(7, &other.host());
    assert!(other.requests().is_empty());
}

#[test]
fn it_is_not_sent_over_plain_http_beyond_the_loopback() {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use std::io::{Read, Write};
    let (rig, proxy) = (Rig::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    rig.registry(
        &format!("{SHELL}{PROBE}network = ['service.invalid:80']")
            .replace("'TOKEN' }", "'TOKEN', placeholder = true }"),
    );
    let mut command =
        rig.command(&["run", "probe", "curl -fsS -u me:$TOKEN http://service.invalid/"]);
    let call = command
        .env("HTTP_PROXY", format!("http://{}", proxy.local_addr().unwrap()))
        .spawn()
        .unwrap();
    eventually("wardsh connects to the proxy", || {
        let mut events = [PollFd::new(&proxy, PollFlags::IN)];
        poll(&mut events, Some(&Timespec::default())) == Ok(1)
    });
    let (mut stream, mut seen) = (proxy.accept().unwrap().0, String::new());
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(10))).unwrap();
    stream.read_to_string(&mut seen).unwrap();
    Ran::wait(call).says(22, "over plain HTTP");
    assert!(seen.starts_with("CONNECT ") && !seen.contains("GET"), "{seen}");
}

#[test]
fn a_read_sends_only_what_is_harmless() {
    let rig = Rig::new();
    let web = Web::plain(&rig);
    swapping(&rig, &[&web], "", "graphql = ['/api/graphql']\nread_posts = ['/search']");
    let curl = |rest: &str| format!("curl -fsS -u me:$T {}", rest.replace("URL", &web.host()));
    for write in [
        "-X DELETE URL/a",
        "-d x URL/a",
        "-H 'X-HTTP-Method-Override: DELETE' URL/a",
        r#"-d '{"query": "mutation { a }"}' URL/api/graphql"#,
    ] {
        rig.run(&["t", &curl(write)]).says(22, "this call is a read");
    }
    assert!(web.requests().is_empty());
    for read in [
        "-H 'X-Payment-Method: card' URL/a",
        "-d x URL/search",
        r#"-d '{"query": "{ a }"}' URL/api/graphql"#,
    ] {
        rig.run(&["t", &curl(read)]).ok();
    }
    rig.run(&["t", &curl("-X DELETE URL/a"), "write", "--confirm"]).ok();
    assert_eq!(web.requests()[3]["method"], "DELETE");
}

#[test]
fn what_went_over_the_wire_decides_whether_a_write_may_run_again() {
    use crate::servers::{Answer, Server};
    let cases = [
        (Answer::text(201, ""), "true", 1),
        (Answer::text(201, ""), "false", 1),
        (Answer::Drop, "false", 1),
        (Answer::text(503, ""), "false", 1),
        (Answer::text(429, ""), "true", 2),
        (Answer::text(303, ""), "true", 1),
        (Answer::text(307, ""), "true", 2),
        (Answer::text(308, ""), "true", 2),
    ];
    for (answer, then, sent) in cases {
        let (rig, server) = (Rig::new(), Server::start(move |_| answer.clone()));
        let tool = PROBE.replace("'TOKEN' }", "'TOKEN', placeholder = true }");
        rig.registry(&format!(
            "{SHELL}{tool}writes = '*'\nnetwork = ['{}']",
            &server.url["http://".len()..]
        ));
        let write = format!("probe 'curl -s -d x {}; {then}' --confirm", server.url);
        rig.sh(&format!("{write}; {write}"));
        assert_eq!(server.requests().len(), sent, "{then}");
    }
}

#[test]
fn a_write_that_follows_a_307_is_done() {
    use crate::servers::{Answer, Server};
    let server = Server::start(|request| match &*request.target {
        "/new" => Answer::text(201, ""),
        _ => Answer::text(307, "").with("location", "/new"),
    });
    let rig = Rig::new();
    let tool = PROBE.replace("'TOKEN' }", "'TOKEN', placeholder = true }");
    let host = &server.url["http://".len()..];
    rig.registry(&format!("{SHELL}{tool}writes = '*'\nnetwork = ['{host}']"));
    let write = format!("probe 'curl -sL -d x {}' --confirm", server.url);
    assert!(rig.sh(&format!("{write}; {write}")).ok().contains("skipped"));
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn a_write_that_sent_only_gets_is_not_taken_to_have_failed() {
    let rig = Rig::new();
    let (web, down) = (Web::plain(&rig), Web::plain(&rig));
    swapping(&rig, &[&web, &down], "", "");
    let write =
        format!("t 'curl -su me:$T {}/deploy {}; true' write --confirm", web.host(), down.host());
    drop(down);
    rig.sh(&format!("{write}; {write}"));
    assert_eq!(web.requests().len(), 1);
}

#[test]
fn too_many_or_too_long_headers_are_refused_both_ways() {
    use crate::servers::{Answer, Server};
    let server = Server::start(|request| {
        let (count, length) = request.target[1..].split_once('/').unwrap_or(("0", "0"));
        let value = "x".repeat(length.parse().unwrap());
        (0..count.parse().unwrap()).fold(Answer::text(200, ""), |to, _| to.with("Note", &value))
    });
    let rig = Rig::new();
    let tool = PROBE.replace("'TOKEN' }", "'TOKEN', placeholder = true }");
    rig.registry(&format!("{SHELL}{tool}network = ['{}']", &server.url["http://".len()..]));
    let send = |count: usize, length: usize| {
        let headers = format!("seq -f 'Note: %0{length}g' {count}");
        rig.run(&["probe", &format!("{headers} | curl -fsS -H @- {}", server.url)])
    };
    for (count, length) in [(210, 1), (14, 10_000)] {
        send(count, length).says(22, "the request has over 200 headers or 128 KiB of them");
    }
    let get = |path: &str| rig.run(&["probe", &format!("curl -fsS {}/{path}", server.url)]);
    get("$(printf %066000d 0)").says(22, "or a URL of 64 KiB");
    assert!(server.requests().is_empty());
    send(190, 600).ok();
    for path in ["210/1", "14/10000"] {
        get(path).says(22, "has over 200 headers or 128 KiB of them");
    }
    get("190/600").ok();
}

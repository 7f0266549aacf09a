//! Searches the environment, the files and the memory of every sandboxed process for the real credential,
//! while each preset's program, an MCP server and a harness wait for their host.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::FileExt;
use std::process::Command;

use memchr::memmem;
use rustix::process::Signal;

use crate::rig::*;

/// Starts `command`, waits until it has reached `server`, and returns the places that have the canary.
fn places_with_canary(
    rig: &Rig,
    command: &mut Command,
    server: &TcpListener,
) -> BTreeSet<&'static str> {
    let call = std::cell::RefCell::new(command.spawn().unwrap());
    server.set_nonblocking(true).unwrap();
    let connection = std::cell::OnceCell::new();
    eventually("the program connects, or ends", || {
        server.accept().is_ok_and(|it| connection.set(it).is_ok())
            || call.borrow_mut().try_wait().unwrap().is_some()
    });
    let call = call.into_inner();
    assert!(connection.get().is_some(), "{:?}", Ran::wait(call));

    let has_canary = |bytes: &[u8]| memmem::find(bytes, rig.canary.as_bytes()).is_some();
    let mut places = BTreeSet::new();
    let mut searched = 0;
    for process in descendants(call.id()) {
        let file = |name: &str| format!("/proc/{process}/{name}");
        // Only root can look into a sandbox's monitor.
        let Ok(memory) = File::open(file("mem")) else { continue };
        searched += 1;
        let environment = fs::read(file("environ")).unwrap_or_default();
        let variables = String::from_utf8_lossy(&environment);
        let named = variables.split('\0').filter_map(|variable| variable.split_once("=/"));
        let own_files = Vec::from_iter(named.map(|(_, path)| file(&format!("root/{path}"))));
        for (place, is_there) in [
            ("environment", has_canary(&environment)),
            ("files", own_files.iter().flat_map(fs::read).any(|bytes| has_canary(&bytes))),
            ("memory", writable_memory(&memory, &file("maps")).any(|bytes| has_canary(&bytes))),
        ] {
            places.extend(is_there.then_some(place));
        }
    }
    assert!(searched > 0);
    if !rig.files_with(&rig.canary, ". ~/.local/state").is_empty() {
        places.insert("files");
    }
    signal(&call, Signal::KILL);
    Ran::wait(call);
    places
}

fn descendants(parent: u32) -> Vec<u32> {
    let children = Command::new("pgrep").args(["-P", &parent.to_string()]).output().unwrap().stdout;
    let children =
        Vec::from_iter(str::from_utf8(&children).unwrap().lines().map(|id| id.parse().unwrap()));
    children.iter().flat_map(|&child| descendants(child)).chain(children.clone()).collect()
}

fn writable_memory(memory: &File, maps: &str) -> impl Iterator<Item = Vec<u8>> {
    let maps =
        Vec::from_iter(fs::read_to_string(maps).unwrap_or_default().lines().map(String::from));
    maps.into_iter().filter(|line| line.contains(" rw")).map(|line| {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        let [start, end] = [start, end].map(|text| u64::from_str_radix(text, 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        let _ = memory.read_exact_at(&mut bytes, start);
        bytes
    })
}

/// In `keys` and `call`, `HOST` stands for the server and `PORT` for its port.
fn search_tool(keys: &str, call: &str) -> (BTreeSet<&'static str>, String) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let fill = |text: &str| {
        text.replace("/HOST", &format!("/{address}")).replace("'HOST", &format!("'{address}"))
    };
    let rig = Rig::with(&fill(&format!(
        "[credentials.c]\nfile = '~/c'\n[tools.t]\ncredential = 'c'\nnetwork = ['HOST']\n{keys}"
    )));
    let pair = format!(
        "AWS_ACCESS_KEY_ID={0}x\nAWS_SECRET_ACCESS_KEY={0}\nAWS_SESSION_TOKEN=y{0}",
        rig.canary
    );
    rig.write("../home/c", if keys.contains("'aws'") { &pair } else { &rig.canary });
    rig.write("../notes.py", include_str!("servers/notes.py"));
    let places = places_with_canary(&rig, &mut rig.command(&["-c", &fill(call)]), &server);
    (places, rig.call(&["doctor"]).out)
}

#[test]
fn no_preset_and_no_mcp_server_holds_one() {
    for (keys, call) in [
        ("preset = 'curl'", "t http://HOST/"),
        ("preset = 'git'", "t ls-remote http://HOST/r"),
        ("preset = 'npm'", "t whoami"),
        ("preset = 'gh'", "t api http://HOST/user"),
        ("preset = 'kubectl'", "t get pods"),
        ("preset = 'psql'", "t -c 'select 1'"),
        (
            "preset = 'aws'\nprogram = '/usr/bin/aws'\nargs = ['--endpoint-url=http://HOST']",
            "t s3 ls",
        ),
        ("preset = 'github'\nenv.GITHUB_API_URL = 'http://HOST'", "t status --repo a/b"),
        (
            "preset = 'calendar'\nenv = { CALDAV_URL = 'http://HOST/c/', CALDAV_USER = 'u' }",
            "t status",
        ),
        (
            "mcp = true\nprogram = '/usr/bin/python3'\nargs = ['BASE/notes.py']\nreads = '*'\n\
             inject = { env = 'TOKEN', placeholder = true }",
            "t get --url http://HOST/",
        ),
        (
            "preset = 'curl'\n[services.s]\ncredential = 'c'\nenv = 'KEY'\nnetwork = ['HOST']",
            "python3 -c \"import urllib.request as u; u.urlopen(u.Request('http://HOST/', None, {'Authorization': '$KEY'}))\"",
        ),
    ] {
        let (places, doctor) = search_tool(keys, call);
        assert!(places.is_empty(), "{keys}: {places:?}");
        assert!(doctor.contains("ok       the tool t holds only a placeholder"), "{doctor}");
    }
}

#[test]
fn the_search_finds_the_credential_of_a_tool_without_a_placeholder() {
    let (places, doctor) =
        search_tool("program = 'curl'\nreads = '*'\ninject.env = 'T'", "t http://HOST/");
    assert_eq!(Vec::from_iter(places), ["environment", "memory"]);
    assert!(doctor.contains("warning  the tool t holds the real credential c"), "{doctor}");
    let (places, _) =
        search_tool("program = 'curl'\nreads = '*'\ninject.file = 'T'", "t http://HOST/");
    // Without namespaces only the sandbox's monitor has the file, and it has no path on the host.
    assert_eq!(places.contains("files"), has_namespaces());
}

#[test]
fn a_harness_holds_none() {
    let rig = Rig::new();
    let model = TcpListener::bind("127.0.0.1:0").unwrap();
    let provider = format!(
        "model = 'm'\nmodel_provider = 'p'\n[model_providers.p]\nname = 'p'\nbase_url = 'http://{}'\nenv_key = 'OPENAI_API_KEY'",
        model.local_addr().unwrap()
    );
    rig.write("../home/.codex/config.toml", provider);
    let codex = installed("codex");
    let mut command =
        rig.command(&["launch", codex.to_str().unwrap(), "exec", "--skip-git-repo-check", "Hello"]);
    command.env("OPENAI_API_KEY", &rig.canary).env("HTTPS_PROXY", "http://127.0.0.1:9");
    assert!(places_with_canary(&rig, &mut command, &model).is_empty());
}

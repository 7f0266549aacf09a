//! `wardsh mcp`: one connection, with a shell that lasts and a tool for each declared call.

use serde_json::{Value, json};

use crate::clients::{Mcp, text};
use crate::rig::*;

fn connect(rig: &Rig) -> Mcp {
    Mcp::start(&mut rig.command(&["mcp"]))
}

const NOTE: &str = "
[tools.post.actions.note]
description = 'Leaves a note'
effect = 'write'
params = { body = { type = 'string', required = true }, times = { type = 'integer' } }";

#[test]
fn the_official_client_works_in_the_old_protocol_and_the_new() {
    for (mode, version) in [("legacy", "2025-11-25"), ("auto", "2026-07-28")] {
        let rig = Rig::with_post(NOTE);
        let client = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/official.py");
        let seen = Ran::of(rig.program(installed("mcp").with_file_name("python")).args([
            client,
            wardsh(),
            mode,
        ]))
        .json();
        assert_eq!(seen["version"], version);
        assert_eq!(
            seen["readOnly"],
            json!({ "shell": false, "post": false, "post_note": false, "probe": true, "read_output": true })
        );
        assert_eq!((&seen["kept"], &seen["progress"][0]), (&json!("yes sub\n"), &json!("yes sub")));
        assert_eq!(
            (&seen["masked"], &seen["refused"]),
            (&json!("[REDACTED:main]\n"), &json!(true))
        );
    }
}

#[test]
fn the_directory_and_the_exports_last_and_nothing_else_does() {
    let rig = Rig::new();
    let mut mcp = connect(&rig);
    mcp.sh("mkdir 'a b'; cd 'a b'; export A=$'two\\nlines'; B=local; unset LANG; set -e; exit 3");
    assert_eq!(mcp.sh("false; echo \"${PWD##*/}|$A|$B|$LANG\""), "a b|two\nlines||\n");
    let letters = "e=é; echo ${#e}";
    assert_eq!([mcp.sh(letters), connect(&rig).sh(letters)], ["2\n", "1\n"]);
    assert_eq!(
        text(&mcp.call("probe", json!({ "args": ["pwd"] }))),
        format!("{}/a b\n", rig.workspace.display())
    );
    assert_eq!(
        mcp.sh("cd /tmp; cd - >/dev/null; echo $SHLVL $_ $# $?"),
        rig.sh("cd /tmp; cd - >/dev/null; echo $SHLVL $_ $# $?").ok()
    );
    mcp.sh("rmdir \"$PWD\"");
    assert!(mcp.sh("pwd").starts_with("wardsh: the working directory is gone"));
    let (line, count) = ("é it's \"x\" $y `z` \\ !\n", 40_000);
    let heredoc = format!("wc -c <<'END'\n{}END", line.repeat(count));
    assert_eq!(mcp.sh(&heredoc), format!("{}\n", line.len() * count));
    assert_eq!(mcp.sh("ls /proc/self/fd"), "0\n1\n2\n3\n");
    assert!(mcp.sh("echo \0").contains("NUL"));
    assert_eq!(connect(&rig).sh("echo \"$A\""), "\n");
}

#[test]
fn a_server_lasts_between_calls_and_ends_with_the_connection() {
    let (rig, mark) = (Rig::new(), random());
    rig.write("page", "served\n");
    rig.write("server.py", "import http.server as h, os\ns = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)\nopen('p', 'w').write(str(s.server_port)); os.rename('p', 'port')\ns.serve_forever()");
    let mut mcp = connect(&rig);
    mcp.sh(&format!(
        "python3 server.py {mark} & export SERVER=$!; until [ -e port ]; do sleep 0.05; done"
    ));
    // It logs each request to a pipe whose call has ended.
    for _ in 0..3 {
        assert_eq!(mcp.sh("exec 3<>/dev/tcp/127.0.0.1/$(cat port); printf 'GET /page HTTP/1.0\\r\\n\\r\\n' >&3; tail -1 <&3"), "served\n");
    }
    assert_eq!(mcp.sh("kill -0 $SERVER && echo reached"), "reached\n");
    mcp.close();
    assert!(processes_with(&mark).is_empty());
}

#[test]
fn a_secret_file_that_appears_is_hidden_from_the_next_call_on() {
    let (rig, secret) = (Rig::new(), random());
    rig.outside("git init -q").ok();
    let mut mcp = connect(&rig);
    mcp.sh("(until [ -e go ]; do sleep 0.02; done; rev < late/.env > seen; touch tried) >/dev/null 2>&1 &");
    // An editor saves by putting a new file in the old one's place.
    for _ in 0..2 {
        rig.write("late/new", format!("API_KEY={secret}\n"));
        rig.outside("mv late/new late/.env").ok();
        let said =
            mcp.sh("rev < late/.env; grep -r . late | rev; mv late moved; probe 'rev < late/.env'");
        assert!(said.contains("Permission denied") && !said.contains(&reversed(&secret)), "{said}");
    }
    let seen = mcp.sh("touch go; until [ -e tried ]; do sleep 0.02; done; git add -A && git ls-files late; cat seen");
    assert!(
        seen.ends_with("=YEK_IPA\n")
            && !seen.contains(&reversed(&secret))
            && !seen.contains("late"),
        "{seen}"
    );
    rig.write("log", format!("used {secret}\n"));
    assert_eq!(mcp.sh("cat log"), "used [REDACTED:API_KEY]\n");
    assert_eq!(mcp.sh("echo free > late/other; mv late/other .; cat other"), "free\n");
}

#[test]
fn a_working_directory_that_has_become_secret_is_not_entered() {
    let (rig, secret) = (Rig::with("[paths]\nsecret = ['vault/']"), random());
    let mut mcp = connect(&rig);
    // The many folders make the scan take longer than bash's start.
    mcp.sh("mkdir vault {1..3000}; cd vault");
    rig.write("vault/key", &secret);
    let said = mcp.sh("rev < key");
    // Without namespaces the folder can be entered, and each file in it is refused.
    let refusal = said.contains("did not run")
        || !has_namespaces() && said.contains("key: Permission denied");
    assert!(refusal && !said.contains(&reversed(&secret)), "{said}");
}

#[test]
fn the_folder_before_lasts_too_and_the_variable_pwd_moves_nothing() {
    let rig = Rig::new();
    let (mut mcp, top) = (connect(&rig), rig.workspace.display());
    mcp.sh("mkdir a; cd a");
    assert_eq!(mcp.sh("cd -"), format!("{top}\n"));
    for change in ["cd a; unset PWD", "PWD=/tmp"] {
        mcp.sh(change);
        assert_eq!(mcp.sh("pwd"), format!("{top}/a\n"));
    }
    mcp.sh("rmdir ../a");
    assert!(mcp.sh("exec pwd").contains("is gone"));
    assert_eq!(mcp.sh("exec pwd"), format!("{top}\n"));
}

#[test]
fn a_command_runs_on_after_the_first_working_directory_is_gone() {
    let rig = Rig::new();
    rig.outside("git init -q; mkdir first").ok();
    let mut mcp = Mcp::start(rig.command(&["mcp"]).current_dir(rig.workspace.join("first")));
    mcp.sh("cd ..; rmdir first");
    assert_eq!(mcp.sh("pwd; cat"), format!("{}\n", rig.workspace.display()));
}

#[test]
fn calls_run_side_by_side() {
    let rig = Rig::new();
    let mut mcp = connect(&rig);
    let waiting = mcp.begin(
        "shell",
        json!({ "command": "touch first; until [ -e second ]; do sleep 0.02; done; echo met" }),
    );
    mcp.sh("until [ -e first ]; do sleep 0.02; done; export LATER=kept; touch second");
    assert_eq!(text(&mcp.reply(waiting)["result"]), "met\n");
    assert_eq!(mcp.sh("echo $LATER"), "kept\n");
    let meet = "touch at-$$; until [ $(ls at-* | wc -l) = 12 ]; do sleep 0.02; done; echo met";
    for id in [(); 12].map(|()| mcp.begin("shell", json!({ "command": meet }))) {
        assert_eq!(text(&mcp.reply(id)["result"]), "met\n");
    }
    let all: Vec<_> =
        (0..100).map(|n| mcp.begin("shell", json!({ "command": format!("echo {n}") }))).collect();
    for (n, id) in all.into_iter().enumerate() {
        assert_eq!(text(&mcp.reply(id)["result"]), format!("{n}\n"));
    }
}

#[test]
fn a_cancellation_or_a_time_out_ends_that_call_and_no_other_process() {
    let (rig, [server, mark]) = (Rig::new(), [random(), random()]);
    let linger = |mark: &str| format!("perl -e '$SIG{{TERM}} = q{{IGNORE}}; sleep 100' {mark}");
    let running = |mark: &str| processes_with(&format!("sleep 100\0{mark}")).len();
    rig.registry(&format!("{SHELL}timeout = '4s'\n{PROBE}"));
    let mut mcp = connect(&rig);
    mcp.sh(&format!("export KEPT=yes; {} >/dev/null 2>&1 &", linger(&server)));
    let tree = format!("(setsid {0} &); {0}; true", linger(&mark));
    for (name, arguments) in
        [("shell", json!({ "command": tree })), ("probe", json!({ "args": [tree] }))]
    {
        let id = mcp.begin(name, arguments);
        eventually("they start", || running(&mark) == 2);
        mcp.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
        eventually("they end", || running(&mark) == 0);
    }
    let late = mcp.call("shell", json!({ "command": format!("echo so far; {tree}") }));
    assert_eq!(
        (&late["structuredContent"]["status"], &late["structuredContent"]["stdout"]),
        (&json!("timed-out"), &json!("so far\n"))
    );
    eventually("they end", || running(&mark) == 0);
    assert_eq!((running(&server), &*mcp.sh("echo $KEPT")), (1, "yes\n"));
    let log = rig.call(&["log", "--verdict", "timed-out"]).ok();
    assert_eq!(log.lines().count(), 1, "a cancelled call ran on: {log}");
}

#[test]
fn a_shell_that_ends_or_stops_its_parent_gets_a_new_one() {
    let rig = Rig::new();
    rig.registry(&format!("{SHELL}timeout = '1s'"));
    let mut mcp = connect(&rig);
    mcp.sh("mkdir sub; cd sub");
    for signal in ["KILL", "STOP"] {
        assert!(mcp.sh(&format!("kill -{signal} $PPID; sleep 5")).contains("wardsh: "));
        assert!(mcp.sh("pwd").starts_with(&format!("{}/sub\n", rig.workspace.display())));
    }
}

#[test]
fn a_commands_seconds_do_not_count_the_time_before_it() {
    let rig = Rig::new();
    let mut mcp = connect(&rig);
    let last_ended = mcp.sh("sleep 1; echo $EPOCHSECONDS");
    let next_began = mcp.sh("echo $((-SECONDS + EPOCHSECONDS))");
    let [last_ended, next_began] =
        [last_ended, next_began].map(|it| it.trim().parse::<u64>().unwrap());
    assert!(next_began >= last_ended, "{next_began} < {last_ended}");
}

#[test]
fn no_exported_variable_keeps_the_next_command_from_starting() {
    let rig = Rig::new();
    rig.write("sub/file", "");
    for change in [
        "export POSIXLY_CORRECT=1 TMOUT=0.000001 CDPATH=/",
        "readonly PWD OLDPWD",
        "declare -rx BASH_EXECUTION_STRING",
        "export IFS=/",
    ] {
        let mut mcp = connect(&rig);
        mcp.sh(&format!("cd sub; {change}"));
        assert_eq!([mcp.sh("ls"), mcp.sh("ls")], ["file\n"; 2], "{change}");
    }
}

#[test]
fn a_write_needs_a_confirmation_that_is_a_boolean_and_then_happens_once() {
    let rig = Rig::with_post(NOTE);
    let mut mcp = connect(&rig);
    let mut note = |arguments: Value| mcp.call("post_note", arguments)["structuredContent"].take();
    let preview = note(json!({ "body": "--confirm", "times": null }));
    assert_eq!(
        (&preview["exitCode"], &preview["result"]["status"]),
        (&json!(0), &json!("dry-run"))
    );
    for (wrong, why) in [
        (json!({ "body": "x", "confirm": "false" }), "true or false"),
        (json!({ "confirm": true }), "--body is required"),
        (json!({ "body": ["x"], "confirm": true }), "single value"),
        (json!({ "body=x": "y", "confirm": true }), "takes no"),
        (json!({ "body": "x", "times": 1.5, "confirm": true }), "--times must"),
    ] {
        let refusal = note(wrong);
        assert!(
            refusal["status"] == "refused" && refusal["stderr"].as_str().unwrap().contains(why),
            "{refusal}"
        );
    }
    assert!(rig.effects().is_empty());
    assert_eq!(note(json!({ "body": "a $b", "times": 2.0, "confirm": true }))["status"], "ok");
    assert_eq!(
        note(json!({ "times": 2, "body": "a $b", "confirm": true }))["status"],
        "skipped-duplicate"
    );
    assert_eq!(
        mcp.call("post", json!({ "args": ["raw"] }))["structuredContent"]["status"],
        "dry-run"
    );
    mcp.call("post", json!({ "args": ["raw"], "confirm": true }));
    assert_eq!(rig.effects(), ["note --body=a $b --times=2", "raw"]);
}

#[test]
fn a_cut_output_is_read_in_pages_that_join_up() {
    let rig = Rig::new();
    rig.registry("[shell]\nmax_output = 1000");
    let mut mcp = connect(&rig);
    let command = "seq 700; printf 'é%.0s' {1..2500}";
    let id = mcp.call("shell", json!({ "command": command }))["structuredContent"]["truncated"]["stdout"]["id"].take();
    let (mut whole, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let mut page =
            mcp.call("read_output", json!({ "id": id, "offset": offset }))["structuredContent"]
                .take();
        assert!(page["text"].as_str().unwrap().chars().count() <= 1000);
        whole += page["text"].as_str().unwrap();
        offset = page["next"].take();
    }
    assert_eq!(whole, rig.outside(command).ok());
    assert_eq!(text(&mcp.call("read_output", json!({ "id": id, "lines": "5-6" }))), "5\n6\n");
    assert_eq!(mcp.call("read_output", json!({ "id": "../../audit.jsonl" }))["isError"], true);
}

#[test]
fn nonsense_and_an_oversized_message_leave_the_connection_working() {
    let rig = Rig::new();
    let mut mcp = connect(&rig);
    mcp.send("not json");
    let ids = [
        mcp.begin("nothing", json!({})),
        mcp.begin("shell", json!({ "command": "x".repeat(17 << 20) })),
    ];
    assert!(ids.iter().all(|id| mcp.reply(*id)["error"].is_object()));
    assert!(text(&mcp.call("shell", json!({ "cmd": "ls" }))).contains("expected `command`"));
    assert_eq!(
        mcp.sh("echo fine; wardsh mcp"),
        "fine\nwardsh: refused: that command is the operator's. Ask them to run it\n[exit status 126]"
    );
}

#[test]
fn a_line_that_cannot_be_read_gets_an_error_and_the_connection_goes_on() {
    let rig = Rig::new();
    let mut mcp = connect(&rig);
    let call = |command: &str| {
        format!(
            r#""method":"tools/call","params":{{"name":"shell","arguments":{{"command":{command}}}}}"#
        )
    };
    let half = call(r#""touch ran \ud83d""#);
    let deep = call(&format!("{}{}", "[".repeat(500), "]".repeat(500)));
    let long = call(&format!(r#""touch ran #{}""#, "x".repeat(17 << 20)));
    let with_id = [
        (format!(r#"{{"jsonrpc":"2.0","id":100,{half}}}"#), -32700),
        (format!(r#"{{{half},"jsonrpc":"2.0","id":101}}"#), -32700),
        (format!(r#"{{{deep},"jsonrpc":"2.0","id":102}}"#), -32700),
        (r#"{"jsonrpc":"2.0","id":103,"method":"#.to_owned(), -32700),
        (r#"{"jsonrpc":"1.0","id":104,"method":"ping"}"#.to_owned(), -32600),
        (format!(r#"{{"jsonrpc":"2.0","id":105,{long}}}"#), -32600),
    ];
    with_id.iter().for_each(|(line, _)| mcp.send(line));
    for line in ["nonsense", "[]", r#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#] {
        mcp.send(line);
    }
    // These get no reply.
    mcp.send("");
    mcp.send(r#"{"jsonrpc":"2.0","method":"notifications/other","params":"\ud83d"}"#);
    mcp.send(r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"\ud83d"}}"#);

    assert_eq!(mcp.sh("ls; echo \u{1f600}"), "\u{1f600}\n");
    let errors = mcp.notifications.iter().filter_map(|message| message["error"]["code"].as_i64());
    assert_eq!(errors.collect::<Vec<_>>(), [-32700, -32600, -32600]);
    for (id, (_, code)) in (100..).zip(with_id) {
        assert_eq!(mcp.reply(id)["error"]["code"], code, "{id}");
    }
}

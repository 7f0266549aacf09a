//! Finding and reading `tools.toml`.

use crate::rig::*;

#[test]
fn an_invalid_one_gives_the_file_the_line_and_the_fix() {
    let rig = Rig::new();
    for (text, line, fix) in [
        ("[shell]", 1, "add `version = 1`"),
        ("\nversion = 2", 2, "version = 1"),
        (
            "version = 1\n[shell]\ncomands = []",
            3,
            "unknown key `comands`, expected one of `commands`",
        ),
        ("version = 1\n[shell]\ncommands = [\n'@cor']", 4, "@core"),
        ("version = 1\n[shell]\ntimeout = '10'", 3, "\"10m\""),
        ("version = 1\n[shell]\nnetwork = 'all'", 3, "\"none\""),
        ("version = 1\n[shell]\nnetwork = ['https://example.com/']", 3, "no host"),
        ("version = 1\n[shell]\nmax_output = 0", 3, "nonzero"),
        ("version = 1\n[shell]\nenv = { 'A=B' = 'c' }", 3, "variable's name"),
        ("version = 1\n[shell\n", 2, "`]`"),
        ("version = 1\n[paths]\nsecret = ['a[']", 3, "[[]"),
        ("version = 1\n\n[credentials.c]\nenv = 'A'\nfile = 'b'", 3, "exactly one"),
        ("version = 1\n[credentials.c]\nenv = 'A'\n[shell]\npass_env = ['A']", 5, "take it out"),
        (
            "version = 1\n[tools.t]\ncredential = 'c'\ninject = { env = 'A' }",
            3,
            "add [credentials.c]",
        ),
        ("version = 1\n[tools.t]\ncredential = ['a', 'b']", 3, "expected a string"),
        ("version = 1\ncredentials.c.env = 'A'\n[tools.t]\ncredential = 'c'", 3, "inject = "),
        ("version = 1\n[tools.'../t']", 2, "a name starts with"),
        ("version = 1\n[tools.t]\nworkspace = 'rw'", 3, "`write`"),
    ] {
        let file = rig.write("../bad.toml", text);
        let ran = rig.call(&["--registry", file.to_str().unwrap(), "-c", "echo ran"]);
        assert_eq!(ran.says(125, &format!("{}:{line}: ", file.display())).says(125, fix).out, "");
    }
    rig.call(&["--registry", "absent.toml", "run", "true"]).says(125, "absent.toml");
    rig.call(&["--registry", "/dev/zero", "run", "true"]).says(125, "4 MiB");
    for text in [&b"version = 1\n# caf\xe9"[..], b"\n\0v\0"] {
        rig.write("r.toml", text);
        rig.call(&["--registry", "r.toml", "run", "true"]).says(125, "r.toml:2: this is not UTF-8");
    }
}

#[test]
fn one_saved_on_windows_or_in_another_script_reads_the_same() {
    let rig = Rig::new();
    let text = "\u{feff}version = 1\r\n# заметка\r\n[tools.'नमस्ते']\r\nprogram = 'echo'\r\n\
        args = ['''a\r\nb''']\r\nreads = ['世界']\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    for saved in [Vec::from(text), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        rig.write("../w.toml", saved);
        assert_eq!(rig.call(&["--registry", "../w.toml", "-c", "नमस्ते 世界"]).ok(), "a\nb 世界\n");
    }
}

#[test]
fn the_flag_wins_over_the_variable_and_that_over_the_config_folder() {
    let rig = Rig::under("/var/tmp");
    let marked = |mark: &str| format!("[shell]\nenv = {{ PAGER = '{mark}' }}");
    let show = ["-c", "echo $PAGER"];
    assert_eq!(rig.call(&show).ok(), "cat\n");
    rig.registry(&marked("config"));
    assert_eq!(rig.call(&show).ok(), "config\n");
    for name in ["variable", "flag"] {
        rig.write(name, format!("version = 1\n{}", marked(name)));
    }
    assert_eq!(Ran::of(rig.command(&show).env("WARDSH_REGISTRY", "variable")).ok(), "variable\n");
    assert_eq!(
        Ran::of(rig.command(&["--registry", "flag"]).args(show).env("WARDSH_REGISTRY", "variable"))
            .ok(),
        "flag\n"
    );
}

#[test]
fn a_missing_program_fails_only_the_call_that_needs_it() {
    let rig = Rig::new();
    rig.registry("[shell]\ncommands = ['true', 'absent', '~/absent/']\n[tools.gone]\nreads = '*'");
    rig.run(&["true"]).ok();
    rig.run(&["absent"]).says(127, "absent");
    rig.sh("gone").says(127, "not installed");
}

#[test]
fn a_fifo_is_refused_by_name_and_process_substitution_works() {
    let rig = Rig::new();
    rig.outside("mkfifo ../fifo; ln -s fifo ../link").ok();
    let call = |file| rig.outside(&format!("timeout 20 {} --registry {file} run true", wardsh()));
    call("../fifo").says(125, "../fifo is a FIFO");
    call("../link").says(125, "../link is a FIFO");
    call("<(cat ~/.config/wardsh/tools.toml)").ok();
}

//! Masks that an agent can work with: it can tell them apart, and cannot save one by mistake.

use regex::{Captures, Regex};

use crate::clients::Mcp;
use crate::rig::{Rig, random};

#[test]
fn a_command_with_a_mask_in_it_is_refused_and_the_file_keeps_its_value() {
    let rig = Rig::new();
    let original = format!("password = \"{}\"\nport = 1\n", random());
    rig.write("app.toml", &original);
    let shown = rig.sh("cat app.toml").shows("[REDACTED:password]").ok();
    let save = format!("touch ran; cat > app.toml <<'END'\n{}END", shown.replace('1', "2"));

    rig.sh(&save).says(126, "Change only the other lines").shows("'[REDACTED'':name]'");
    rig.run(&["sed", "-i", "s/1/[REDACTED:email#2]/", "app.toml"]).says(126, "nothing was run");
    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    assert!(mcp.sh(&save).contains("nothing was run"));
    assert!(rig.read("app.toml") == original && !rig.workspace.join("ran").exists());

    rig.sh(r"echo '[REDACTED'':name]' > notes; grep -c '\[REDACTED:name\]' notes").ok();
    assert_eq!(rig.read("notes"), "[REDACTED:name]\n");
    rig.run(&["probe", "echo [REDACTED:name]"]).says(0, "is a mask");
}

#[test]
fn the_shell_is_told_when_a_tools_output_was_masked_on_its_way_in() {
    let rig = Rig::new();
    let ran = rig.sh("probe 'echo $TOKEN; echo $TOKEN' > saved");
    assert_eq!(ran.err.lines().count(), 1);
    ran.says(0, "2 values were masked in the output of probe");
    assert_eq!(rig.sh("probe 'echo plain ada@acme.com' > saved").err, "");
    assert_eq!(rig.run(&["probe", "echo $TOKEN"]).err, "");
}

#[test]
fn the_streams_of_a_call_share_their_values_and_numbers_and_the_next_call_starts_afresh() {
    let rig = Rig::new();
    let [first, second] = [random(), random()];
    let ran = rig.sh(&format!(
        "probe 'echo api_key={first}' 2>/dev/null; probe 'echo api_key={second}' 2>/dev/null; echo {second} >&2"
    ));
    assert_eq!(ran.out, "api_key=[REDACTED:secret]\napi_key=[REDACTED:secret#2]\n");
    assert_eq!(ran.err, "[REDACTED:secret#2]\n");

    let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
    for value in [&first, &second] {
        assert!(
            mcp.sh(&format!("echo api_key={value}")).starts_with("api_key=[REDACTED:secret]\n")
        );
    }
}

#[test]
fn a_development_password_that_names_the_project_leaves_its_paths_alone() {
    let rig = Rig::new();
    rig.write(".env", "DB_PASSWORD=bookstore\nCACHE_PASSWORD=shop2024\n");
    rig.write("bookstore/models.py", "");
    rig.write("shop2024/compose.yml", "POSTGRES_PASSWORD: bookstore\n");
    assert_eq!(
        rig.sh("find */ -type f | sort; cat */*.yml").ok(),
        "bookstore/models.py\nshop2024/compose.yml\nPOSTGRES_PASSWORD: [REDACTED:DB_PASSWORD]\n"
    );
}

#[test]
fn a_deleted_dotenv_file_is_masked_in_the_history() {
    let rig = Rig::new();
    let value = random();
    rig.write(".env", format!("PORT=3000\nUPSTREAM={value}\n"));
    rig.outside(
        "git init -q && git add -f .env && git commit -qm a && git rm -q .env && git commit -qm b",
    )
    .ok();
    rig.sh("git log -p --color; git grep UPSTREAM HEAD~").shows("PORT=3000").lacks(&value).ok();
}

/// Fills in each `{alphabet:length}`, from a fixed seed.
fn filled(text: &str, seed: &mut u64) -> String {
    const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let slot = Regex::new(r"\{(alnum|hex|b64|url|upper|lower|digit):(\d+)\}").unwrap();
    let fill = |slot: &Captures| {
        let alphabet = match &slot[1] {
            "hex" => "0123456789abcdef".to_owned(),
            "digit" => LETTERS[26..36].to_owned(),
            "lower" => LETTERS[..36].to_owned(),
            "upper" => LETTERS[26..].to_owned(),
            "b64" => format!("{LETTERS}+/"),
            "url" => format!("{LETTERS}-_"),
            _ => LETTERS.to_owned(),
        };
        let mut draw = || {
            *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            char::from(alphabet.as_bytes()[(*seed >> 33) as usize % alphabet.len()])
        };
        (0..slot[2].parse().unwrap()).map(|_: usize| draw()).collect::<String>()
    };
    slot.replace_all(text, fill).into_owned()
}

/// With `--nocapture` this prints the figures of docs/redaction.md, and each case that fails.
#[test]
fn the_heuristics_hold_on_the_model_labelled_cases() {
    let rig = Rig::new();
    let cases = filled(include_str!("samples/redaction.txt"), &mut 1);
    let marked = Regex::new("(?s)«(.*?)»").unwrap();
    let [mut secrets, mut hidden, mut harmless, mut unchanged] = [0; 4];
    for case in cases.split("=====\n").skip(1) {
        let text = marked.replace_all(case, "$1");
        let out = rig.feed(&["redact"], text.as_bytes()).ok();
        let values = Vec::from_iter(marked.captures_iter(case).map(|found| found[1].to_owned()));
        // Either half of a value is a leak.
        let is_hidden = |value: &&String| {
            let (start, end) = value.split_at(value.floor_char_boundary(value.len() / 2));
            !out.contains(*value)
                && (value.len() < 24 || !out.contains(start) && !out.contains(end))
        };
        let count = values.iter().filter(is_hidden).count();
        secrets += values.len();
        hidden += count;
        harmless += usize::from(values.is_empty());
        unchanged += usize::from(values.is_empty() && out == text);
        if count < values.len() || values.is_empty() && out != text {
            println!("{case}gave\n{out}");
        }
    }
    println!(
        "{hidden} of {secrets} secrets hidden, {unchanged} of {harmless} harmless cases unchanged"
    );
    assert!(hidden * 100 >= secrets * 80 && unchanged * 100 >= harmless * 90);
}

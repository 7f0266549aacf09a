//! The manual's examples work as they stand.

use crate::rig::*;

/// Each fenced block's first line, and its text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

const TOP: &str = env!("CARGO_MANIFEST_DIR");

fn files(pattern: &str) -> Vec<(std::path::PathBuf, String)> {
    let paths = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(TOP))).unwrap().flatten();
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn pages() -> Vec<(std::path::PathBuf, String)> {
    [files("*.md"), files("docs/*.md")].concat()
}

#[test]
fn the_readme_shows_what_the_demo_prints() {
    let rig = Rig::new();
    let demo =
        Ran::of(rig.program(format!("{TOP}/scripts/demo")).env("WARDSH_BIN", bin_folder())).ok();
    let (_, shown) = blocks(include_str!("../README.md")).next().unwrap();
    assert!(shown.lines().count() == 5 && shown.lines().all(|line| demo.contains(line)), "{demo}");
}

#[test]
fn every_link_leads_to_a_file_and_every_command_parses() {
    let rig = Rig::new();
    let is_endless = |words: &[String]| words.iter().any(|word| word == "--follow");
    // With a registry that is not there, a command line that parses goes no further.
    let call = |words: &[String]| {
        let mut command = rig.program("timeout");
        let limit = if is_endless(words) { "0.5" } else { "60" };
        command.args([limit, wardsh(), "--registry", "/dev/null/none"]).args(words);
        Ran::of(command.env("TMPDIR", &rig.base))
    };
    call(&["log".into(), "--no-such-option".into()]).shows("--help");
    let mut links = 0;
    let mut commands = 0;
    for (file, page) in pages() {
        for link in page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            assert!(
                link.contains("://") || file.with_file_name(link).exists(),
                "{link} in {file:?}"
            );
            links += 1;
        }
        let lines = blocks(&page).flat_map(|(_, text)| text.lines());
        for words in lines.filter_map(|line| shlex::split(line.strip_prefix("wardsh ")?)) {
            let ran = call(&words);
            assert!(!ran.err.contains("--help"), "{words:?}: {ran:?}");
            let success = if is_endless(&words) { 124 } else { 0 };
            assert!(ran.code == success || ran.has("/dev/null/none"), "{words:?}: {ran:?}");
            commands += 1;
        }
    }
    assert!(links > 10 && commands > 10);
}

#[test]
fn the_guide_leads_from_nothing_to_two_integrations() {
    let rig = Rig::under("/var/tmp");
    let shell = |string: &str| {
        rig.outside(&format!("exec 2>&1; PATH={}:$PATH; {string}", bin_folder().display()))
    };
    let mut commands = 0;
    for (label, text) in blocks(include_str!("../docs/integrations.md")) {
        match label.split_once(' ') {
            Some((_, file)) => drop(shell(&format!("cat >> {file} <<'END'\n{text}END")).ok()),
            None if label == "sh" => drop(shell(text).ok()),
            None => {
                for (command, shown) in format!("\n{text}")
                    .split("\n$ ")
                    .skip(1)
                    .map(|step| step.split_once('\n').unwrap_or((step, "")))
                {
                    assert_eq!(shell(command).out.trim_end(), shown.trim_end(), "{command}");
                    commands += 1;
                }
            }
        }
    }
    assert_eq!(commands, 9);
}

#[test]
fn every_registry_in_the_manual_is_valid() {
    let rig = Rig::new();
    let pages = pages();
    let built_in =
        include_str!("../tools.toml").split_once("# [credentials").unwrap().1.replace("\n#", "\n");
    let examples = pages
        .iter()
        .flat_map(|(_, page)| blocks(page))
        .filter(|(label, text)| *label == "toml" && text.lines().any(|line| line.starts_with('[')))
        .map(|(_, text)| text.to_owned());
    let examples: Vec<_> = examples.chain([format!("[credentials{built_in}")]).collect();
    assert!(examples.len() > 10);
    for text in examples {
        let text = text.trim_start_matches("version = 1");
        rig.registry(text);
        rig.call(&["tools"]).shows("wardsh -c STRING").ok();
        rig.registry(&format!("{text}\n[no_such_table]"));
        rig.call(&["tools"]).says(125, "no_such_table");
    }
}

//! The manual's links lead somewhere, and its examples parse. `guide.rs` runs the guides.

use crate::rig::*;

/// Each fenced block's first line, and its text.
pub fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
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

fn leads_somewhere(page: &std::path::Path, link: &str) -> bool {
    let Some((name, anchor)) = link.split_once('#') else {
        return page.with_file_name(link).exists();
    };
    let file = if name.is_empty() { page.to_owned() } else { page.with_file_name(name) };
    let anchor_of = |heading: &str| {
        let words = heading.replace(|c: char| !c.is_alphanumeric() && c != ' ' && c != '-', "");
        words.trim().replace(' ', "-").to_lowercase()
    };
    let text = std::fs::read_to_string(file).unwrap_or_default();
    text.lines().any(|line| line.starts_with('#') && anchor_of(line) == anchor)
}

#[test]
fn every_link_leads_to_a_place_and_every_command_parses() {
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
        for link in page.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            assert!(link.contains("://") || leads_somewhere(&file, link), "{link} in {file:?}");
            links += 1;
        }
        let lines = blocks(&page).flat_map(|(_, text)| text.lines());
        for words in lines
            .filter_map(|line| shlex::split(line.strip_prefix("wardsh ")?.split(" > ").next()?))
        {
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
fn each_message_on_the_troubleshooting_page_is_one_of_wardshs_and_in_order() {
    let source: String = files("src/**/*.rs").into_iter().map(|(_, text)| text).collect();
    let rows =
        include_str!("../docs/troubleshooting.md").lines().filter(|row| row.starts_with("| `"));
    let messages = Vec::from_iter(rows.map(|row| row.split(" | ").next().unwrap()));
    assert!(
        messages.len() > 20
            && messages.is_sorted_by_key(|message| message.to_lowercase().replace('`', ""))
    );
    for part in messages.iter().flat_map(|message| message.split('`').skip(1).step_by(2)) {
        assert!(source.contains(part), "{part}");
    }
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

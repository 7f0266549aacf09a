//! The manual's examples work as they stand.

use std::path::Path;

use crate::rig::*;

/// Each fenced block's first line, and its text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

#[test]
fn the_guide_leads_from_nothing_to_two_integrations() {
    let rig = Rig::under("/var/tmp");
    let shell = |string: &str| {
        rig.outside(&format!(
            "exec 2>&1; PATH={}:$PATH; {string}",
            Path::new(wardsh()).parent().unwrap().display()
        ))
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
    let pages = [
        include_str!("../README.md"),
        include_str!("../docs/registry.md"),
        include_str!("../docs/presets.md"),
        include_str!("../docs/helpers.md"),
        include_str!("../docs/writes.md"),
    ];
    let built_in =
        include_str!("../tools.toml").split_once("# [credentials").unwrap().1.replace("\n#", "\n");
    let examples = pages
        .iter()
        .flat_map(|page| blocks(page))
        .filter(|(label, _)| *label == "toml")
        .map(|(_, text)| text.to_owned());
    for text in examples.chain([format!("[credentials{built_in}")]) {
        rig.registry(text.trim_start_matches("version = 1"));
        rig.call(&["tools"]).ok();
    }
}

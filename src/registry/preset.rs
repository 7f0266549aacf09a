//! The declarations that are built in, and how a tool's table is filled in from the one it names.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::fault::Fault;

/// The registry that is used when the operator has written none.
pub const BUILT_IN_REGISTRY: &str = include_str!("../../tools.toml");

pub const PRESETS: [(&str, &str); 9] = [
    ("calendar", include_str!("presets/calendar.toml")),
    ("github", include_str!("presets/github.toml")),
    ("aws", include_str!("presets/aws.toml")),
    ("curl", include_str!("presets/curl.toml")),
    ("gh", include_str!("presets/gh.toml")),
    ("git", include_str!("presets/git.toml")),
    ("kubectl", include_str!("presets/kubectl.toml")),
    ("npm", include_str!("presets/npm.toml")),
    ("psql", include_str!("presets/psql.toml")),
];

/// With `network = "any"` there is no gateway to swap a placeholder. These presets can do without one,
/// since none of their calls prints the credential.
const SAFE_WITH_REAL_VALUE: [&str; 3] = ["aws", "calendar", "github"];

/// Fills in each tool that names a preset. A tool for which that fails is taken out, since without
/// its preset it would seem to have further faults.
pub fn apply(registry: &mut DeTable) -> Vec<Fault> {
    let mut faults = Vec::new();
    let Some(DeValue::Table(tools)) = registry.get_mut("tools").map(Spanned::get_mut) else {
        return faults;
    };
    for (name, mut tool) in std::mem::take(tools) {
        match fill(tool.get_mut()) {
            Ok(()) => {
                tools.insert(name, tool);
            }
            Err(fault) => faults.push(fault),
        }
    }
    faults
}

fn fill(tool: &mut DeValue) -> Result<(), Fault> {
    let DeValue::Table(tool) = tool else { return Ok(()) };
    let Some(named) = tool.get("preset") else { return Ok(()) };
    let place = named.span();
    let named = named.get_ref().as_str().unwrap_or_default();
    let Some((_, text)) = PRESETS.iter().find(|(name, _)| *name == named) else {
        let names = PRESETS.map(|(name, _)| name);
        let fix = format!("there is no such preset: use one of \"{}\"", names.join("\", \""));
        return Err(Fault::new(place, fix).suggest(named, names));
    };
    let mut preset = DeTable::parse(text).expect("the built-in presets are valid").into_inner();
    // An empty list in a preset means that only the operator knows the hosts.
    let hosts = preset.get("network").and_then(|hosts| hosts.get_ref().as_array());
    if hosts.is_some_and(|hosts| hosts.is_empty()) && !tool.contains_key("network") {
        return Err(Fault::new(place, "this preset needs its hosts: add network = [\"HOST\"]"));
    }
    let is_open =
        tool.get("network").is_some_and(|network| network.get_ref().as_str() == Some("any"));
    if is_open
        && SAFE_WITH_REAL_VALUE.contains(&named)
        && let Some(DeValue::Table(inject)) = preset.get_mut("inject").map(Spanned::get_mut)
    {
        inject.remove("placeholder");
    }
    if tool
        .get("inject")
        .or(preset.get("inject"))
        .is_some_and(|inject| !has_placeholder(inject.get_ref()))
    {
        for key in ["preview", "redirects", "url_paths", "sandbox"] {
            preset.remove(key);
        }
    }
    // The shell's sandbox would undo an operator's limit on the workspace.
    if tool.get("workspace").is_some_and(|access| access.get_ref().as_str() != Some("write")) {
        preset.remove("sandbox");
    }
    // An operator who lists curl's writes may know of a GET that changes something.
    if named == "curl" && tool.contains_key("writes") {
        preset.remove("preview");
    }
    merge(tool, preset, &place);
    Ok(())
}

fn has_placeholder(inject: &DeValue) -> bool {
    inject.get("placeholder").and_then(|value| value.get_ref().as_bool()) == Some(true)
}

/// The entries of `writes` that the preset `name` brings.
pub fn writes_of_preset(name: &str) -> Vec<String> {
    #[derive(serde::Deserialize)]
    struct Preset {
        writes: Vec<String>,
    }
    let text = PRESETS.iter().find(|(known, _)| *known == name).map_or("", |(_, text)| text);
    toml::from_str(text).map_or(Vec::new(), |preset: Preset| preset.writes)
}

/// The operator's keys win. Tables are merged key by key, but for `inject`, whose keys are
/// alternatives.
fn merge<'a>(own: &mut DeTable<'a>, preset: DeTable<'a>, place: &Range<usize>) {
    for (key, value) in preset {
        let key = Spanned::new(place.clone(), key.into_inner());
        match (own.get_mut(&key).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(own)), DeValue::Table(preset)) if key.get_ref() != "inject" => {
                merge(own, preset, place)
            }
            (Some(_), _) => {}
            (None, value) => {
                own.insert(key, with_span(value, place));
            }
        }
    }
}

/// `value` with every span set to `place`, where the preset is named. A fault in what the preset
/// brings is then reported on that line.
fn with_span<'a>(value: DeValue<'a>, place: &Range<usize>) -> Spanned<DeValue<'a>> {
    let value = match value {
        DeValue::Table(preset) => {
            let mut table = DeTable::new();
            merge(&mut table, preset, place);
            DeValue::Table(table)
        }
        DeValue::Array(items) => DeValue::Array(
            items.into_iter().map(|item| with_span(item.into_inner(), place)).collect(),
        ),
        value => value,
    };
    Spanned::new(place.clone(), value)
}

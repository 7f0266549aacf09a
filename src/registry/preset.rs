//! Fills a tool's table in from the built-in declaration that it names.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::check::Fault;

const PRESETS: [(&str, &str); 9] = [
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

pub fn apply(registry: &mut DeTable) -> Result<(), Fault> {
    let Some(DeValue::Table(tools)) = registry.get_mut("tools").map(Spanned::get_mut) else {
        return Ok(());
    };
    for (_, tool) in tools.iter_mut() {
        let DeValue::Table(tool) = tool.get_mut() else { continue };
        let Some(named) = tool.remove("preset") else { continue };
        let Some((_, text)) =
            PRESETS.iter().find(|(name, _)| named.get_ref().as_str() == Some(name))
        else {
            let names: Vec<_> = PRESETS.iter().map(|(name, _)| format!("{name:?}")).collect();
            return Err(Fault {
                at: named.span().start,
                message: format!("there is no such preset: use one of {}", names.join(", ")),
            });
        };
        let preset = DeTable::parse(text).expect("the built-in presets are valid").into_inner();
        // An empty list in a preset means that only the operator knows the hosts.
        if preset
            .get("network")
            .is_some_and(|hosts| hosts.get_ref().as_array().is_some_and(|hosts| hosts.is_empty()))
            && !tool.contains_key("network")
        {
            return Err(Fault {
                at: named.span().start,
                message: "this preset needs its hosts: add network = [\"HOST\"]".into(),
            });
        }
        merge(tool, preset, &named.span());
    }
    Ok(())
}

/// The operator's keys win. Tables are merged key by key, but for `inject`, whose keys are
/// alternatives. A fault in what the preset brings is reported at `place`, the line that names it.
fn merge<'a>(own: &mut DeTable<'a>, preset: DeTable<'a>, place: &std::ops::Range<usize>) {
    for (key, value) in preset {
        let key = Spanned::new(place.clone(), key.into_inner());
        match (own.get_mut(&key).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(own)), DeValue::Table(preset)) if key.get_ref() != "inject" => {
                merge(own, preset, place)
            }
            (Some(_), _) => {}
            (None, DeValue::Table(preset)) => {
                let mut table = DeTable::new();
                merge(&mut table, preset, place);
                own.insert(key, Spanned::new(place.clone(), DeValue::Table(table)));
            }
            (None, value) => drop(own.insert(key, Spanned::new(place.clone(), value))),
        }
    }
}

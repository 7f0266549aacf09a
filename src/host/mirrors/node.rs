//! The settings of npm and pnpm, and of both kinds of yarn.

use std::collections::BTreeMap;

use super::reader::{Reader, assignments, is_word, unquoted};
use super::url::Url;

const NPM_WORDS: [&str; 10] = [
    "audit",
    "engine-strict",
    "fund",
    "ignore-scripts",
    "legacy-peer-deps",
    "min-release-age",
    "minimum-release-age",
    "omit-lockfile-registry-resolved",
    "save-exact",
    "update-notifier",
];

pub fn npm(reader: &mut Reader, has_downloads: bool) {
    let user = ["npm_config_userconfig", "NPM_CONFIG_USERCONFIG"].map(|name| reader.variable(name));
    let user = user.into_iter().flatten().next().unwrap_or("~/.npmrc");
    let pnpm = reader.in_config("pnpm/rc");
    let mut settings = BTreeMap::new();
    for file in ["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", &pnpm, user] {
        settings.extend(assignments(&reader.text(file)));
    }
    for key in ["registry", "cafile"] {
        let name = format!("npm_config_{key}");
        if let Some(value) = reader.variable(&name).or(reader.variable(&name.to_uppercase())) {
            settings.insert(key.into(), value.into());
        }
    }
    // An audit is a POST.
    if has_downloads {
        settings.insert("audit".into(), "false".into());
    }
    reader.note_ca_file(reader.variable("NODE_EXTRA_CA_CERTS").unwrap_or_default());

    // The usual prefix is that of Node's own installation, which is read-only.
    let mut text = "prefix=${HOME}/.local\n".to_owned();
    for (key, value) in &settings {
        let value = unquoted(value.split_whitespace().next().unwrap_or_default());
        if key == "cafile" {
            reader.note_ca_file(value);
        } else if NPM_WORDS.contains(&key.as_str()) && is_word(value) {
            text += &format!("{key}={value}\n");
        } else if is_registry_key(key)
            && let Some(url) = reader.url(value)
        {
            text += &format!("{key}={url}\n");
        }
    }
    reader.give(".npmrc", text, "");
}

/// `registry`, or `@SCOPE:registry`.
fn is_registry_key(key: &str) -> bool {
    let scope = key.strip_prefix('@').and_then(|rest| rest.strip_suffix(":registry"));
    key == "registry" || scope.is_some_and(is_word)
}

pub fn yarn(reader: &mut Reader, has_downloads: bool) {
    let mut settings = BTreeMap::new();
    for line in reader.text("~/.yarnrc").lines() {
        if let Some((key, value)) = line.trim().split_once(char::is_whitespace) {
            settings.insert(unquoted(key).to_owned(), unquoted(value).to_owned());
        }
    }
    if let Some(url) = reader.variable("YARN_REGISTRY") {
        settings.insert("registry".into(), url.into());
    }
    let mut text = String::new();
    for (key, value) in &settings {
        if key == "cafile" {
            reader.note_ca_file(value);
        } else if is_registry_key(key)
            && let Some(url) = reader.url(value)
        {
            text += &format!("\"{key}\" \"{url}\"\n");
        }
    }
    if has_downloads {
        text += "disable-self-update-check true\n";
    }
    reader.give(".yarnrc", text, "");
}

/// Reads as much of YAML as `yarn config set` writes.
pub fn yarn_berry(reader: &mut Reader, has_downloads: bool) {
    let mut server = None;
    let mut scopes = BTreeMap::new();
    let mut outer: Vec<(usize, &str)> = Vec::new();
    let file = reader.text("~/.yarnrc.yml");
    for line in file.lines().filter(|line| !line.trim_start().starts_with('#')) {
        let Some((key, value)) = line.split_once(':') else { continue };
        let indent = key.len() - key.trim_start().len();
        let value = unquoted(value.split_whitespace().next().unwrap_or_default());
        outer.retain(|(level, _)| *level < indent);
        match (&outer[..], unquoted(key)) {
            ([], "npmRegistryServer") => server = Some(value),
            ([], "httpsCaFilePath" | "caFilePath") => reader.note_ca_file(value),
            ([(_, "npmScopes"), (_, scope)], "npmRegistryServer") if is_word(scope) => {
                scopes.insert(*scope, value);
            }
            _ => {}
        }
        outer.push((indent, unquoted(key)));
    }

    let mut text = String::new();
    let mut urls = Vec::new();
    let server = reader.variable("YARN_NPM_REGISTRY_SERVER").or(server);
    if let Some(url) = server.and_then(|url| reader.url(url)) {
        text += &format!("npmRegistryServer: \"{url}\"\n");
        urls.push(url);
    }
    let mut heading = "npmScopes:\n";
    for (scope, url) in scopes {
        let Some(url) = reader.url(url) else { continue };
        text += std::mem::take(&mut heading);
        text += &format!("  \"{scope}\":\n    npmRegistryServer: \"{url}\"\n");
        urls.push(url);
    }
    // Without this list, yarn refuses the plain HTTP that the user has chosen.
    let plain =
        urls.iter().filter(|url| url.starts_with("http:")).filter_map(|url| Url::clean(url));
    let names: Vec<_> = plain.map(|url| url.host.name).collect();
    if !names.is_empty() {
        text += &format!("unsafeHttpWhitelist: {}\n", serde_json::json!(names));
    }
    // Telemetry is a POST.
    if has_downloads {
        text += "enableTelemetry: false\n";
    }
    reader.give(".yarnrc.yml", text, "");
}

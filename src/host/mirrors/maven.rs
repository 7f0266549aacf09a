//! Maven's settings: its mirrors and repositories, and never its `servers`, which have the logins.

use roxmltree::{Document, Node};

use super::reader::Reader;

/// An element is kept if it and all those around it are named here.
const CONTAINERS: [&str; 13] = [
    "settings",
    "mirrors",
    "mirror",
    "profiles",
    "profile",
    "activation",
    "repositories",
    "repository",
    "pluginRepositories",
    "pluginRepository",
    "releases",
    "snapshots",
    "activeProfiles",
];
const WORDS: [&str; 7] =
    ["id", "mirrorOf", "blocked", "enabled", "updatePolicy", "activeByDefault", "activeProfile"];

pub fn settings(reader: &mut Reader) {
    // The shell reads the system's files for itself, so they only add hosts.
    for file in ["/etc/maven/settings.xml", "$MAVEN_HOME/conf/settings.xml"] {
        filtered(reader, file);
    }
    let text = filtered(reader, "~/.m2/settings.xml");
    reader.give(".m2/settings.xml", text, "<settings/>\n");
}

fn filtered(reader: &mut Reader, file: &str) -> String {
    match Document::parse(&reader.text(file)) {
        Ok(document) => allowed(reader, document.root_element()),
        Err(_) => String::new(),
    }
}

fn allowed(reader: &mut Reader, element: Node) -> String {
    let name = element.tag_name().name();
    let text = element.text().unwrap_or_default().trim();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.,*!: ".contains(c);
    let content = if CONTAINERS.contains(&name) {
        let children = element.children().filter(Node::is_element);
        children.map(|child| allowed(reader, child)).collect()
    } else if name == "url" && is_blocked(element) {
        "http://blocked.invalid/".to_owned()
    } else if name == "url" {
        reader.url(text).unwrap_or_default()
    } else if WORDS.contains(&name) && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        String::new()
    };
    if content.is_empty() { content } else { format!("<{name}>{content}</{name}>\n") }
}

/// A mirror that is blocked has a URL only for form's sake.
fn is_blocked(url: Node) -> bool {
    let mut siblings = url.parent().into_iter().flat_map(|mirror| mirror.children());
    siblings.any(|node| node.tag_name().name() == "blocked" && node.text() == Some("true"))
}

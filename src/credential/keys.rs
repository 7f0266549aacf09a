//! Finds the keys that the registry names in a credential's text. Of INI text it reads one
//! section, so that one profile's key never goes out with another's session token.

use super::fields::ini::{self, Section};
use super::fields::{Entry, dotenv, json};
use super::value::Value;

/// An error is the cause, for `Unavailable`.
type Result<T> = std::result::Result<T, String>;

/// The values that one credential's keys are looked up in.
pub struct Keys {
    entries: Vec<Entry>,
    /// For INI text: the line of the section's header.
    section_line: Option<usize>,
    /// What a key may begin with to name that section.
    prefixes: Vec<String>,
}

enum Document {
    Flat(Vec<Entry>),
    Ini(Vec<Section>),
}

impl Document {
    fn parse(text: &Value) -> Result<Self> {
        if let Some(entries) = json::parse(text.expose()) {
            return entries.map(Self::Flat);
        }
        match dotenv::parse(text.expose()) {
            Some(entries) => Ok(Self::Flat(entries)),
            None => ini::parse(text.expose()).map(Self::Ini),
        }
    }
}

impl Keys {
    /// The keys of `text`. Without `section`, one of the `wanted` keys may name it, as `prod.token` does.
    pub fn read(text: &Value, section: Option<&str>, wanted: &[&str]) -> Result<Self> {
        match (Document::parse(text)?, section) {
            (Document::Flat(entries), None) => Ok(Self::flat(entries)),
            (Document::Flat(_), Some(section)) => {
                Err(format!("it has no section [{section}], since it is not INI text"))
            }
            (Document::Ini(sections), Some(section)) => Self::of_section(sections, section),
            (Document::Ini(sections), None) => match section_in_key(&sections, wanted) {
                Some(section) => Self::of_section(sections, section),
                None => Self::of_default(sections),
            },
        }
    }

    /// What lies below `key`: an INI section, a JSON object, or a value that has keys of its own.
    pub fn below(text: &Value, section: Option<&str>, key: &str, wanted: &[&str]) -> Result<Self> {
        match Document::parse(text)? {
            Document::Ini(sections) if section.is_none() && has_section(&sections, key) => {
                return Self::of_section(sections, key);
            }
            Document::Flat(entries) if section.is_none() => {
                let inner = entries_below(entries, key);
                if !inner.is_empty() {
                    return Ok(Self::flat(inner));
                }
            }
            _ => {}
        }
        let value = Self::read(text, section, &[key])?.require(key)?;
        Self::read(&value, None, wanted)
    }

    fn flat(entries: Vec<Entry>) -> Self {
        Self { entries, section_line: None, prefixes: Vec::new() }
    }

    fn of_section(mut sections: Vec<Section>, name: &str) -> Result<Self> {
        sections.retain(|section| is_named(section, name));
        if let [first, second, ..] = &sections[..] {
            let lines = format!("{} and {}", first.line, second.line);
            return Err(format!("it has the section [{name}] twice, on lines {lines}"));
        }
        sections.pop().map(Self::ini).ok_or_else(|| format!("it has no section [{name}]"))
    }

    fn of_default(mut sections: Vec<Section>) -> Result<Self> {
        if let Some(name) = default_name(&sections) {
            return Self::of_section(sections, name);
        }
        if sections.len() == 1 || sections.first().is_some_and(|first| first.name.is_none()) {
            return Ok(Self::ini(sections.remove(0)));
        }
        Err("it has several sections and no [default]; name one with `section`".into())
    }

    fn ini(section: Section) -> Self {
        let prefixes = names(&section).map(|name| format!("{name}.")).collect();
        Self { entries: section.entries, section_line: Some(section.line), prefixes }
    }

    /// `keys` may have alternatives, with `|` between them. `None` if there is none of them.
    pub fn find(&self, keys: &str) -> Result<Option<Value>> {
        let is_wanted = |entry: &&Entry| keys.split('|').any(|key| self.matches(entry, key));
        let Some(last) = self.entries.iter().rfind(is_wanted) else { return Ok(None) };
        if let Some(fault) = &last.fault {
            return Err(format!("its key {keys} {fault}"));
        }
        // In dotenv and JSON, the last of two values counts. INI's parsers disagree about that, and
        // aws refuses such a file.
        let mut all = self.entries.iter().filter(is_wanted);
        match self.section_line {
            Some(line) if all.any(|entry| entry.value != last.value) => {
                Err(format!("its section on line {line} has the key {keys} twice"))
            }
            _ => Ok(Some(last.value.clone())),
        }
    }

    pub fn require(&self, keys: &str) -> Result<Value> {
        self.find(keys)?.ok_or_else(|| match self.section_line {
            Some(line) => {
                format!("its section on line {line} has no key {keys}; `section` can name another")
            }
            None => format!("it has no key {keys}"),
        })
    }

    fn matches(&self, entry: &Entry, key: &str) -> bool {
        if self.section_line.is_none() {
            return entry.name == key;
        }
        let bare = self.prefixes.iter().filter_map(|prefix| key.strip_prefix(prefix));
        bare.chain([key]).any(|name| entry.name.eq_ignore_ascii_case(name))
    }
}

/// The entries whose names begin with `key` and a dot, without that beginning.
fn entries_below(entries: Vec<Entry>, key: &str) -> Vec<Entry> {
    let prefix = format!("{key}.");
    let mut below = Vec::new();
    for entry in entries {
        if let Some(name) = entry.name.strip_prefix(&prefix) {
            below.push(Entry { name: name.to_owned(), ..entry });
        }
    }
    below
}

/// The names that a section goes by. In aws's config file, `[profile prod]` is also `prod`.
fn names(section: &Section) -> impl Iterator<Item = &str> {
    let name = section.name.as_deref();
    let profile = name.and_then(|name| name.strip_prefix("profile "));
    name.into_iter().chain(profile.map(|name| name.trim().trim_matches(['"', '\''])))
}

fn is_named(section: &Section, name: &str) -> bool {
    names(section).any(|its| its == name)
}

fn has_section(sections: &[Section], name: &str) -> bool {
    sections.iter().any(|section| is_named(section, name))
}

fn default_name(sections: &[Section]) -> Option<&'static str> {
    ["default", "DEFAULT"].into_iter().find(|name| has_section(sections, name))
}

/// The section that a key such as `prod.token` names, unless the default section has that very key.
fn section_in_key<'a>(sections: &[Section], wanted: &[&'a str]) -> Option<&'a str> {
    let default = match default_name(sections) {
        Some(name) => sections.iter().find(|section| is_named(section, name)),
        None => sections.first().filter(|first| first.name.is_none()),
    };
    let default_entries = default.map_or(&[][..], |section| &section.entries);
    for key in wanted.iter().flat_map(|keys| keys.split('|')) {
        if default_entries.iter().any(|entry| entry.name.eq_ignore_ascii_case(key)) {
            continue;
        }
        // A section's name may have dots too, so the longest is tried first.
        for (dot, _) in key.rmatch_indices('.') {
            if has_section(sections, &key[..dot]) {
                return Some(&key[..dot]);
            }
        }
    }
    None
}

/// Whether a tool would get the same value for `key` from both texts.
pub fn has_same_value(texts: [&[u8]; 2], key: &str) -> bool {
    let [one, other] = texts.map(|text| {
        Keys::read(&Value::new(text.to_vec()), None, &[key]).and_then(|keys| keys.require(key)).ok()
    });
    one == other
}

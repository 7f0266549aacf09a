//! Finds which settings differ between two of git's configuration files, and makes the same changes
//! in a third. The rest of that file stays as it is written.

use std::collections::BTreeMap;
use std::io;

use super::settings::{self, PieceKind, Setting};

/// A section, a subsection and a key.
pub type Name = (String, Option<Vec<u8>>, String);

/// For each name, all the settings that it is to have. None means that it is unset.
pub type Changes = BTreeMap<Name, Vec<Setting>>;

pub fn by_name(text: &[u8]) -> io::Result<Changes> {
    let mut all = Changes::new();
    for setting in settings::parse(text)? {
        all.entry(name_of(&setting)).or_default().push(setting);
    }
    Ok(all)
}

pub fn changes(old: &[u8], new: &[u8]) -> io::Result<Changes> {
    let mut changes = by_name(new)?;
    for (name, settings) in by_name(old)? {
        if *changes.entry(name.clone()).or_default() == settings {
            changes.remove(&name);
        }
    }
    Ok(changes)
}

/// A changed setting keeps its place. A new one goes to the end of its section.
pub fn apply(text: &[u8], changes: &Changes) -> io::Result<Vec<u8>> {
    let mut sections = vec![Section::default()];
    let mut remaining = changes.clone();
    for piece in settings::pieces(text)? {
        if let PieceKind::Header(header) = &piece.kind {
            sections.push(Section { header: header.clone(), ..Section::default() });
        }
        let Some(section) = sections.last_mut() else { continue };
        match &piece.kind {
            PieceKind::Setting(old) if changes.contains_key(&name_of(old)) => {
                section.text.truncate(section.text.trim_ascii_end().len());
                section.has_lost_setting = true;
                for setting in remaining.remove(&name_of(old)).unwrap_or_default() {
                    section.add(&setting);
                }
            }
            kind => {
                section.has_content |= matches!(kind, PieceKind::Setting(_) | PieceKind::Comment);
                section.text.extend(piece.text);
            }
        }
    }

    let header_of = |setting: &Setting| (setting.section.clone(), setting.subsection.clone());
    let mut last: BTreeMap<_, _> = sections
        .iter()
        .zip(0..)
        .map(|(section, index)| (header_of(&section.header), index))
        .collect();
    for setting in remaining.values().flatten() {
        let index = *last.entry(header_of(setting)).or_insert_with(|| {
            let mut section = Section { header: setting.clone(), ..Section::default() };
            setting.write_header(&mut section.text);
            sections.push(section);
            sections.len() - 1
        });
        sections[index].add(setting);
    }

    let mut new = Vec::new();
    for section in
        sections.iter().filter(|section| section.has_content || !section.has_lost_setting)
    {
        new.extend(&section.text);
        if !new.is_empty() && !new.ends_with(b"\n") {
            new.push(b'\n');
        }
    }
    check(text, changes, &new)?;
    Ok(new)
}

#[derive(Default)]
struct Section {
    header: Setting,
    text: Vec<u8>,
    has_content: bool,
    has_lost_setting: bool,
}

impl Section {
    fn add(&mut self, setting: &Setting) {
        self.text.truncate(self.text.trim_ascii_end().len());
        self.text.extend(b"\n\t");
        setting.write_assignment(&mut self.text);
        self.has_content = true;
    }
}

/// The values are the agent's, and none may turn into a further setting by how it is written.
fn check(old: &[u8], changes: &Changes, new: &[u8]) -> io::Result<()> {
    let mut expected = by_name(old)?;
    expected.extend(changes.clone());
    expected.retain(|_, settings| !settings.is_empty());
    if by_name(new)? != expected {
        return Err(io::Error::other("a setting cannot be written as git would read it"));
    }
    Ok(())
}

/// As `git config` takes it.
pub fn spell((section, subsection, key): &Name) -> String {
    match subsection {
        Some(subsection) => format!("{section}.{}.{key}", String::from_utf8_lossy(subsection)),
        None => format!("{section}.{key}"),
    }
}

fn name_of(setting: &Setting) -> Name {
    (setting.section.clone(), setting.subsection.clone(), setting.key.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_keeps_the_rest_of_the_file() {
        let file = "# mine\n[core]\n\ta = 1 # why\n\tb\n[x \"Y\"]\n\tc = 2\n";
        for (old, new, expected) in [
            ("", "", file),
            (
                "[core]\na=1",
                "[core]\na=3",
                "# mine\n[core]\n\ta = 3 # why\n\tb\n[x \"Y\"]\n\tc = 2\n",
            ),
            ("[x \"Y\"]\nc=2", "", "# mine\n[core]\n\ta = 1 # why\n\tb\n"),
            (
                "",
                "[core]\nd=4\nd=5",
                "# mine\n[core]\n\ta = 1 # why\n\tb\n\td = 4\n\td = 5\n[x \"Y\"]\n\tc = 2\n",
            ),
            ("", "[e]\nf=\"a\\n[g]#\"", &format!("{file}[e]\n\tf = \"a\\n[g]#\"\n")),
        ] {
            let changes = changes(old.as_bytes(), new.as_bytes()).unwrap();
            assert_eq!(
                String::from_utf8(apply(file.as_bytes(), &changes).unwrap()).unwrap(),
                expected
            );
        }
    }
}

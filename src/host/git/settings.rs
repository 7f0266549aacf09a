//! Reads one of git's configuration files as git does, and writes a setting back.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_config::parse::{EventRef, Events};

use crate::host::disk;

const MAX_BYTES: u64 = 4 << 20;

#[derive(Clone, Default)]
pub struct Setting {
    /// In lower case, as `key` is.
    pub section: String,
    subsection: Option<Vec<u8>>,
    key: String,
    /// Without quotes and escapes. `None` for a key that stands alone.
    value: Option<Vec<u8>>,
}

/// An error never quotes the file, which may hold a token.
pub fn read(file: &Path) -> io::Result<Vec<Setting>> {
    let mut text = Vec::new();
    disk::open_regular(file)?.take(MAX_BYTES + 1).read_to_end(&mut text)?;
    if text.len() as u64 > MAX_BYTES {
        return Err(io::Error::new(ErrorKind::FileTooLarge, "it is over 4 MiB"));
    }
    parse(&text)
}

fn parse(text: &[u8]) -> io::Result<Vec<Setting>> {
    let events = Events::from_bytes(text, None).map_err(|error| {
        let cause = format!("line {} cannot be parsed", error.line_number());
        io::Error::new(ErrorKind::InvalidData, cause)
    })?;
    let mut settings = Vec::new();
    let mut current = Setting::default();
    for event in events.iter() {
        match event {
            EventRef::SectionHeader { name, separator, subsection_name } => {
                current.section = name.to_string().to_ascii_lowercase();
                current.subsection = subsection_name.map(|name| name.to_vec());
                // Only a quoted subsection keeps its case.
                if separator.is_some_and(|separator| separator == ".") {
                    current.subsection = subsection_name.map(|name| name.to_ascii_lowercase());
                }
            }
            EventRef::SectionValueName(key) => current.key = key.to_string().to_ascii_lowercase(),
            EventRef::KeyValueSeparator => current.value = Some(Vec::new()),
            EventRef::ValueNotDone(part) => current.value.get_or_insert_default().extend(&**part),
            EventRef::Value(part) | EventRef::ValueDone(part) => {
                let value = current.value.take().map(|start| unquote(&[&start, &**part].concat()));
                settings.push(Setting { value, ..current.clone() });
            }
            EventRef::Comment { .. } | EventRef::Newline(_) | EventRef::Whitespace(_) => {}
        }
    }
    Ok(settings)
}

/// git keeps a value as a C string, so a NUL ends it.
fn unquote(written: &[u8]) -> Vec<u8> {
    let value = gix_config::value::normalize(written);
    value.iter().copied().take_while(|&byte| byte != 0).collect()
}

impl Setting {
    pub fn is(&self, section: &str, key: &str) -> bool {
        self.section == section && self.subsection.is_none() && self.key == key
    }

    /// Whatever its condition: the agent can change the branch, and the person the rest.
    pub fn is_include(&self) -> bool {
        let section = self.section.split('.').next();
        matches!(section, Some("include" | "includeif")) && self.key == "path"
    }

    pub fn value(&self) -> Option<&Path> {
        let value = self.value.as_deref().filter(|value| !value.is_empty())?;
        Some(OsStr::from_bytes(value).as_ref())
    }

    /// The file that the value names, where this setting is one of `file`.
    pub fn path(&self, file: &Path, home: &Path) -> Option<PathBuf> {
        let written = self.value()?;
        let mut parts = written.components();
        let base = match parts.next()?.as_os_str().as_bytes() {
            b"~" => home.to_owned(),
            [b'~', user @ ..] => {
                nix::unistd::User::from_name(str::from_utf8(user).ok()?).ok()??.dir
            }
            // Where git is installed, for every package of it that a distribution makes.
            b"%(prefix)" => "/usr".into(),
            _ => return Some(file.parent()?.join(written)),
        };
        Some(base.join(parts.as_path()))
    }

    pub fn with_value(&self, value: &str) -> Self {
        Self { value: Some(value.into()), ..self.clone() }
    }

    /// Appends it to a configuration file, under a header of its own.
    pub fn write(&self, text: &mut Vec<u8>) {
        text.push(b'[');
        text.extend(self.section.as_bytes());
        if let Some(subsection) = &self.subsection {
            text.push(b' ');
            quote(subsection, text);
        }
        text.extend(b"]\n\t");
        text.extend(self.key.as_bytes());
        if let Some(value) = &self.value {
            text.extend(b" = ");
            quote(value, text);
        }
        text.push(b'\n');
    }
}

fn quote(value: &[u8], text: &mut Vec<u8>) {
    text.push(b'"');
    for &byte in value {
        match byte {
            b'\n' => text.extend(b"\\n"),
            b'"' | b'\\' => text.extend([b'\\', byte]),
            _ => text.push(byte),
        }
    }
    text.push(b'"');
}

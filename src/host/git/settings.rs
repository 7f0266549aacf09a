//! Reads one of git's configuration files as git does, and writes a setting back.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_config::parse::{EventRef, Events};

use crate::host::disk;

pub const MAX_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setting {
    /// In lower case, as `key` is.
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub key: String,
    /// Without quotes and escapes. `None` for a key that stands alone.
    pub value: Option<Vec<u8>>,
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

pub fn parse(text: &[u8]) -> io::Result<Vec<Setting>> {
    let settings = pieces(text)?.into_iter().filter_map(|piece| match piece.kind {
        PieceKind::Setting(setting) => Some(setting),
        PieceKind::Header(_) | PieceKind::Comment | PieceKind::Space => None,
    });
    Ok(settings.collect())
}

/// A part of a file, as it is written.
pub struct Piece {
    pub kind: PieceKind,
    pub text: Vec<u8>,
}

pub enum PieceKind {
    /// Its setting has no key.
    Header(Setting),
    Setting(Setting),
    Comment,
    Space,
}

/// Together they are the whole of `text`, but for a byte order mark.
pub fn pieces(text: &[u8]) -> io::Result<Vec<Piece>> {
    let events = Events::from_bytes(text, None).map_err(|error| {
        let cause = format!("line {} cannot be parsed", error.line_number());
        io::Error::new(ErrorKind::InvalidData, cause)
    })?;
    let mut pieces = Vec::new();
    let mut current = Setting::default();
    let mut text = Vec::new();
    for event in events.iter() {
        event.write_to(&mut text)?;
        let kind = match event {
            EventRef::SectionHeader { name, separator, subsection_name } => {
                current.section = name.to_string().to_ascii_lowercase();
                current.subsection = subsection_name.map(|name| name.to_vec());
                // Only a quoted subsection keeps its case.
                if separator.is_some_and(|separator| separator == ".") {
                    current.subsection = subsection_name.map(|name| name.to_ascii_lowercase());
                }
                PieceKind::Header(current.clone())
            }
            EventRef::SectionValueName(key) => {
                current.key = key.to_string().to_ascii_lowercase();
                continue;
            }
            EventRef::KeyValueSeparator => {
                current.value = Some(Vec::new());
                continue;
            }
            EventRef::ValueNotDone(part) => {
                current.value.get_or_insert_default().extend(&**part);
                continue;
            }
            EventRef::Value(part) | EventRef::ValueDone(part) => {
                let value = current.value.take().map(|start| unquote(&[&start, &**part].concat()));
                let key = std::mem::take(&mut current.key);
                PieceKind::Setting(Setting { key, value, ..current.clone() })
            }
            _ if !current.key.is_empty() => continue,
            EventRef::Comment { .. } => PieceKind::Comment,
            EventRef::Newline(_) | EventRef::Whitespace(_) => PieceKind::Space,
        };
        pieces.push(Piece { kind, text: std::mem::take(&mut text) });
    }
    Ok(pieces)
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
        self.write_header(text);
        text.extend(b"\n\t");
        self.write_assignment(text);
        text.push(b'\n');
    }

    pub fn write_header(&self, text: &mut Vec<u8>) {
        text.push(b'[');
        text.extend(self.section.as_bytes());
        if let Some(subsection) = &self.subsection {
            text.push(b' ');
            quote(subsection, text);
        }
        text.push(b']');
    }

    pub fn write_assignment(&self, text: &mut Vec<u8>) {
        text.extend(self.key.as_bytes());
        let Some(value) = &self.value else { return };
        text.extend(b" = ");
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-./:@_*".contains(byte);
        if value.iter().all(is_plain) { text.extend(value) } else { quote(value, text) }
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

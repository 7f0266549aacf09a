//! Puts a credential, or a stand-in for it, into the form that its tool takes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::keys::Keys;
use super::{Grant, Value};

#[derive(Default)]
pub struct Injection {
    variables: Vec<(String, Value)>,
    /// The variable that names the file, and the file's contents.
    file: Option<(String, Value)>,
    /// What the redactor must know.
    pub secrets: Vec<Value>,
    pub placeholder: Option<Placeholder>,
}

/// The tool holds `stand_in`, and the gateway puts `real` in its place in `header`.
pub struct Placeholder {
    pub real: Value,
    pub stand_in: Value,
    pub header: String,
}

impl Injection {
    pub(super) fn new(grant: &Grant, text: &Value) -> Result<Self, String> {
        let inject = &grant.inject;
        if !inject.fields.is_empty() {
            return Self::of_fields(grant, text);
        }
        let is_plain_file =
            inject.file.is_some() && !inject.placeholder && inject.template.is_none();
        let mut value = match &grant.key {
            Some(key) => Keys::read(text, grant.section.as_deref(), &[key])?.require(key)?,
            None if is_plain_file => text.clone(),
            // The line ending that an editor or `echo` adds is no part of a token.
            None => Value::new(text.expose().trim_ascii().to_vec()),
        };
        check(&value, is_plain_file).map_err(|fault| match &grant.key {
            Some(key) => format!("its key {key} {fault}"),
            None => format!("it {fault}"),
        })?;
        let mut injection = Self::default();
        injection.secrets.push(value.clone());
        if inject.placeholder {
            let real = std::mem::replace(&mut value, stand_in(injection.secrets[0].expose())?);
            injection.secrets.push(value.clone());
            injection.placeholder = Some(Placeholder {
                real,
                stand_in: value.clone(),
                header: inject.header.as_deref().unwrap_or("authorization").into(),
            });
        }
        if let Some(template) = &inject.template {
            value = fill(template, &grant.user, &value);
        }
        injection.variables.extend(inject.env.iter().map(|name| (name.to_string(), value.clone())));
        injection.file = inject.file.as_ref().map(|name| (name.to_string(), value));
        Ok(injection)
    }

    fn of_fields(grant: &Grant, text: &Value) -> Result<Self, String> {
        let fields = &grant.inject.fields;
        let wanted: Vec<_> = fields.values().map(|keys| keys.trim_end_matches('?')).collect();
        let section = grant.section.as_deref();
        let source = match &grant.key {
            Some(key) => Keys::below(text, section, key, &wanted)?,
            None => Keys::read(text, section, &wanted)?,
        };
        let mut injection = Self::default();
        for (name, keys) in fields {
            let found = match keys.strip_suffix('?') {
                Some(keys) => source.find(keys)?,
                None => Some(source.require(keys)?),
            };
            let Some(value) = found else { continue };
            check(&value, false).map_err(|fault| format!("its key {keys} {fault}"))?;
            injection.secrets.push(value.clone());
            injection.variables.push((name.to_string(), value));
        }
        Ok(injection)
    }

    pub fn variables<'a>(
        &'a self,
        file_path: &'a str,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let file = self.file.iter().map(|(name, _)| (name.as_bytes(), file_path.as_bytes()));
        self.variables.iter().map(|(name, value)| (name.as_bytes(), value.expose())).chain(file)
    }

    pub fn file(&self) -> Option<&[u8]> {
        self.file.as_ref().map(|(_, value)| value.expose())
    }
}

fn check(value: &Value, is_plain_file: bool) -> Result<(), &'static str> {
    match value.expose().trim_ascii() {
        [] => Err("is empty"),
        bytes if bytes.contains(&0) && !is_plain_file => {
            Err("holds a NUL byte, which no variable can; inject it as a file")
        }
        _ => Ok(()),
    }
}

/// Random, with the length and the dots of `real`, its vendor's prefix, and only hex if that is.
fn stand_in(real: &[u8]) -> Result<Value, String> {
    if real.iter().any(u8::is_ascii_control) {
        return Err("it has several lines, so it cannot go into a header".into());
    }
    // A server would trim it, and its echo of the rest would not be recognised.
    if real.trim_ascii() != real {
        return Err("it begins or ends with a space, so it cannot go into a header".into());
    }
    let is_prefix = |at: &usize| {
        matches!(real[*at], b'_' | b'-')
            && real[..*at].iter().all(|byte| byte.is_ascii_lowercase() || *byte == b'_')
    };
    let prefix = (0..real.len().saturating_sub(20).min(11)).rfind(is_prefix).map_or(0, |at| at + 1);
    let alphabet = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let size = if real[prefix..].iter().all(u8::is_ascii_hexdigit) { 16 } else { alphabet.len() };
    let mut random = vec![0; real.len()];
    let filled = rustix::rand::getrandom(&mut random[..], rustix::rand::GetRandomFlags::empty());
    filled.ok().filter(|&length| length == real.len()).ok_or("the system gave no random bytes")?;
    let pick = |at: usize| {
        if at < prefix || real[at] == b'.' && real.len() > 64 {
            real[at]
        } else {
            alphabet[usize::from(random[at]) % size]
        }
    };
    Ok(Value::new((0..real.len()).map(pick).collect()))
}

/// Fills in `{value}`, and `{basic}`: the user and the value as HTTP's Basic scheme has them.
fn fill(template: &str, user: &str, value: &Value) -> Value {
    let login = Value::new([user.as_bytes(), b":", value.expose()].concat());
    let basic = Value::new(STANDARD.encode(login.expose()).into_bytes());
    let parts: Vec<_> = template
        .split("{value}")
        .map(|part| {
            Value::new(
                part.split("{basic}").map(str::as_bytes).collect::<Vec<_>>().join(basic.expose()),
            )
        })
        .collect();
    Value::new(parts.iter().map(Value::expose).collect::<Vec<_>>().join(value.expose()))
}

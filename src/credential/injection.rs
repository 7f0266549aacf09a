//! Puts a credential, or a stand-in for it, into the form that its tool takes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Grant, Value, fields};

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
        let mut value =
            grant.key.as_ref().map_or_else(|| Ok(text.clone()), |key| field(text, key))?;
        let mut injection = Self::default();
        for (name, keys) in &inject.fields {
            match field(&value, keys.trim_end_matches('?')) {
                Err(_) if keys.ends_with('?') => {}
                found => injection.variables.push((name.to_string(), trimmed(&found?)?)),
            }
        }
        if !inject.fields.is_empty() {
            injection.secrets =
                injection.variables.iter().map(|(_, value)| value.clone()).collect();
            return Ok(injection);
        }
        // Only a plain file is given byte for byte.
        if inject.file.is_none()
            || inject.placeholder
            || inject.template.is_some()
            || value.expose().trim_ascii().is_empty()
        {
            value = trimmed(&value)?;
        }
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

/// `keys` may have alternatives, with `|` between them.
fn field(text: &Value, keys: &str) -> Result<Value, String> {
    let found = fields::parse(text.expose())
        .into_iter()
        .rfind(|(name, _)| keys.split('|').any(|key| key == name));
    found.map(|(_, value)| value).ok_or_else(|| format!("it has no well-formed key {keys}"))
}

fn trimmed(value: &Value) -> Result<Value, String> {
    match value.expose().trim_ascii() {
        [] => Err("it is empty".into()),
        bytes if bytes.contains(&0) => {
            Err("it holds a NUL byte, which no variable can; inject it as a file".into())
        }
        bytes => Ok(Value::new(bytes.to_vec())),
    }
}

/// Random, with the length and the dots of `real`, its vendor's prefix, and only hex if that is.
fn stand_in(real: &[u8]) -> Result<Value, String> {
    if real.iter().any(u8::is_ascii_control) {
        return Err("it has several lines, so it cannot go into a header".into());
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

//! Puts a credential, or a placeholder for it, into the form that its tool takes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::fields::without_bom;
use super::keys::Keys;
use super::placeholder::{AwsKeys, Pair, Placeholder, Token};
use super::read::read_file;
use super::value::Value;
use crate::policy::Grant;
use crate::registry::AWS_FIELDS;

/// What one sandbox gets of a credential. The default is nothing.
#[derive(Default)]
pub struct Injection {
    variables: Vec<(String, Value)>,
    /// The variable that names the file, and the file's contents.
    file: Option<(String, Value)>,
    /// What the redactor must know. A placeholder comes after its real value.
    pub secrets: Vec<Value>,
    /// For the gateway. If there is one, the variables and the file have only the fake value.
    pub placeholder: Option<Placeholder>,
}

impl Injection {
    /// `text` is the whole of the grant's source. An error is the cause, for `Unavailable`.
    pub(super) fn new(grant: &Grant, text: &Value) -> Result<Self, String> {
        if let Some(login) = grant.oauth.clone() {
            return Ok(Self { placeholder: Some(Placeholder::OAuth(login)), ..Self::default() });
        }
        let fields = &grant.inject.fields;
        if !fields.is_empty() {
            let fields = Vec::from_iter(fields.iter().map(|(name, keys)| (&**name, &**keys)));
            return Self::of_fields(grant, text, grant.key.as_deref(), &fields);
        }
        // The id stands beside a secret key that the credential names.
        let (_, secret_names) = AWS_FIELDS[1];
        let below =
            grant.key.as_deref().filter(|key| secret_names.split('|').all(|name| name != *key));
        if grant.is_for_service
            && let Ok(injection) = Self::of_fields(grant, text, below, &AWS_FIELDS)
        {
            return Ok(injection);
        }
        Self::of_value(grant, text)
    }

    /// Adds the variables of a service, and returns what the gateway needs for it.
    pub fn add_service(&mut self, service: Self) -> Option<Placeholder> {
        self.variables.extend(service.variables);
        service.placeholder
    }

    /// The variables to set, if the sandbox has the contents of `file` at `file_path`.
    pub fn variables<'a>(
        &'a self,
        file_path: &'a str,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let file = self.file.iter().map(|(name, _)| (name.as_bytes(), file_path.as_bytes()));
        self.variables.iter().map(|(name, value)| (name.as_bytes(), value.expose())).chain(file)
    }

    /// The contents of the file, if the tool takes its credential in one.
    pub fn file(&self) -> Option<&[u8]> {
        self.file.as_ref().map(|(_, value)| value.expose())
    }

    /// For a tool that takes one value.
    fn of_value(grant: &Grant, text: &Value) -> Result<Self, String> {
        let inject = &grant.inject;
        let mut value = select_value(grant, text)?;
        let mut injection = Self { secrets: vec![value.clone()], ..Self::default() };
        if inject.placeholder {
            let (token, given) = Token::new(&value, value_in_twin(grant)?, inject)?;
            injection.secrets.push(token.pair.real.clone());
            value = given;
            injection.set_placeholder(Placeholder::Token(token), grant);
        }
        if let Some(template) = &inject.template {
            value = fill_template(template, &grant.user, &value);
        }
        for name in inject.env.iter() {
            injection.variables.push((name.to_string(), value.clone()));
        }
        injection.file = inject.file.as_ref().map(|name| (name.to_string(), value));
        Ok(injection)
    }

    /// For a tool that takes several fields, each in a variable. A key that ends in `?` is optional.
    fn of_fields(
        grant: &Grant,
        text: &Value,
        below: Option<&str>,
        fields: &[(&str, &str)],
    ) -> Result<Self, String> {
        let wanted: Vec<_> = fields.iter().map(|(_, keys)| keys.trim_end_matches('?')).collect();
        let section = grant.section.as_deref();
        let source = match below {
            Some(key) => Keys::below(text, section, key, &wanted)?,
            None => Keys::read(text, section, &wanted)?,
        };
        let mut injection = Self::default();
        for (name, keys) in fields {
            let found = match keys.strip_suffix('?') {
                Some(optional) => source.find(optional)?,
                None => Some(source.require(keys)?),
            };
            let Some(value) = found else { continue };
            check(&value, false).map_err(|fault| format!("its key {keys} {fault}"))?;
            injection.secrets.push(value.clone());
            injection.variables.push((name.to_string(), value));
        }
        if grant.inject.placeholder {
            let keys = injection.replace_aws_keys()?;
            injection.set_placeholder(Placeholder::Aws(keys), grant);
        }
        Ok(injection)
    }

    /// Any other field is dropped, since it has no placeholder.
    fn replace_aws_keys(&mut self) -> Result<AwsKeys, String> {
        let real = std::mem::take(&mut self.variables);
        let [id, secret, session] = AWS_FIELDS.map(|(wanted, _)| {
            let (name, value) = real.iter().find(|(name, _)| name == wanted)?;
            let pair = Pair::new(value.clone());
            Some(pair.inspect(|pair| self.variables.push((name.clone(), pair.fake.clone()))))
        });
        let missing = "it lacks the access key's id or its secret";
        Ok(AwsKeys {
            id: id.ok_or(missing)??,
            secret: secret.ok_or(missing)??,
            session: session.transpose()?,
        })
    }

    /// A tool's placeholder is masked in output as well. The shell may see its own.
    fn set_placeholder(&mut self, placeholder: Placeholder, grant: &Grant) {
        if !grant.is_for_service {
            self.secrets.extend(placeholder.pairs().iter().map(|pair| pair.fake.clone()));
        }
        self.placeholder = Some(placeholder);
    }
}

fn value_in_twin(grant: &Grant) -> Result<Option<Value>, String> {
    let Some(twin) = &grant.twin else {
        return Ok(grant.placeholder.clone().map(|text| Value::new(text.into())));
    };
    let text = read_file(twin).map_err(|cause| format!("cannot read its twin: {cause}"))?;
    select_value(grant, &Value::new(without_bom(text.expose()).to_vec())).map(Some)
}

/// The value of the grant's key in `text`, or else all of `text`.
fn select_value(grant: &Grant, text: &Value) -> Result<Value, String> {
    let inject = &grant.inject;
    let is_verbatim_file =
        inject.file.is_some() && !inject.placeholder && inject.template.is_none();
    if let Some(key) = &grant.key {
        let value = Keys::read(text, grant.section.as_deref(), &[key])?.require(key)?;
        check(&value, is_verbatim_file).map_err(|fault| format!("its key {key} {fault}"))?;
        return Ok(value);
    }
    check(text, is_verbatim_file).map_err(|fault| format!("it {fault}"))?;
    if is_verbatim_file {
        return Ok(text.clone());
    }
    // The line ending that an editor or `echo` adds is no part of a token.
    Ok(Value::new(text.expose().trim_ascii().to_vec()))
}

/// An error completes "it …".
fn check(value: &Value, may_be_binary: bool) -> Result<(), &'static str> {
    if value.expose().trim_ascii().is_empty() {
        return Err("is empty");
    }
    if value.expose().contains(&0) && !may_be_binary {
        return Err("holds a NUL byte, which no variable can; inject it as a file");
    }
    Ok(())
}

/// Fills in `{value}`, and `{basic}`: the user and the value as HTTP's Basic scheme has them.
fn fill_template(template: &str, user: &str, value: &Value) -> Value {
    let login = Value::new([user.as_bytes(), b":", value.expose()].concat());
    let basic = Value::new(STANDARD.encode(login.expose()).into_bytes());
    // The pieces are joined at the end, so that no half-filled copy is left in memory.
    let mut pieces = Vec::new();
    let mut rest = template.as_bytes();
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix(b"{value}") {
            pieces.push(value.expose());
            rest = after;
        } else if let Some(after) = rest.strip_prefix(b"{basic}") {
            pieces.push(basic.expose());
            rest = after;
        } else {
            pieces.push(&rest[..1]);
            rest = &rest[1..];
        }
    }
    Value::new(pieces.concat())
}

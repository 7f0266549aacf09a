//! Describes what may be called, for a person or a model. It reads nothing about credentials.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Action, CONFIRM, Effect, Param, Registry, Rule, Tool, Type};

#[derive(Clone, Copy, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
pub enum Form {
    /// For a person
    Text,
    /// With each call's tool, action and effect
    Json,
    /// Tool definitions for Anthropic's Messages API
    Anthropic,
    /// Tool definitions for OpenAI's Chat Completions API
    Openai,
}

/// One thing that a model can call.
pub struct Definition<'a> {
    /// `None` for the shell.
    pub tool: Option<&'a str>,
    pub action: Option<&'a str>,
    pub description: String,
    pub effect: Effect,
    usage: String,
    pub schema: Value,
}

/// Each with its name. The shell is the first.
pub fn definitions(registry: &Registry) -> Vec<(String, Definition<'_>)> {
    let mut all = vec![shell(registry)];
    for (name, tool) in &registry.tools {
        all.extend(pass_through(name, tool.as_ref()));
        all.extend(
            tool.as_ref()
                .actions
                .iter()
                .map(|(action, declared)| typed(name, action, declared.as_ref())),
        );
    }
    let mut names = Vec::new();
    all.into_iter().map(|one| (unique_name(&one, &mut names), one)).collect()
}

pub fn render(registry: &Registry, form: Form) -> String {
    let all = definitions(registry);
    let entry = |(name, one): &(String, Definition)| {
        let Definition { description, schema, .. } = one;
        match form {
            Form::Anthropic => {
                json!({ "name": name, "description": description, "input_schema": schema })
            }
            Form::Openai => {
                json!({ "type": "function", "function": { "name": name, "description": description, "parameters": schema } })
            }
            _ => json!({
                "name": name, "tool": one.tool, "action": one.action, "effect": one.effect, "description": description, "inputSchema": schema,
            }),
        }
    };
    match form {
        Form::Text => {
            all.iter().map(|(_, one)| format!("{}\n    {}\n", one.usage, one.description)).collect()
        }
        _ => format!("{:#}\n", Value::from_iter(all.iter().map(entry))),
    }
}

/// Model APIs take up to 64 letters, digits, `_` and `-`. A name that had to change gets a hash.
fn unique_name(one: &Definition, taken: &mut Vec<String>) -> String {
    let parts: Vec<_> = [one.tool.unwrap_or("shell")].into_iter().chain(one.action).collect();
    let wanted = parts.join("_");
    let mut name: String = wanted
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
        .take(64)
        .collect();
    if name != wanted || taken.contains(&name) {
        name.truncate(55);
        name += &format!("_{}", hex::encode(&Sha256::digest(parts.join(" "))[..4]));
    }
    taken.push(name.clone());
    name
}

fn object(mut properties: Value, required: &[&str], effect: Effect) -> Value {
    if effect == Effect::Write {
        let description = "Without this, a write only shows what it would do. With it, the write runs, at most once.";
        properties["confirm"] =
            json!({ "type": "boolean", "default": false, "description": description });
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn shell(registry: &Registry) -> Definition<'static> {
    let commands: Vec<&str> = registry.shell.commands.iter().map(|entry| &**entry).collect();
    Definition {
        tool: None,
        action: None,
        description: format!(
            "Runs a bash command in the workspace. It can start the other tools by name, and: {}",
            commands.join(" ")
        ),
        effect: Effect::Write,
        usage: "wardsh -c STRING".into(),
        schema: object(
            json!({ "command": { "type": "string", "description": "The command, as bash takes it" } }),
            &["command"],
            Effect::Read,
        ),
    }
}

fn pass_through<'a>(name: &'a str, tool: &Tool) -> Option<Definition<'a>> {
    let list = |title: &str, rules: &[Rule]| {
        (!rules.is_empty()).then(|| format!("{title}: {}.", rules.join(", ")))
    };
    let calls = [list("Reads", &tool.reads), list("Writes", &tool.writes)];
    calls.iter().flatten().next()?;
    let about = (!tool.description.is_empty())
        .then(|| format!("{}.", tool.description.trim_end_matches('.')));
    let effect = if tool.writes.is_empty() { Effect::Read } else { Effect::Write };
    let args = json!({ "type": "array", "items": { "type": "string" }, "description": "The arguments, one to an item" });
    Some(Definition {
        tool: Some(name),
        action: None,
        description: about
            .into_iter()
            .chain(calls.into_iter().flatten())
            .chain(list("Refused", &tool.deny))
            .collect::<Vec<_>>()
            .join(" "),
        effect,
        usage: if effect == Effect::Write {
            format!("{name} ARG... [{CONFIRM}]")
        } else {
            format!("{name} ARG...")
        },
        schema: object(json!({ "args": args }), &["args"], effect),
    })
}

fn typed<'a>(tool: &'a str, name: &'a str, action: &Action) -> Definition<'a> {
    let required: Vec<&str> = action
        .params
        .iter()
        .filter(|(_, param)| param.as_ref().required)
        .map(|(name, _)| &**name)
        .collect();
    let properties =
        action.params.iter().map(|(name, param)| (name.to_string(), property(param.as_ref())));
    Definition {
        tool: Some(tool),
        action: Some(name),
        description: action.description.clone(),
        effect: action.effect,
        usage: format!("{tool} {name} {}", action.usage()).trim_end().to_owned(),
        schema: object(Value::Object(properties.collect()), &required, action.effect),
    }
}

fn property(param: &Param) -> Value {
    let kind = match param.kind {
        Type::Integer => "integer",
        Type::Boolean => "boolean",
        Type::String | Type::Choice | Type::Path => "string",
    };
    let mut property = json!({
        "type": kind,
        "description": Some(&param.description).filter(|text| !text.is_empty()),
        "enum": Some(&param.choices).filter(|choices| !choices.is_empty()),
        "default": param.default,
        "pattern": param.whole_pattern(),
        "minLength": param.min_length,
        "maxLength": param.max_length,
        "minimum": param.min,
        "maximum": param.max,
    });
    property.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
    property
}

//! Describes what may be called, for a person or a model. It reads nothing about credentials.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::action::{Action, CONFIRM, Effect, Param, Type};
use super::schema::{Registry, Tool};
use super::server_tool::ServerTool;

/// Model APIs take no longer name for a tool.
const MAX_NAME: usize = 64;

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

/// For each tool that is an MCP server: its tools, or else why they are not known.
pub type ServerTools = BTreeMap<String, Result<Vec<ServerTool>, String>>;

/// One thing that a model can call.
pub struct Definition<'a> {
    /// `None` for the shell.
    pub tool: Option<&'a str>,
    pub action: Option<&'a str>,
    /// Set if the action is a tool of an MCP server.
    pub server_tool: Option<&'a ServerTool>,
    pub description: String,
    pub effect: Effect,
    usage: String,
    pub schema: Value,
}

/// All that can be called, each with its name. The shell is the first.
pub fn definitions<'a>(
    registry: &'a Registry,
    servers: &'a ServerTools,
) -> Vec<(String, Definition<'a>)> {
    let mut all = vec![shell(registry)];
    for (name, tool) in &registry.tools {
        let tool = tool.as_ref();
        match servers.get(&**name) {
            Some(Ok(listed)) => all.extend(listed.iter().map(|one| of_server(name, one))),
            Some(Err(why)) => {
                let mut definition = with_free_arguments(name, tool);
                definition.description += &format!(" Its tools are not known: {why}");
                all.push(definition);
            }
            None if tool.reads.is_empty() && tool.writes.is_empty() => {}
            None => all.push(with_free_arguments(name, tool)),
        }
        for (action_name, action) in &tool.actions {
            all.push(of_action(name, action_name, action.as_ref()));
        }
    }
    let mut taken = Vec::new();
    all.into_iter().map(|definition| (unique_name(&definition, &mut taken), definition)).collect()
}

pub fn render(registry: &Registry, servers: &ServerTools, form: Form) -> String {
    let mut text = String::new();
    let mut entries = Vec::new();
    for (name, definition) in definitions(registry, servers) {
        let Definition { tool, action, description, effect, usage, schema, .. } = definition;
        match form {
            Form::Text => {
                // A server's text must not drive the terminal.
                let [usage, description] =
                    [usage, description].map(|it| it.replace(char::is_control, " "));
                text += &format!("{usage}\n    {description}\n");
            }
            Form::Json => entries.push(json!({
                "name": name,
                "tool": tool,
                "action": action,
                "effect": effect,
                "description": description,
                "inputSchema": schema,
            })),
            Form::Anthropic => entries.push(json!({
                "name": name,
                "description": description,
                "input_schema": schema,
            })),
            Form::Openai => entries.push(json!({
                "type": "function",
                "function": { "name": name, "description": description, "parameters": schema },
            })),
        }
    }
    match form {
        Form::Text => text,
        Form::Json | Form::Anthropic | Form::Openai => format!("{:#}\n", Value::Array(entries)),
    }
}

/// Model APIs take only letters, digits, `_` and `-`. A name that had to change, or that is `taken`,
/// ends in a hash.
fn unique_name(definition: &Definition, taken: &mut Vec<String>) -> String {
    let mut words = vec![definition.tool.unwrap_or("shell")];
    words.extend(definition.action);
    let wanted = words.join("_");
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let mut name: String = wanted.chars().map(allowed).take(MAX_NAME).collect();
    if name != wanted || taken.contains(&name) {
        let suffix = format!("_{}", hex::encode(&Sha256::digest(words.join(" "))[..4]));
        name.truncate(MAX_NAME - suffix.len());
        name += &suffix;
    }
    taken.push(name.clone());
    name
}

/// The JSON schema of a call's input. That of a write also has `confirm` and `again`.
fn input_schema(mut properties: Value, required: &[&str], effect: Effect) -> Value {
    if effect == Effect::Write {
        let description = "Without this, a write only shows what it would do. With it, the write \
                           runs, at most once.";
        properties["confirm"] =
            json!({ "type": "boolean", "default": false, "description": description });
        // An action's own parameter of that name takes the argument too.
        if properties.get("again").is_none() {
            let description = "To run a recorded write once more: the field `again` of its answer.";
            properties["again"] = json!({ "type": "string", "description": description });
        }
    }
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

fn shell(registry: &Registry) -> Definition<'static> {
    let commands: Vec<&str> = registry.shell.commands.iter().map(|entry| &**entry).collect();
    let command = json!({ "type": "string", "description": "The command, as bash takes it" });
    Definition {
        tool: None,
        action: None,
        server_tool: None,
        description: format!(
            "Runs a bash command in the workspace. It can start the other tools by name, and: {}",
            commands.join(" ")
        ),
        effect: Effect::Write,
        usage: "wardsh -c STRING".into(),
        // The shell can change things, but only its calls of tools take `--confirm`.
        schema: input_schema(json!({ "command": command }), &["command"], Effect::Read),
    }
}

/// For a tool's `reads` and `writes`, which take the program's own arguments.
fn with_free_arguments<'a>(name: &'a str, tool: &Tool) -> Definition<'a> {
    let mut sentences = Vec::new();
    if !tool.description.is_empty() {
        sentences.push(format!("{}.", tool.description.trim_end_matches('.')));
    }
    for (title, rules) in
        [("Reads", &tool.reads), ("Writes", &tool.writes), ("Refused", &tool.deny)]
    {
        if !rules.is_empty() {
            sentences.push(format!("{title}: {}.", rules.join(", ")));
        }
    }
    let effect = if tool.writes.is_empty() { Effect::Read } else { Effect::Write };
    let usage = match effect {
        Effect::Read => format!("{name} ARG..."),
        Effect::Write => format!("{name} ARG... [{CONFIRM}]"),
    };
    let args = json!({
        "type": "array",
        "items": { "type": "string" },
        "description": "The arguments, one to an item",
    });
    Definition {
        tool: Some(name),
        action: None,
        server_tool: None,
        description: sentences.join(" "),
        effect,
        usage,
        schema: input_schema(json!({ "args": args }), &["args"], effect),
    }
}

fn of_action<'a>(tool: &'a str, name: &'a str, action: &Action) -> Definition<'a> {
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
        server_tool: None,
        description: action.description.clone(),
        effect: action.effect,
        usage: format!("{tool} {name} {}", action.usage()).trim_end().to_owned(),
        schema: input_schema(Value::Object(properties.collect()), &required, action.effect),
    }
}

fn of_server<'a>(tool: &'a str, listed: &'a ServerTool) -> Definition<'a> {
    let mut schema = listed.input_schema.clone();
    let properties = schema.remove("properties").filter(Value::is_object).unwrap_or(json!({}));
    schema.insert(
        "properties".into(),
        input_schema(properties, &[], listed.effect)["properties"].take(),
    );
    schema.insert("type".into(), "object".into());
    let confirm =
        if listed.effect == Effect::Write { format!(" [{CONFIRM}]") } else { String::new() };
    let usage = format!("{tool} {} {}", listed.name, listed.usage());
    Definition {
        tool: Some(tool),
        action: Some(&listed.name),
        server_tool: Some(listed),
        description: listed.description.clone().unwrap_or_default(),
        effect: listed.effect,
        usage: format!("{}{confirm}", usage.trim_end()),
        schema: schema.into(),
    }
}

/// A schema's patterns are JavaScript's, and a client may reject the whole tool for one that is not.
/// wardsh checks the value in any case.
fn is_javascript(pattern: &str) -> bool {
    const ONLY_RUSTS: [&str; 12] =
        ["(?", "[:", "[[", "&&", "--", "~~", r"\A", r"\z", r"\p", r"\P", r"\x{", r"\b{"];
    let pattern = pattern.replace("(?:", "(");
    !ONLY_RUSTS.iter().any(|syntax| pattern.contains(syntax))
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
        "pattern": param.whole_pattern().filter(|pattern| is_javascript(pattern)),
        "minLength": param.min_length,
        "maxLength": param.max_length,
        "minimum": param.min,
        "maximum": param.max,
    });
    if let Value::Object(keys) = &mut property {
        keys.retain(|_, value| !value.is_null());
    }
    property
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_pattern_that_javascript_takes_is_exported() {
        for (pattern, expected) in [
            (r"^(?:[a-z]+-\d{2})$", true),
            ("^(?:(?s:.*))$", false),
            ("(?i)abc", false),
            ("[[:alpha:]]", false),
        ] {
            assert_eq!(super::is_javascript(pattern), expected, "{pattern}");
        }
    }
}

//! One tool of an MCP server, and how a call's text becomes the values that its schema asks for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::action::Effect;

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerTool {
    pub name: String,
    pub description: Option<String>,
    /// The registry's word, and never the server's.
    #[serde(default)]
    pub effect: Effect,
    pub input_schema: Map<String, Value>,
}

impl ServerTool {
    /// Each parameter comes with a text for each time that it was given, or `None` if it had none.
    pub fn arguments(
        &self,
        params: &BTreeMap<String, Vec<Option<String>>>,
    ) -> Result<Map<String, Value>, String> {
        if let Some(name) = self.required().find(|name| !params.contains_key(*name)) {
            return Err(format!("--{name} is required"));
        }
        let takes_any = self.input_schema.get("additionalProperties").is_some_and(|it| it != false);
        let mut arguments = Map::new();
        for (name, texts) in params {
            let schema = self.property(name).or(takes_any.then_some(&Value::Null));
            let schema = schema.ok_or_else(|| format!("it takes no `--{name}`"))?;
            let value = value_of(texts, schema).map_err(|fault| format!("--{name} {fault}"))?;
            arguments.insert(name.clone(), value);
        }
        Ok(arguments)
    }

    /// The text from which `arguments` makes `value` again.
    pub fn text_of(&self, name: &str, value: &Value) -> String {
        match value {
            Value::String(text) if self.property(name).is_some_and(is_only_text) => text.clone(),
            other => other.to_string(),
        }
    }

    /// Its options, as in `--path STRING [--all]`.
    pub fn usage(&self) -> String {
        let properties = self.input_schema.get("properties").and_then(Value::as_object);
        let option = |(name, schema): (&String, &Value)| {
            let option = match types(schema)[..] {
                ["boolean"] => format!("--{name}"),
                [only] => format!("--{name} {}", only.to_uppercase()),
                _ => format!("--{name} VALUE"),
            };
            if self.required().any(|it| it == name) { option } else { format!("[{option}]") }
        };
        Vec::from_iter(properties.into_iter().flatten().map(option)).join(" ")
    }

    fn property(&self, name: &str) -> Option<&Value> {
        self.input_schema.get("properties")?.get(name)
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        let names = self.input_schema.get("required").and_then(Value::as_array);
        names.into_iter().flatten().filter_map(Value::as_str)
    }
}

/// A list is given as JSON, or by repeating its option. An error follows the option's name.
fn value_of(texts: &[Option<String>], schema: &Value) -> Result<Value, String> {
    match texts {
        [only] => match one_value(only.as_deref(), schema) {
            Err(_) if types(schema) == ["array"] => list_of(texts, schema),
            value => value,
        },
        _ if types(schema).contains(&"array") => list_of(texts, schema),
        _ => Err("is given twice".into()),
    }
}

fn list_of(texts: &[Option<String>], schema: &Value) -> Result<Value, String> {
    let items = alternatives(schema).find_map(|it| it.get("items")).unwrap_or(&Value::Null);
    texts.iter().map(|text| one_value(text.as_deref(), items)).collect()
}

fn one_value(text: Option<&str>, schema: &Value) -> Result<Value, String> {
    let types = types(schema);
    let takes = |kind: &str| types.is_empty() || types.contains(&kind);
    let Some(text) = text else {
        let advice = "needs a value. Join one that starts with two dashes to it with `=`";
        return if takes("boolean") { Ok(true.into()) } else { Err(advice.into()) };
    };
    let fits = |value: &Value| match value {
        Value::Null => true,
        Value::Bool(_) => takes("boolean"),
        Value::Number(number) => takes("number") || takes("integer") && !number.is_f64(),
        Value::String(_) => takes("string"),
        Value::Array(_) => takes("array"),
        Value::Object(_) => takes("object"),
    };
    match serde_json::from_str(text).ok().filter(|value| fits(value) && !is_only_text(schema)) {
        Some(value) => Ok(value),
        None if takes("string") => Ok(text.into()),
        None => Err(format!("must be JSON of the type {}", types.join(" or "))),
    }
}

fn is_only_text(schema: &Value) -> bool {
    types(schema) == ["string"]
}

/// Without `null`. It is empty if the schema does not say.
fn types(schema: &Value) -> Vec<&str> {
    let mut types = Vec::new();
    for alternative in alternatives(schema) {
        match alternative.get("type") {
            Some(Value::String(one)) => types.push(&**one),
            Some(Value::Array(several)) => types.extend(several.iter().filter_map(Value::as_str)),
            _ => return Vec::new(),
        }
    }
    types.retain(|kind| *kind != "null");
    types.dedup();
    types
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    let listed = schema.get("anyOf").or(schema.get("oneOf")).and_then(Value::as_array);
    listed.map_or(std::slice::from_ref(schema), Vec::as_slice).iter()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_text_becomes_the_value_that_the_schema_asks_for() {
        let optional_text = json!({ "anyOf": [{ "type": "string" }, { "type": "null" }] });
        let texts = json!({ "type": "array", "items": { "type": "string" } });
        for (schema, given, expected) in [
            (optional_text, vec![Some("007")], Some(json!("007"))),
            (json!({ "type": "string" }), vec![Some("null")], Some(json!("null"))),
            (json!({ "type": "string" }), vec![None], None),
            (json!({ "type": "string" }), vec![Some("a"), Some("b")], None),
            (json!({ "type": "integer" }), vec![Some("-7")], Some(json!(-7))),
            (json!({ "type": "integer" }), vec![Some("1.5")], None),
            (json!({ "type": "boolean" }), vec![None], Some(json!(true))),
            (json!({ "type": ["string", "number"] }), vec![Some("\"1\"")], Some(json!("1"))),
            (json!({ "$ref": "#/a" }), vec![Some("{\"a\": 1}")], Some(json!({ "a": 1 }))),
            (texts.clone(), vec![Some("1")], Some(json!(["1"]))),
            (texts.clone(), vec![Some("a"), Some("b")], Some(json!(["a", "b"]))),
            (texts, vec![Some("[\"a\"]")], Some(json!(["a"]))),
        ] {
            let given = Vec::from_iter(given.into_iter().map(|text| text.map(String::from)));
            assert_eq!(value_of(&given, &schema).ok(), expected, "{schema} {given:?}");
        }
    }
}

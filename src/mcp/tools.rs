//! The tools that a connection offers, and what a call of one asks for.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde::Deserialize;
use serde_json::Value;

use super::paging::{self, Page};
use crate::failure::{Failure, Result};
use crate::policy::Call;
use crate::registry::{AGAIN, CONFIRM, Effect, Registry, ServerTool, listing};

pub struct Tools(Vec<(Tool, Kind)>);

enum Kind {
    Shell,
    PassThrough(String),
    Action(String, String),
    OfServer(String, ServerTool),
    Page,
}

pub enum Wanted {
    Call(Call),
    Page(Page),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Shell {
    command: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PassThrough {
    args: Vec<String>,
}

fn tool(name: String, description: String, schema: Value, effect: Effect) -> Tool {
    let hints = ToolAnnotations::new()
        .read_only(effect == Effect::Read)
        .destructive(effect == Effect::Write);
    Tool::new(name, description, rmcp::model::object(schema)).with_annotations(hints)
}

impl Tools {
    pub fn new(registry: &Registry, servers: &listing::ServerTools) -> Self {
        let declared = listing::definitions(registry, servers).into_iter().map(|(name, mut one)| {
            let kind = match (one.tool, one.action) {
                (Some(tool), _) if let Some(listed) = one.server_tool => Kind::OfServer(tool.into(), listed.clone()),
                (Some(tool), Some(action)) => Kind::Action(tool.into(), action.into()),
                (Some(tool), None) => Kind::PassThrough(tool.into()),
                (None, _) => {
                    one.description += ". The working directory, exported variables and background processes last from call to call. \
                        Send a background process's output to a file";
                    Kind::Shell
                }
            };
            (tool(name, one.description, one.schema, one.effect), kind)
        });
        let mut all: Vec<_> = declared.collect();
        if all.iter().all(|(tool, _)| tool.name != paging::NAME) {
            all.push((
                tool(
                    paging::NAME.into(),
                    paging::DESCRIPTION.into(),
                    paging::schema(),
                    Effect::Read,
                ),
                Kind::Page,
            ));
        }
        Self(all)
    }

    pub fn list(&self) -> Vec<Tool> {
        self.0.iter().map(|(tool, _)| tool.clone()).collect()
    }

    /// `None` if there is no such tool.
    pub fn read(&self, name: &str, mut given: JsonObject) -> Option<Result<Wanted>> {
        let (_, kind) = self.0.iter().find(|(tool, _)| tool.name == name)?;
        // Models write null for what they leave out.
        given.retain(|_, value| !value.is_null());
        Some(kind.read(given).map_err(|fault| Failure::refused(format_args!("{name}: {fault}"))))
    }
}

impl Kind {
    fn read(&self, mut given: JsonObject) -> std::result::Result<Wanted, String> {
        fn parse<T: for<'a> Deserialize<'a>>(given: JsonObject) -> std::result::Result<T, String> {
            serde_json::from_value(given.into()).map_err(|fault| fault.to_string())
        }
        Ok(match self {
            Self::Shell => {
                Wanted::Call(Call::Shell(vec!["-c".into(), parse::<Shell>(given)?.command.into()]))
            }
            Self::Page => Wanted::Page(parse(given)?),
            // First, where it cannot be taken for an option's value.
            Self::PassThrough(tool) => {
                let for_gate = take_gate_arguments(&mut given)?;
                if given.contains_key("again") {
                    return Err("`again` must be the text of an answer's field `again`".into());
                }
                tool_call(tool, [for_gate, parse::<PassThrough>(given)?.args].concat())
            }
            Self::OfServer(tool, listed) => {
                let mut args = vec![listed.name.clone()];
                if listed.effect == Effect::Write {
                    args.extend(take_gate_arguments(&mut given)?);
                }
                for (name, value) in given {
                    if name.contains('=') {
                        return Err(format!("it takes no `{name}`"));
                    }
                    args.push(format!("--{name}={}", listed.text_of(&name, &value)));
                }
                tool_call(tool, args)
            }
            Self::Action(tool, action) => {
                let mut args = [vec![action.clone()], take_gate_arguments(&mut given)?].concat();
                for (name, value) in given {
                    args.push(match value {
                        _ if name.contains('=') => return Err(format!("it takes no `{name}`")),
                        Value::String(text) => format!("--{name}={text}"),
                        Value::Number(number) if number.is_f64() => {
                            format!("--{name}={}", number.as_f64().unwrap_or_default())
                        }
                        Value::Number(_) | Value::Bool(_) => format!("--{name}={value}"),
                        _ => return Err(format!("`{name}` must be a single value")),
                    });
                }
                tool_call(tool, args)
            }
        })
    }
}

/// `again` may be the whole argument, as an answer gives it, or only its value.
fn take_gate_arguments(given: &mut JsonObject) -> std::result::Result<Vec<String>, String> {
    let mut args = match given.remove("confirm") {
        Some(Value::Bool(true)) => vec![CONFIRM.to_owned()],
        Some(Value::Bool(false)) | None => Vec::new(),
        Some(_) => return Err("`confirm` must be true or false, without quotes".into()),
    };
    if let Some(Value::String(again)) = given.get("again") {
        if !again.is_empty() {
            args.push(format!("{AGAIN}{}", again.strip_prefix(AGAIN).unwrap_or(again)));
        }
        given.remove("again");
    }
    Ok(args)
}

fn tool_call(name: &str, args: Vec<String>) -> Wanted {
    Wanted::Call(Call::Program {
        name: name.into(),
        args: args.into_iter().map(Into::into).collect(),
    })
}

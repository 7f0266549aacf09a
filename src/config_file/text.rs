//! Turns a file's text into a value, and a value back into that text. Its name tells the format.

use std::error::Error;
use std::path::Path;

use jsonc_parser::cst::CstRootNode;
use serde_json::{Value, json};
use toml_edit::DocumentMut;

use super::{json, toml};

const BOM: char = '\u{feff}';

fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "toml")
}

/// Returns an object. No error quotes the text, which may hold keys.
pub fn parse(file: &Path, text: &str) -> Result<Value, Box<dyn Error>> {
    let text = text.trim_start_matches(BOM);
    if is_toml(file) {
        return ::toml::from_str(text).map_err(|error| {
            let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
            format!("{} on line {line}", error.message()).into()
        });
    }
    match CstRootNode::parse(text, &Default::default())?.to_serde_value() {
        None => Ok(json!({})),
        Some(object @ Value::Object(_)) => Ok(object),
        Some(_) => Err("it is not a JSON object".into()),
    }
}

/// `text`, changed only where its value differs from `target`.
pub fn rewritten(file: &Path, text: &str, target: &Value) -> Result<String, Box<dyn Error>> {
    if let Some(text) = text.strip_prefix(BOM) {
        return Ok(format!("{BOM}{}", rewritten(file, text.trim_start_matches(BOM), target)?));
    }
    let old = parse(file, text)?;
    // As text, so that the order of keys counts.
    if old.to_string().eq(&target.to_string()) {
        return Ok(text.to_owned());
    }
    let (old, target) = old.as_object().zip(target.as_object()).ok_or("it is not an object")?;
    if !is_toml(file) {
        let root = CstRootNode::parse(text, &Default::default())?;
        json::rewrite(&root.object_value_or_set(), old, target)?;
        return Ok(root.to_string());
    }
    let mut document: DocumentMut = text.parse()?;
    toml::rewrite(document.as_table_mut(), old, target)?;
    let new = document.to_string();
    Ok(if text.contains("\r\n") { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new })
}

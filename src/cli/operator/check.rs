//! `wardsh check`: all that is wrong or risky in a registry, each at its line.

use std::io::Write;
use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde_json::{Value, json};

use super::show::{self, Format};
use super::warnings;
use crate::cli::filters;
use crate::cli::options::Options;
use crate::dirs::Dirs;
use crate::failure::{Failure, Result};
use crate::host;
use crate::redact::Redactor;
use crate::registry::{self, Fault, Parsed};

pub const EXAMPLES: &str = "Examples:
  wardsh check
  wardsh check fleet.toml --format json

Exit status: 0 if it is valid, even with warnings; 125 if not.";

/// Of errors, and of warnings.
const MAX_FINDINGS: usize = 100;

pub fn run(file: Option<PathBuf>, format: Format, options: &Options) -> Result<u8> {
    let dirs = Dirs::find()?;
    let in_use = registry::find(options.registry(), &dirs.config);
    let file = file.or(in_use.clone());
    let origin = registry::origin(file.as_deref());
    let text = registry::read(file.as_deref())?;
    let Parsed { registry, faults } = registry::parse(&text, MAX_FINDINGS);
    let mut risks = Vec::new();
    if let Some(registry) = &registry {
        let machine = host::for_operator(Some(registry), &dirs, options.workspace())?;
        risks = warnings::all(registry, &machine, &dirs);
    }
    let text = registry::without_pasted_values(&text);
    let find = |faults: &[Fault]| {
        Vec::from_iter(faults.iter().take(MAX_FINDINGS).map(|fault| Finding::new(fault, &text)))
    };
    let errors = find(&faults);
    let mut warnings = find(&risks);
    let tracked =
        registry.map_or(Vec::new(), |registry| warnings::tracked_secrets(registry, options));
    for message in
        tracked.into_iter().take(MAX_FINDINGS).chain(warnings::stray_registry(in_use.as_deref()))
    {
        warnings.push(Finding { message, suggestion: None, place: None });
    }

    let counts = format!("{}, {}", count(faults.len(), "error"), count(warnings.len(), "warning"));
    let origin = show::line(&origin);
    if format == Format::Json {
        let all = |findings: &[Finding]| Value::from_iter(findings.iter().map(Finding::json));
        filters::print(&show::json(&json!({
            "registry": file.map(|file| file.display().to_string()),
            "valid": errors.is_empty(),
            "errors": all(&errors),
            "warnings": all(&warnings),
        })))?;
    } else {
        // The errors come last, where the eye is.
        for (level, findings) in [(Level::WARNING, &warnings), (Level::ERROR, &errors)] {
            for finding in findings {
                // This stream drops the colours unless it is a terminal and NO_COLOR is unset.
                let _ =
                    writeln!(anstream::stderr(), "{}\n", finding.render(level.clone(), &origin));
            }
        }
    }
    match (errors.is_empty(), format) {
        (false, _) => Err(Failure::error(format!("{origin} is not valid: {counts}"))),
        (true, Format::Text) => filters::print(&format!("{origin} is valid: {counts}\n")),
        (true, Format::Json) => Ok(0),
    }
}

fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// A fault as it may be shown. A token may have been pasted anywhere in the file.
struct Finding {
    message: String,
    suggestion: Option<String>,
    place: Option<Place>,
}

struct Place {
    line: usize,
    source: String,
    /// Bytes of `source`.
    underlined: std::ops::Range<usize>,
}

impl Finding {
    fn new(Fault { span, message, suggestion, .. }: &Fault, text: &str) -> Self {
        let at = text.floor_char_boundary(span.start);
        let start = text[..at].rfind('\n').map_or(0, |at| at + 1);
        let line = text[start..].split('\n').next().unwrap_or_default();
        let source = safe(line);
        // Where a mask has moved the words, the whole line is underlined.
        let [from, to] = [at, span.end.max(at)].map(|end| {
            let before = safe(&line[..line.floor_char_boundary(end - start)]);
            source.starts_with(&before).then_some(before.len())
        });
        let from = from.unwrap_or(0);
        let underlined = from..to.unwrap_or(source.len()).max(from);
        let place = Place { line: registry::line_at(text, at), source, underlined };
        Self { message: safe(message), suggestion: suggestion.clone(), place: Some(place) }
    }

    fn json(&self) -> Value {
        let place = self.place.as_ref();
        json!({
            "message": self.message,
            "suggestion": self.suggestion,
            "line": place.map(|place| place.line),
            "column": place.map(|place| place.source[..place.underlined.start].chars().count() + 1),
        })
    }

    fn render(&self, level: Level, origin: &str) -> String {
        let snippet = self.place.iter().map(|Place { line, source, underlined }| {
            let label = self.suggestion.as_ref().map(|word| format!("did you mean `{word}`?"));
            let underline = AnnotationKind::Primary.span(underlined.clone()).label(label);
            Snippet::source(source).line_start(*line).path(origin).annotation(underline)
        });
        Renderer::styled().render(&[level.primary_title(&self.message).elements(snippet)])
    }
}

fn safe(text: &str) -> String {
    let line = show::line(&Redactor::default().whole(text).replace('\t', " "));
    line.chars().take(2000).collect()
}

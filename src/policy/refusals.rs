//! Calls that are refused wherever they run: `data/arguments.toml` and the shell's `deny`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::LazyLock;

use serde::Deserialize;

use super::argv::{Arguments, Syntax};
use super::metadata;
use crate::failure::{Failure, Result, RuleRef};
use crate::registry::Shell;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    clients: String,
    text_only: String,
    programs: BTreeMap<String, Program>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Program {
    value_flags: String,
    plain_flags: String,
    refusals: Vec<Refusal>,
    dump: Option<String>,
    reads_stdin_unless: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Refusal {
    rules: Vec<String>,
    #[serde(default)]
    unless: Vec<String>,
    why: String,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("data/arguments.toml")).expect("the built-in table is valid")
});

pub fn syntax<'a>(program: &str) -> Syntax<'a> {
    TABLE.programs.get(program).map_or_else(Syntax::default, |known| Syntax {
        value_flags: known.value_flags.split_whitespace().collect(),
        plain_flags: known.plain_flags.split_whitespace().collect(),
    })
}

/// The options without which `program` reads its stdin. Empty if nobody knows.
pub fn reads_stdin_unless(program: &str) -> Vec<&'static str> {
    let known = TABLE.programs.get(program);
    known.map_or(Vec::new(), |known| known.reads_stdin_unless.split_whitespace().collect())
}

/// `program` is a file name. Any argument of a tool may be a host, so all are checked.
pub fn check(shell: &Shell, program: &str, args: &[OsString], is_tool: bool) -> Result<()> {
    let parsed = Arguments::parse(args, syntax(program));
    for rule in shell.deny.iter() {
        let (name, rest) =
            rule.trim().split_once(char::is_whitespace).unwrap_or((rule.trim(), "*"));
        if name == program && parsed.may_match(rest) {
            return Err(Failure::refused(format_args!(
                "the registry denies `{rule}`. Ask the operator if you need it"
            ))
            .on(RuleRef::listed(&["shell", "deny"], rule)));
        }
    }
    if shell.not_denied.iter().any(|name| **name == *program) {
        return Ok(());
    }
    built_in(program, args, &parsed, is_tool).map_err(|refusal| {
        refusal.on(RuleRef::missing(&["shell", "not_denied"], shell.not_denied.iter(), program))
    })
}

fn built_in(program: &str, args: &[OsString], parsed: &Arguments, is_tool: bool) -> Result<()> {
    let table = &*TABLE;
    if let Some(known) = table.programs.get(program) {
        if let Some(why) = known.dump.as_ref().filter(|_| is_dump(parsed)) {
            return Err(Failure::refused(format_args!("`{program}`: {why}")));
        }
        let applies = |refusal: &&Refusal| {
            refusal.rules.iter().any(|rule| parsed.may_match(rule))
                && !refusal.unless.iter().any(|rule| parsed.must_match(rule))
        };
        if let Some(refusal) = known.refusals.iter().find(applies) {
            let call: Vec<_> = args.iter().take(4).map(|arg| arg.to_string_lossy()).collect();
            return Err(Failure::refused(format_args!(
                "`{program} {}`: {}",
                call.join(" "),
                refusal.why
            )));
        }
    }
    let listed = |names: &str| names.split_whitespace().any(|name| name == program);
    let bare_hosts = is_tool || listed(&table.clients);
    // For others an option's value is text too, such as a commit's message.
    let address = if bare_hosts {
        args.iter().find_map(|arg| metadata::named_in(arg.to_str()?, true))
    } else {
        parsed.words(true).find_map(|word| metadata::named_in(word, false))
    };
    match address.filter(|_| !listed(&table.text_only)) {
        Some(host) => Err(Failure::refused(format_args!(
            "{host} is a cloud metadata address, which hands out this machine's credentials. Use a declared tool for that cloud"
        ))),
        None => Ok(()),
    }
}

fn is_dump(parsed: &Arguments) -> bool {
    let does_more =
        ["-S", "--split-string", "--help", "--version"].iter().any(|flag| parsed.may_match(flag));
    !does_more && parsed.words(false).all(|word| word.contains('=') || word == "-")
}

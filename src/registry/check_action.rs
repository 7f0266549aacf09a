//! Checks what must hold between the keys of an action, and of each of its parameters.

use super::action::{Action, Effect, Param, Type};
use super::fault::Conflict;
use super::values::Pattern;

/// wardsh gives these options a meaning of its own.
const RESERVED_NAMES: [&str; 3] = ["confirm", "help", "stdin"];

pub fn check_action(action: &Action) -> Result<(), Conflict> {
    let Action { args, preview, check, .. } = action;
    let has_keys_of_write = preview.is_some()
        || check.is_some()
        || action.repeat.is_some()
        || action.approval == Some(true);
    if action.effect == Effect::Read && has_keys_of_write {
        return Err(Conflict::new(
            "`preview`, `check`, `repeat` and `approval` go with effect = \"write\"; remove them",
        ));
    }
    if args.is_some() && (preview == args || check == args) {
        let fix = "its `preview` or `check` would be the write itself; give other arguments";
        return Err(Conflict::for_lack_of(&["preview", "check"], fix));
    }
    for arguments in [args, preview, check].into_iter().flatten() {
        for [option, value] in arguments.array_windows() {
            // Without its value, the option would swallow the next argument.
            let takes_next = option.starts_with('-') && option != "--" && !option.contains('=');
            if takes_next && may_be_absent(action, value) {
                return Err(Conflict::new(format!(
                    "{value} is optional, so write it as one argument: \"{option}={value}\""
                )));
            }
        }
    }
    Ok(())
}

/// Whether `argument` is `{name}` for a parameter that a call may leave with no value.
fn may_be_absent(action: &Action, argument: &str) -> bool {
    let name = argument.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    let Some(param) = name.and_then(|name| action.params.get(name)) else { return false };
    let param = param.as_ref();
    !param.required && param.default.is_none() && param.kind != Type::Boolean
}

pub fn check_param(name: &str, param: &Param) -> Result<(), Conflict> {
    if RESERVED_NAMES.contains(&name) {
        return Err(Conflict::new("that name is taken; choose another"));
    }
    check_type(param)?;
    if !param.pattern.as_deref().is_none_or(Pattern::is_well_formed) {
        return Err(Conflict::new("its `pattern` is no regular expression; fix it"));
    }
    if let Some(default) = param.default_text()
        && let Err(rule) = param.accept(&default)
    {
        return Err(Conflict::new(format!("its `default` must {rule}")));
    }
    Ok(())
}

/// The parameter's limits and its default must suit its type.
fn check_type(param: &Param) -> Result<(), Conflict> {
    let has_text_limit =
        param.pattern.is_some() || param.min_length.is_some() || param.max_length.is_some();
    if has_text_limit && !matches!(param.kind, Type::String | Type::Path) {
        let fix = "`pattern` and the lengths go with type = \"string\" or \"path\"";
        return Err(Conflict::for_lack_of(&["type"], fix));
    }
    if (param.min.is_some() || param.max.is_some()) && param.kind != Type::Integer {
        return Err(Conflict::for_lack_of(&["type"], "`min` and `max` go with type = \"integer\""));
    }
    let has_choices = !param.choices.is_empty();
    if has_choices != (param.kind == Type::Choice) {
        let fix = "`choices` and type = \"choice\" go together";
        return Err(Conflict::for_lack_of(&["type", "choices"], fix));
    }
    let Some(default) = &param.default else { return Ok(()) };
    if param.required {
        return Err(Conflict::new("it is either `required` or has a `default`"));
    }
    let has_its_type = match param.kind {
        Type::Integer => default.is_i64(),
        Type::Boolean => default.is_boolean(),
        Type::String | Type::Choice | Type::Path => default.is_string(),
    };
    if !has_its_type {
        return Err(Conflict::for_lack_of(&["type"], "give a `default` of its type"));
    }
    Ok(())
}

//! Reads the arguments that a harness passes to what it takes for bash.

use std::ffi::OsString;
use std::path::PathBuf;

pub struct Arguments {
    pub args: Vec<OsString>,
    pub script: Option<PathBuf>,
    /// Whether it has `-i`, and neither a command nor a script.
    pub is_interactive: bool,
}

/// Drops the request for a login shell, whose profile would replace the PATH that has the shims.
pub fn read(given: Vec<OsString>) -> Arguments {
    let mut given = given.into_iter().peekable();
    let mut args = Vec::new();
    let mut takes_script = true;
    let mut is_interactive = false;
    while let Some(option) =
        given.next_if(|arg| arg.to_str().is_some_and(|arg| arg.starts_with(['-', '+'])))
    {
        let option = option.to_string_lossy();
        match &*option {
            "--login" | "-l" => {}
            "--" | "-" => {
                args.push("--".into());
                break;
            }
            "--rcfile" | "--init-file" => {
                args.push((*option).into());
                args.extend(given.next());
            }
            long if long.starts_with("--") => args.push(long.into()),
            // A command string may start with a dash too.
            letters if !letters[1..].bytes().all(|letter| letter.is_ascii_alphabetic()) => {
                args.push(letters.into());
                break;
            }
            letters => {
                takes_script &= !letters.contains(['c', 's']);
                is_interactive |= letters.contains('i');
                args.push(letters.replace('l', "").into());
                args.extend(given.by_ref().take(letters.matches(['o', 'O']).count()));
            }
        }
    }
    let script = given.peek().filter(|_| takes_script).map(PathBuf::from);
    is_interactive &= given.peek().is_none();
    args.extend(given);
    Arguments { args, script, is_interactive }
}

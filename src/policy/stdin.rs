//! Decides what becomes of a tool's stdin.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::argv::Arguments;
use super::refusals;
use crate::failure::{Failure, Result};

/// After one of these, `-` stands for stdout.
const OUTPUT_OPTIONS: [&str; 9] = [
    "-o",
    "-O",
    "-D",
    "--out",
    "--output",
    "--dump-header",
    "--trace",
    "--trace-ascii",
    "--stderr",
];

/// What a caller says of its stdin. No promise rests on it: it only decides between refusing
/// a call and running or skipping it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Offered {
    /// It is empty, or a terminal.
    #[default]
    Nothing,
    /// It is also that of the process which made the call, as in a loop or a script on stdin.
    Shared,
    /// Bytes are waiting in a pipe or a file that was attached to this very call.
    ForThisCall,
    /// Neither is certain. A harness may have left it open.
    Open,
}

/// How a write gets its stdin.
#[derive(Clone, Copy, PartialEq)]
pub enum Stdin {
    /// As far as the program reads it.
    Lazy,
    /// The same, and an argument says that the program will.
    Named,
    /// It is read to its end first, since the key is needed before the program starts.
    ReadWhole,
    /// Not at all, since a person must see all that the write is given.
    Withheld,
}

impl Stdin {
    /// `is_declared` is for an action that takes input.
    pub fn of_write(args: &[OsString], is_declared: bool, needs_approval: bool) -> Self {
        match (is_named(args), needs_approval) {
            _ if is_declared => Self::ReadWhole,
            (true, true) => Self::ReadWhole,
            (false, true) => Self::Withheld,
            (true, false) => Self::Named,
            (false, false) => Self::Lazy,
        }
    }
}

/// Whether an argument stands for stdin, as `-`, `@-` and `--stdin` do.
fn is_named(args: &[OsString]) -> bool {
    let args: Vec<_> = args.iter().map(|arg| arg.to_string_lossy()).collect();
    args.iter().enumerate().any(|(index, arg)| {
        let previous = index.checked_sub(1).map_or("", |previous| &args[previous]);
        // curl's `-F f=@-;type=a/b` has parameters after the path.
        let arg = arg.split(';').next().unwrap_or(arg);
        let (option, path) = match arg.rsplit_once(['=', '@', '<']) {
            Some(joined) => joined,
            None if matches!(arg.as_bytes(), [b'-', letter, b'-'] if letter.is_ascii_alphabetic()) => arg.split_at(2),
            None => (previous, arg),
        };
        path == "-" && !OUTPUT_OPTIONS.contains(&option)
            || ["/dev/stdin", "/dev/fd/0"].iter().any(|own| path.ends_with(own))
            || arg.starts_with("--") && arg.ends_with("-stdin")
    })
}

/// For a call that gets no input: refuses it if it plainly depends on some, since it would do
/// nothing, or send nothing, and succeed.
pub fn check_needs_none(
    tool: &str,
    program: &str,
    args: &[OsString],
    offered: Offered,
) -> Result<()> {
    let parsed = Arguments::parse(args, refusals::syntax(program));
    let options = refusals::reads_stdin_unless(program);
    let why = if !options.is_empty() && !options.iter().any(|option| parsed.may_match(option)) {
        format!("without {} it would read its input", options[0])
    } else if offered != Offered::Nothing && is_named(args) {
        "an argument names its input".into()
    } else if offered == Offered::ForThisCall {
        "this call is given some".into()
    } else {
        return Ok(());
    };
    Err(Failure::refused(format_args!(
        "{tool} takes no input, but {why}. Pass the text as an argument; `wardsh tools` shows its calls"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stdin_is_named_in_the_usual_ways_but_stdout_is_not() {
        let named = [
            "-",
            "-f -",
            "-f-",
            "-d @-",
            "-d@-",
            "--body-file=-",
            "-F f=<-",
            "-F f=@-;type=a/b",
            "file:///dev/stdin",
            "--stdin",
            "--password-stdin",
            "-o - -T -",
        ];
        let not_named = ["", "--", "a-", "-o -", "-o-", "--output=-", "-D - x", "--body stdin"];
        for (lines, expected) in [(&named[..], true), (&not_named, false)] {
            for line in lines {
                let args: Vec<OsString> = line.split_whitespace().map(Into::into).collect();
                assert_eq!(is_named(&args), expected, "{line}");
            }
        }
    }
}

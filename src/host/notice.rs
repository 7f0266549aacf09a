//! What the agent must hear about its changes to files that wardsh protects.

use std::path::PathBuf;

/// A longer list of private changes is cut.
const MAX_NAMED: usize = 8;

#[derive(PartialEq)]
pub enum Notice {
    /// This file or setting has changed for the sandbox alone.
    Private(String),
    /// A change that seemed to succeed has been taken back, so its call fails.
    Undone(String),
    /// The agent has removed a file that has a copy. git does so just before it writes one anew.
    Emptied {
        name: String,
        copy: PathBuf,
    },
    Line(String),
}

/// One line for all the private changes, and one for each other notice.
pub fn lines(notices: &[Notice]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut private = Vec::new();
    for notice in notices {
        let (list, text) = match notice {
            Notice::Private(name) => (&mut private, name.clone()),
            Notice::Undone(reason) => (&mut lines, format!("refused: {reason}")),
            Notice::Emptied { copy, .. } if copy.metadata().is_ok_and(|found| found.len() > 0) => {
                continue;
            }
            Notice::Emptied { name, .. } => (
                &mut lines,
                format!(
                    "{name} cannot be removed from inside the sandbox, so it is empty there. To take it out of git, use `git rm --cached`"
                ),
            ),
            Notice::Line(line) => (&mut lines, line.clone()),
        };
        if list.len() <= MAX_NAMED && !list.contains(&text) {
            list.push(text);
        }
    }
    if private.len() > MAX_NAMED {
        private[MAX_NAMED] = "and more".into();
    }
    if !private.is_empty() {
        lines.push(format!(
            "changed inside the sandbox only, where it lasts: {}. Outside, git and harnesses do not see this, since it could make them run a program",
            private.join(", ")
        ));
    }
    lines
}

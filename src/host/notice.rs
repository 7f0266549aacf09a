//! What the agent must hear about its changes to files that wardsh protects.

/// A longer list of private changes is cut.
const MAX_NAMED: usize = 8;

#[derive(PartialEq)]
pub enum Notice {
    /// This file or setting has changed for the sandbox alone.
    Private(String),
    /// A change that seemed to succeed has been taken back, so its call fails.
    Undone(String),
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

//! Makes the agent's text safe to quote: it cannot drive a terminal, nor hide or reorder anything.

/// Controls, and what takes no room or changes the order of what is around it.
pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}')
}

/// One line of at most `most` characters.
pub fn printable(text: &str, most: usize) -> String {
    let mut line = String::new();
    for (index, c) in text.chars().enumerate() {
        match c {
            _ if index == most => return line + "…",
            _ if is_invisible(c) => line.extend(c.escape_default()),
            _ => line.push(c),
        }
    }
    line
}

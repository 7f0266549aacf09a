//! Reads what stands between a name and its value.

use std::ops::Range;

use crate::redact::text::bytes::{
    has_lowercase, is_blank, is_word, line_after, prefix_len, suffix,
};

/// How a name is joined to its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// `NAME=value` or `--name=value`, as in an environment, a command line or a properties file.
    Setting,
    /// In a URL or a form.
    Query,
    /// `name: value` or `name = value`, which may as well be code.
    Loose,
    /// `name value` or `"name", "value"`, which may as well be prose or a list.
    Adjacent,
    /// `<name>value<`.
    Element,
}

/// What labels the value in `<add key="Password" value="…"/>` and `{"name": "KEY", "value": "…"}`.
const VALUE_LABELS: [&[u8]; 5] = [b"value=", b"\"value\":", b"\"Value\":", b"value:", b"'value':"];

/// How the `name` in `text` is joined to a value, and where that value starts.
pub fn read(text: &[u8], name: Range<usize>) -> Option<(Syntax, usize)> {
    let context = Context {
        preceding: &text[..name.start],
        name: &text[name.clone()],
        rest: line_after(text, name.end, 96),
    };
    let (syntax, offset) = context.separator()?;
    Some((syntax, name.end + offset))
}

/// A name and the text around it. All offsets here count from the start of `rest`.
struct Context<'a> {
    preceding: &'a [u8],
    name: &'a [u8],
    /// What follows the name on its line.
    rest: &'a [u8],
}

impl Context<'_> {
    fn separator(&self) -> Option<(Syntax, usize)> {
        // The quotes and brackets that close the name, as in `env["TOKEN"]`.
        let closing = prefix_len(self.rest, |byte| b"\"'\\]".contains(&byte)).min(3);
        let at = self.skip_blanks(closing);
        let touches_name = at == 0;
        match &self.rest[at..] {
            [b'=' | b':', ..] | [b'?', b'=', ..] => self.operator(at),
            [b'[' | b's', ..] if closing == 0 && self.skip_type(at).is_some() => {
                Some((Syntax::Loose, self.skip_type(at)?))
            }
            [b'(', b'"' | b'\'', ..] if touches_name && self.is_setter() => {
                Some((Syntax::Loose, 1))
            }
            // The next cell of a table.
            [b'|', b' ', ..] if at > closing => Some((Syntax::Adjacent, self.skip_blanks(at + 1))),
            // The name is an element's text, as in `<key>Password</key>`.
            [b'<', b'/', ..] if touches_name => {
                let tag_end = memchr::memchr(b'>', self.rest).map_or(self.rest.len(), |at| at + 1);
                Some((Syntax::Adjacent, tag_end))
            }
            [b'>', ..] if touches_name && self.follows(b"<:") || closing == 1 => {
                Some((Syntax::Element, at + 1))
            }
            rest if closing > 0 && !rest.trim_ascii().is_empty() => self.after_quoted_name(at),
            _ => self.after_word(at),
        }
    }

    /// For `=`, `:` and the operators that are made with them.
    fn operator(&self, at: usize) -> Option<(Syntax, usize)> {
        let touches_name = at == 0;
        let length = match self.rest[at..] {
            // make has these.
            [b':', b':', b'=', ..] => 3,
            [b':', b':', b':', b'=', ..] => 4,
            [b'=', b'=', ..] | [b':', b':', ..] => return None,
            // Part of a path or an ARN, as in grep's `auth/password:12:`.
            [b':', b'0'..=b'z', ..] if touches_name && self.follows(b"/:") => return None,
            [b'=', b'>', ..] | [b':' | b'?', b'=', ..] => 2,
            [b'=', next, ..] if touches_name && next != b' ' && self.is_in_query() => {
                return Some((Syntax::Query, 1));
            }
            [b'=', next, ..] if touches_name && next != b' ' && self.is_setting() => {
                return Some((Syntax::Setting, 1));
            }
            [b':', ..] => {
                let next = self.skip_blanks(at + 1);
                return Some((Syntax::Loose, self.skip_type(next).unwrap_or(next)));
            }
            _ => 1,
        };
        Some((Syntax::Loose, self.skip_blanks(at + length)))
    }

    /// For a name in quotes that no operator follows.
    fn after_quoted_name(&self, at: usize) -> Option<(Syntax, usize)> {
        let has_comma = self.rest[at] == b',';
        let next = self.skip_blanks(if has_comma { at + 1 } else { at });
        let following = &self.rest[next..];
        if let Some(label) = VALUE_LABELS.iter().find(|label| following.starts_with(label)) {
            return Some((Syntax::Loose, self.skip_blanks(next + label.len())));
        }
        if has_comma && matches!(following, [b'"' | b'\'', ..]) {
            // In a list of arguments, `"--password", "…"` is as plain as an assignment.
            let is_option = self.name.starts_with(b"--");
            return Some((if is_option { Syntax::Loose } else { Syntax::Adjacent }, next));
        }
        if self.rest[at..].trim_ascii() == b"," {
            return Some((Syntax::Adjacent, at + 1));
        }
        None
    }

    /// For an option's argument, and for prose.
    fn after_word(&self, at: usize) -> Option<(Syntax, usize)> {
        let is_option =
            self.name.starts_with(b"--") || self.name.starts_with(b"-") && self.follows(b" ");
        let value = match &self.rest[at..] {
            [next, ..] if is_option && at == 1 && *next != b'-' => {
                return Some((Syntax::Loose, at));
            }
            rest if at == 0 && !rest.trim_ascii().is_empty() => return None,
            // `The password is …`
            [b'i', b's', b' ' | b':', ..] => self.skip_blanks(at + 3),
            // `password for admin: …`
            [b'f', b'o', b'r', b' ', user @ ..] => {
                let colon = at + 4 + prefix_len(user, |byte| byte > b' ' && byte != b':');
                if !self.rest[colon..].starts_with(b": ") {
                    return None;
                }
                self.skip_blanks(colon + 1)
            }
            _ => at,
        };
        Some((Syntax::Adjacent, value))
    }

    fn skip_blanks(&self, at: usize) -> usize {
        at + prefix_len(&self.rest[at..], is_blank)
    }

    /// Skips a type and the `=` after it, as in `key: &'static str = "…"` and `key string = "…"`.
    fn skip_type(&self, at: usize) -> Option<usize> {
        let rest = &self.rest[at..];
        let rest = rest.strip_prefix(b"&'static ").unwrap_or(rest);
        let rest = &rest[prefix_len(rest, |byte| is_word(byte) || b"&[]".contains(&byte))..];
        let value = rest.strip_prefix(b" = ")?;
        Some(self.rest.len() - value.len())
    }

    /// Whether one of `bytes` comes right before the name.
    fn follows(&self, bytes: &[u8]) -> bool {
        self.preceding.last().is_some_and(|byte| bytes.contains(byte))
    }

    fn is_in_query(&self) -> bool {
        self.follows(b"?&#")
            || self.preceding.ends_with(b"&amp;")
            || self.preceding.ends_with(b"\\u0026")
    }

    fn is_setting(&self) -> bool {
        let starts_statement = self.preceding.is_empty() || self.follows(b"\n;:");
        starts_statement || self.name.starts_with(b"-") || !has_lowercase(self.name)
    }

    /// Such as `client.setPassword` and `with_token`.
    fn is_setter(&self) -> bool {
        let method = suffix(self.name, is_word);
        method.starts_with(b"set") || method.starts_with(b"with")
    }
}

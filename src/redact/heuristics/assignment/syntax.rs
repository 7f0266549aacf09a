//! Reads what stands between a name and its value.

use std::ops::Range;

use crate::redact::heuristics::quotes::Quote;
use crate::redact::text::bytes::{
    ends_with_one_of, has_lowercase, is_blank, is_word, line_after, prefix_len, suffix,
};
use crate::redact::text::logins::is_in_resource_name;
use crate::redact::text::names::{NameKind, classify};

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
    /// `name == "value"`, or a string inside the expression that the name is given.
    Operand,
    /// `<name>value<`.
    Element,
}

/// What labels the value in `<add key="Password" value="…"/>` and `{"name": "KEY", "value": "…"}`.
const VALUE_LABELS: [&[u8]; 8] = [
    b"value=",
    b"\"value\":",
    b"\"Value\":",
    b"value:",
    b"'value':",
    b"default=",
    b"default:",
    b"default =",
];
/// What gives a default to the expression before it.
const DEFAULT_OPERATORS: [&[u8]; 8] =
    [b"or ", b"||", b"??", b"?:", b"else ", b".unwrap_or(", b".orElse(", b"| default("];
/// Each ends a name that is compared with the argument.
const COMPARISONS: &[&str] = &[".equals", ".equalsIgnoreCase", ".eq"];

/// The length of the operator for a default that `text` starts with.
pub fn default_operator_len(text: &[u8]) -> Option<usize> {
    DEFAULT_OPERATORS
        .iter()
        .find(|operator| text.starts_with(operator))
        .map(|operator| operator.len())
}

/// `name` without a method that compares it.
pub fn without_comparison(name: &[u8]) -> &[u8] {
    COMPARISONS.iter().find_map(|method| name.strip_suffix(method.as_bytes())).unwrap_or(name)
}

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
        if let Some(found) = self.default_or_comparison(closing) {
            return Some(found);
        }
        match &self.rest[at..] {
            [b'=' | b':', ..] | [b'?', b'=', ..] => self.operator(at),
            [b'[' | b's', ..] if closing == 0 && self.skip_type(at).is_some() => {
                Some((Syntax::Loose, self.skip_type(at)?))
            }
            [b'(', b'"' | b'\'', ..] if touches_name && self.is_setter() => {
                Some((Syntax::Loose, 1))
            }
            [b'(', ..]
                if touches_name
                    && classify(without_comparison(self.name)) > Some(NameKind::Vague) =>
            {
                self.string_after(1, Syntax::Operand)
            }
            // One of several, as in `Unseal Key 1: …`.
            [b'0'..=b'9', b':', b' ', ..] if at == 1 => Some((Syntax::Loose, at + 3)),
            // As in `strcmp(password, "…")`.
            [b',', ..] if touches_name && self.follows(b"($") => {
                self.string_after(1, Syntax::Operand)
            }
            // Terraform's `variable "password" {`, with its default below.
            [b'{', ..] if closing == 1 && self.preceding.ends_with(b"variable \"") => {
                Some((Syntax::Adjacent, at + 1))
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

    /// For `getenv("NAME") or "…"` and `name != "…"`.
    fn default_or_comparison(&self, closing: usize) -> Option<(Syntax, usize)> {
        let at = self.skip_blanks(closing + prefix_len(&self.rest[closing..], |byte| byte == b')'));
        match &self.rest[at..] {
            [b'=' | b'!', b'=', b'=', ..] => self.string_after(at + 3, Syntax::Operand),
            [b'=' | b'!', b'=', ..] => self.string_after(at + 2, Syntax::Operand),
            rest @ [b'o' | b'|' | b'?' | b'.', ..] => {
                self.string_after(at + default_operator_len(rest)?, Syntax::Loose)
            }
            _ => None,
        }
    }

    fn string_after(&self, at: usize, syntax: Syntax) -> Option<(Syntax, usize)> {
        let start = self.skip_blanks(at);
        Quote::at(self.rest, start).map(|_| (syntax, start))
    }

    /// For `=`, `:` and the operators that are made with them.
    fn operator(&self, at: usize) -> Option<(Syntax, usize)> {
        let touches_name = at == 0;
        let length = match self.rest[at..] {
            // make has these.
            [b':', b':', b'=', ..] => 3,
            [b':', b':', b':', b'=', ..] => 4,
            [b'=', b'=', ..] | [b':', b':', ..] => return None,
            // The shell's `${NAME:-default}`.
            [b':', b'-' | b'=', ..] if self.preceding.ends_with(b"${") => {
                return Some((Syntax::Setting, 2));
            }
            [b':' | b'=', ..] if let Some(value) = self.second_of_pair(at + 1) => {
                return Some((Syntax::Loose, value));
            }
            // Part of an ARN, or of a path with grep's line number after it.
            [b':', b'0'..=b'z', ..]
                if touches_name
                    && self.follows(b":")
                    && is_in_resource_name(self.preceding, self.preceding.len() - 1) =>
            {
                return None;
            }
            [b':', b'0'..=b'9', ..]
                if touches_name && self.follows(b"/") && self.is_line_number(1) =>
            {
                return None;
            }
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

    /// Where the password starts in `user/password: admin/…`, if the user's name is at `at`.
    fn second_of_pair(&self, at: usize) -> Option<usize> {
        let (&separator @ (b'/' | b':'), earlier) = self.preceding.split_last()? else {
            return None;
        };
        if !ends_with_one_of(earlier, &["id", "user", "username", "login"]) {
            return None;
        }
        let user = self.skip_blanks(at);
        let end = self.skip_blanks(
            user + prefix_len(&self.rest[user..], |byte| is_word(byte) || b".@".contains(&byte)),
        );
        (self.rest.get(end) == Some(&separator)).then(|| self.skip_blanks(end + 1))
    }

    fn is_line_number(&self, at: usize) -> bool {
        self.rest.get(at + prefix_len(&self.rest[at..], |byte| byte.is_ascii_digit()))
            == Some(&b':')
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
            let is_argument =
                matches!(self.preceding, [.., b'a'..=b'z', b'(', _] | [.., b'(', b' ', _]);
            let syntax = match (is_option, is_argument) {
                (true, _) => Syntax::Loose,
                (false, true) => Syntax::Operand,
                (false, false) => Syntax::Adjacent,
            };
            return Some((syntax, next));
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
        // In minified code, `;this.token=` and `,e.token=` start statements too.
        let starts_statement = self.preceding.is_empty()
            || self.follows(b"\n:")
            || self.follows(b";,") && !self.name.contains(&b'.');
        starts_statement || self.name.starts_with(b"-") || !has_lowercase(self.name)
    }

    /// Such as `client.setPassword` and `with_token`.
    fn is_setter(&self) -> bool {
        let method = suffix(self.name, is_word);
        ["set", "Set", "with", "With", "check"]
            .iter()
            .any(|verb| method.starts_with(verb.as_bytes()))
    }
}

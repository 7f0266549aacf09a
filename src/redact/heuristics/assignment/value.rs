//! Judges whether the value that is given to a secret's name is a secret, or code, or prose.

use super::syntax::Syntax;
use crate::redact::text::appearance::{
    is_common, is_passphrase, is_path_or_url, is_placeholder, is_random, is_version,
};
use crate::redact::text::bytes::{
    has_any, has_digit, has_letter, has_lowercase, is_one_of, line_after, mentions, mentions_any,
    prefix_len,
};
use crate::redact::text::logins::decode_login;
use crate::redact::text::names::{NameKind, is_name_byte};

/// The digits of `Ed25519PrivateKey` and `base64-encoded` do not make them secrets.
const TECHNICAL_TERMS: &[&str] =
    &["25519", "base64", "sha256", "sha512", "utf8", "utf-8", "oauth2", "x509"];
/// With a digit after it, each names a form's second field, as in `password = password2`.
const FORM_FIELDS: &[&str] = &["password", "passwd", "passphrase", "newpassword", "oldpassword"];
const NUMBER_SUFFIXES: &[&str] =
    &["", "u", "l", "ul", "ull", "f", "u8", "u16", "u32", "u64", "i16", "i32", "i64", "usize"];

/// A value, and what is known of the place where it stands.
pub struct Candidate<'a> {
    pub value: &'a [u8],
    /// The text after it.
    pub following: &'a [u8],
    pub kind: NameKind,
    pub syntax: Syntax,
    pub is_quoted: bool,
}

impl Candidate<'_> {
    pub fn is_secret(&self) -> bool {
        let value = self.value;
        // Docker's and npm's `auth`.
        if self.kind == NameKind::Vague && value.len() >= 12 && decode_login(value).is_some() {
            return true;
        }
        if value.len() < self.min_len() || self.is_plainly_harmless() || self.is_code() {
            return false;
        }
        if self.syntax == Syntax::Element && !self.following.starts_with(b"</") {
            return false;
        }
        if value.contains(&b' ') {
            return self.is_secret_with_spaces();
        }
        if self.is_member_access() || self.has_escaped_bytes() {
            return false;
        }
        if is_random(value) && (value.len() >= 16 || has_digit(value) || !self.is_like_a_name()) {
            return true;
        }
        if self.syntax != Syntax::Setting && mentions_any(value, TECHNICAL_TERMS) {
            return false;
        }
        self.is_chosen_by_a_person()
    }

    fn min_len(&self) -> usize {
        match (self.kind, self.syntax) {
            (NameKind::Vague, _) | (NameKind::Token, Syntax::Adjacent) => 16,
            (NameKind::Token, _) | (_, Syntax::Adjacent) => 8,
            _ => 6,
        }
    }

    fn is_plainly_harmless(&self) -> bool {
        let value = self.value;
        // A character that is only cut off at the end does not make it binary.
        let is_binary = str::from_utf8(value).is_err_and(|error| error.error_len().is_some());
        is_common(value)
            || is_placeholder(value)
            || is_path_or_url(value)
            || is_version(value)
            || is_binary
            || value.starts_with(b"-----")
    }

    /// Whether it is in quotes or in an element, and so cannot be code.
    fn is_literal(&self) -> bool {
        self.is_quoted || self.syntax == Syntax::Element
    }

    fn is_like_a_name(&self) -> bool {
        self.value.iter().copied().all(is_name_byte)
    }

    fn is_code(&self) -> bool {
        if self.is_literal() {
            return false;
        }
        let value = self.value;
        // A call, an index or a generic type.
        let callee_len =
            prefix_len(value, |byte| is_name_byte(byte) || b":$&*!?>#".contains(&byte));
        let is_call = matches!(value.get(callee_len), Some(b'(' | b'[' | b'<' | b'{'));
        if self.syntax == Syntax::Setting {
            return is_call && !is_random(&value[..callee_len]) && has_any(value, b")]}");
        }
        let may_have_punctuation =
            self.kind >= NameKind::Password && self.syntax != Syntax::Adjacent;
        is_call
            || matches!(self.following, [b'(' | b'<', ..])
            || mentions_any(value, &["->", "::"])
            || has_any(value, b"(),") && !may_have_punctuation
            || value.starts_with(b"\\")
            || self.is_reference()
            || is_number(value)
    }

    /// A reference to a type or a variable, or YAML's anchor or alias.
    fn is_reference(&self) -> bool {
        let [b'&' | b'*', name @ ..] = self.value else { return false };
        let is_in_list = matches!(self.following, [b',' | b';' | b')', ..]);
        name.iter().copied().all(is_name_byte) && (is_in_list || !has_digit(name))
    }

    /// Such as `settings.API_KEY`.
    fn is_member_access(&self) -> bool {
        let value = self.value;
        if self.is_literal() || !self.is_like_a_name() || !value.contains(&b'.') {
            return false;
        }
        if self.syntax == Syntax::Setting && has_digit(value) {
            return false;
        }
        value.split(|&byte| byte == b'.').all(|name| name.len() < 16 || !is_random(name))
    }

    fn has_escaped_bytes(&self) -> bool {
        self.value.windows(2).any(|pair| pair == b"\\x" || pair == b"\\0")
    }

    /// With spaces it is mostly a prompt or a label, such as `Enter your password`.
    fn is_secret_with_spaces(&self) -> bool {
        let value = self.value;
        let is_setting = self.syntax == Syntax::Setting;
        let is_surely_a_value = match self.kind {
            NameKind::Vague | NameKind::Token => return false,
            NameKind::Password => is_setting && !mentions(value, "password"),
            NameKind::Passphrase => {
                (is_setting || self.is_literal()) && !mentions(value, "passphrase")
            }
        };
        is_surely_a_value || self.syntax != Syntax::Adjacent && is_passphrase(value)
    }

    /// For one word that does not look random.
    fn is_chosen_by_a_person(&self) -> bool {
        let value = self.value;
        let digits = value.iter().filter(|byte| byte.is_ascii_digit()).count();
        let has_underscore = value.contains(&b'_');
        match (self.kind, self.syntax) {
            (NameKind::Vague, _) | (NameKind::Token, Syntax::Adjacent) => false,
            (_, Syntax::Adjacent) => {
                let ends_line = line_after(self.following, 0, 8).trim_ascii().len() <= 2;
                digits >= 2 && has_letter(value) && !has_underscore && ends_line
            }
            (_, Syntax::Setting | Syntax::Query) => self.is_value_of_setting(),
            (NameKind::Token, _) if self.is_literal() => {
                has_letter(value) && (digits >= 3 || digits >= 1 && value.len() >= 12)
            }
            (NameKind::Token, _) => {
                has_letter(value) && digits >= 3 && self.ends_expression() && !has_underscore
            }
            _ if self.is_literal() => digits > 0 || self.is_password_without_digits(),
            _ => {
                let is_form_field =
                    digits == 1 && is_one_of(&value[..value.len() - 1], FORM_FIELDS);
                let has_enough_digits = digits >= if self.ends_expression() { 1 } else { 3 };
                has_letter(value) && has_enough_digits && !has_underscore && !is_form_field
            }
        }
    }

    /// `NAME=word` is a secret, unless it passes on a constant or, in a call, a variable.
    fn is_value_of_setting(&self) -> bool {
        let value = self.value;
        let is_constant = self.is_like_a_name() && !has_lowercase(value) && value.contains(&b'_');
        let is_numeric_token = self.kind == NameKind::Token && !has_letter(value);
        if is_constant || is_numeric_token {
            return false;
        }
        self.ends_expression() || has_digit(value) || self.is_quoted && !self.names_a_secret()
    }

    fn is_password_without_digits(&self) -> bool {
        let value = self.value;
        let has_symbols = !self.is_like_a_name() && !has_any(value, b":%{\\/");
        let is_long_word = value.len() >= 12 && !has_any(value, b"_.") && !self.names_a_secret();
        value.is_ascii() && (has_symbols || is_long_word)
    }

    /// As the value of `TOKEN="access_token"` does.
    fn names_a_secret(&self) -> bool {
        mentions_any(self.value, &["pass", "token", "secret", "key"])
    }

    /// Whether no comma, bracket or operator follows.
    fn ends_expression(&self) -> bool {
        !matches!(
            self.following,
            [b',' | b';' | b')', ..] | [b' ', b'=' | b'|' | b'+' | b'?' | b'{', ..]
        )
    }
}

/// Such as `42`, `-7i32` and `0xffUL`.
fn is_number(value: &[u8]) -> bool {
    let value = value.strip_prefix(b"-").unwrap_or(value);
    let digits = match value.strip_prefix(b"0x") {
        Some(hex) => 2 + prefix_len(hex, |byte| byte.is_ascii_hexdigit() || byte == b'_').min(19),
        None => prefix_len(value, |byte| byte.is_ascii_digit() || b"_.".contains(&byte)),
    };
    digits > 0 && is_one_of(&value[digits..], NUMBER_SUFFIXES)
}

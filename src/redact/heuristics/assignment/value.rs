//! Judges whether the value that is given to a secret's name is a secret, or code, or prose.

use super::code::{is_expression, is_list_of_rules, is_object, is_regular_expression};
use super::syntax::Syntax;
use crate::redact::text::appearance::{
    is_common, is_passphrase, is_path_or_url, is_placeholder, is_public_identifier, is_random,
    is_version,
};
use crate::redact::text::bytes::{
    ends_with_one_of, has_any, has_digit, has_letter, has_lowercase, has_uppercase, is_one_of,
    line_after, mentions, mentions_any,
};
use crate::redact::text::logins::decode_login;
use crate::redact::text::names::{NameKind, is_name_byte, words_backwards};

/// The digits of `Ed25519PrivateKey` and `base64-encoded` do not make them secrets.
const TECHNICAL_TERMS: &[&str] = &[
    "25519", "base64", "sha256", "sha512", "utf8", "utf-8", "oauth2", "x509", "utf16", "cp1252",
    "iso8859",
];
/// With a digit after it, each names a form's second field, as in `password = password2`.
const FORM_FIELDS: &[&str] = &["password", "passwd", "passphrase", "newpassword", "oldpassword"];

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
        if self.kind == NameKind::Credential && value.len() >= 12 && decode_login(value).is_some() {
            return true;
        }
        value.len() >= self.min_len()
            && (self.syntax != Syntax::Element || self.following.starts_with(b"</"))
            && !self.is_code()
            && self.looks_secret()
            && !self.is_plainly_harmless()
    }

    fn looks_secret(&self) -> bool {
        let value = self.value;
        if value.contains(&b' ') {
            return self.is_secret_with_spaces();
        }
        if self.is_generated() {
            return true;
        }
        self.is_chosen_by_a_person()
            && (self.syntax == Syntax::Setting || !mentions_any(value, TECHNICAL_TERMS))
    }

    fn is_generated(&self) -> bool {
        let value = self.value;
        if !is_random(value) || self.is_identifier() {
            return false;
        }
        // A short name with abbreviations in it can pass for random, and so can a list of them.
        let is_in_doubt = self.kind <= NameKind::Credential
            || self.kind == NameKind::Token && self.syntax == Syntax::Operand;
        if is_in_doubt {
            let is_mixed = has_digit(value) && has_lowercase(value) && has_uppercase(value);
            let longest_run = value.split(|byte| b"_-./:".contains(byte)).map(<[u8]>::len).max();
            return (is_mixed || value.len() >= 16) && longest_run >= Some(8);
        }
        value.len() >= 16 || has_digit(value) || !self.is_like_a_name()
    }

    /// Such as `SrvXkbApplyMap`, which has fewer capitals and more vowels than random letters do,
    /// and `PKCS12SecretBag`, which says what it is.
    fn is_identifier(&self) -> bool {
        let value = self.value;
        let count = |test: fn(&u8) -> bool| value.iter().filter(|byte| test(byte)).count();
        let capitals = count(u8::is_ascii_uppercase);
        let is_camel_case = value.iter().all(u8::is_ascii_alphabetic)
            && (1..=value.len() / 3).contains(&capitals)
            && count(|byte| b"aeiouyAEIOU".contains(byte)) * 4 >= value.len();
        let is_no_setting = matches!(self.syntax, Syntax::Adjacent | Syntax::Operand)
            || !self.is_literal() && self.syntax == Syntax::Loose;
        is_camel_case || is_no_setting && self.is_like_a_name() && self.is_named_for_a_secret()
    }

    /// Random text has many numbers in it, and a name one at most.
    fn is_named_for_a_secret(&self) -> bool {
        let numbers = self.value.split(|byte| !byte.is_ascii_digit()).filter(|run| !run.is_empty());
        let is_for_a_secret =
            |word| ends_with_one_of(word, &["password", "pwd", "token", "secret", "key"]);
        numbers.count() <= 1 && words_backwards(self.value).any(is_for_a_secret)
    }

    fn min_len(&self) -> usize {
        match (self.kind, self.syntax) {
            (NameKind::Vague, _) | (NameKind::Credential | NameKind::Token, Syntax::Adjacent) => 16,
            (NameKind::Credential | NameKind::Token, _) | (_, Syntax::Adjacent) => 8,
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
            || is_public_identifier(value)
            || is_regular_expression(value)
            || is_object(value)
            || is_list_of_rules(value)
            || value.ends_with(b":")
            || self.has_escaped_bytes()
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
        let is_password = self.kind >= NameKind::Password && self.syntax != Syntax::Adjacent;
        !self.is_literal()
            && (is_expression(self.value, self.following, self.syntax, is_password)
                || self.is_member_access())
    }

    /// Such as `settings.API_KEY`.
    fn is_member_access(&self) -> bool {
        let value = self.value;
        if !self.is_like_a_name() || !value.contains(&b'.') {
            return false;
        }
        if self.syntax == Syntax::Setting && has_digit(value) {
            return false;
        }
        // Rust has `pair.0`, and no language has `name.31`.
        let is_name = |name: &[u8]| match name {
            [b'0'..=b'9', _, ..] => false,
            _ => name.len() < 16 || !is_random(name),
        };
        value.split(|&byte| byte == b'.').all(is_name)
    }

    fn has_escaped_bytes(&self) -> bool {
        self.value.windows(2).any(|pair| pair == b"\\x" || pair == b"\\0")
    }

    /// With spaces it is mostly a prompt or a label, such as `Enter your password`.
    fn is_secret_with_spaces(&self) -> bool {
        let value = self.value;
        let is_setting = self.syntax == Syntax::Setting;
        let is_surely_a_value = match self.kind {
            NameKind::Vague | NameKind::Credential | NameKind::Token => return false,
            NameKind::Password => is_setting && !mentions(value, "password"),
            NameKind::Passphrase => {
                (is_setting || self.is_literal() && self.syntax != Syntax::Operand)
                    && !mentions(value, "passphrase")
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
            (NameKind::Vague, _) => false,
            (NameKind::Token, Syntax::Adjacent | Syntax::Operand) => false,
            (_, Syntax::Adjacent) if self.is_quoted && self.is_typical_password() => true,
            (NameKind::Credential, Syntax::Adjacent) => false,
            (NameKind::Credential, _) => {
                (self.is_literal() || self.syntax == Syntax::Setting) && self.is_typical_password()
            }
            (_, Syntax::Operand) => {
                let is_one_word = value.iter().all(u8::is_ascii_alphanumeric) && has_letter(value);
                let is_like_a_password =
                    is_one_word && digits > 0 && value.len() > 6 && !is_form_field(value);
                self.is_typical_password() || is_like_a_password
            }
            (_, Syntax::Adjacent) => {
                let ends_line = line_after(self.following, 0, 8).trim_ascii().len() <= 2;
                digits >= 2
                    && has_letter(value)
                    && !has_underscore
                    && ends_line
                    && !self.is_named_for_a_secret()
            }
            (_, Syntax::Setting | Syntax::Query) => self.is_value_of_setting(),
            (NameKind::Token, _) if self.is_literal() => {
                let is_constant = !has_lowercase(value) && has_underscore || value.contains(&b'$');
                has_letter(value)
                    && !is_constant
                    && (digits >= 3 || digits >= 1 && value.len() >= 12)
            }
            (NameKind::Token, _) => {
                has_letter(value)
                    && digits >= 3
                    && self.ends_expression()
                    && !has_underscore
                    && !self.is_named_for_a_secret()
            }
            _ if self.is_literal() => digits > 0 || self.is_password_without_digits(),
            _ => {
                let has_enough_digits = digits >= if self.ends_expression() { 1 } else { 3 };
                has_letter(value) && has_enough_digits && !has_underscore && !is_form_field(value)
            }
        }
    }

    /// Such as `Tangerine42` and `p4ss!word`, which no one would use as a name.
    fn is_typical_password(&self) -> bool {
        let value = self.value;
        let ends_in_number = matches!(value, [.., b'0'..=b'9', b'0'..=b'9'])
            && has_uppercase(value)
            && has_lowercase(value)
            && !self.is_named_for_a_secret();
        let has_symbol = has_any(value, b"!#$%&*@^") && has_digit(value) && has_letter(value);
        (ends_in_number || has_symbol) && !has_any(value, b"_./:{(")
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

fn is_form_field(value: &[u8]) -> bool {
    matches!(value, [name @ .., b'0'..=b'9'] if is_one_of(name, FORM_FIELDS))
}

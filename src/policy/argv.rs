//! Matches rules such as `pr list` or `config --list` against a program's arguments.
//!
//! Whether `--x y` is an option with a value, or an option and a word, only the program knows. So a
//! rule that forbids applies if it fits any reading, and one that permits must fit every reading.

use std::borrow::Cow;
use std::ffi::OsString;
use std::ops::Deref;

/// The options that are known to take the next argument, and known not to.
#[derive(Default)]
pub struct Syntax<'a> {
    pub value_flags: Vec<&'a str>,
    pub plain_flags: Vec<&'a str>,
}

pub struct Arguments<'a> {
    syntax: Syntax<'a>,
    tokens: Vec<Token<'a>>,
}

struct Token<'a> {
    text: Cow<'a, str>,
    role: Role,
    /// It may have another role: that of a value after an unknown option, or else of a word.
    doubtful: bool,
    may_be_word: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Word,
    Flag,
    Value,
}

impl<'a> Arguments<'a> {
    pub fn parse(args: &'a [OsString], syntax: Syntax<'a>) -> Self {
        let mut tokens = Vec::new();
        // Whether the previous argument takes this one as its value; `None` if nobody knows.
        let mut takes_value = Some(false);
        let mut only_words = false;
        let mut may_have_ended = false;
        for text in args.iter().map(|arg| arg.to_string_lossy()) {
            let doubtful = takes_value.is_none();
            let role = if takes_value == Some(true) {
                Role::Value
            } else if only_words || text.len() < 2 || !text.starts_with('-') {
                Role::Word
            } else {
                Role::Flag
            };
            let may_be_word = role == Role::Word || may_have_ended;
            // After an unknown option, `--` is its value in one reading and ends the options in another.
            may_have_ended |= role == Role::Flag && text == "--";
            only_words |= role == Role::Flag && text == "--" && !doubtful;
            takes_value = match role {
                // If this was a value after all, the next argument stands on its own.
                Role::Flag if doubtful => syntax.takes_value(&text).filter(|takes| !takes),
                Role::Flag => syntax.takes_value(&text),
                _ => Some(false),
            };
            let doubtful = doubtful || may_be_word && role != Role::Word;
            tokens.push(Token { text, role, doubtful, may_be_word });
        }
        Self { syntax, tokens }
    }

    /// Whether `rule` fits some reading of the arguments.
    pub fn may_match(&self, rule: &str) -> bool {
        let parts = Parts::of(rule);
        // reached[n]: in some reading, the words so far are exactly the rule's first n.
        let mut reached = vec![false; parts.words.len() + 1];
        reached[0] = true;
        for word in self.possible_words() {
            for n in (0..parts.words.len()).rev() {
                reached[n + 1] |= reached[n] && fits(parts.words[n], &word.text, false);
                reached[n] &= word.doubtful;
            }
        }
        rule == "*" || reached[parts.words.len()] && self.has_flags(&parts, false)
    }

    /// Whether `rule` fits every reading of the arguments.
    pub fn must_match(&self, rule: &str) -> bool {
        let mut tokens = self.tokens.iter();
        let verbatim = rule
            .split_whitespace()
            .all(|part| tokens.next().is_some_and(|t| fits(part, &t.text, true)));
        let parts = Parts::of(rule);
        let mut words = self.possible_words();
        let next_word_fits =
            |part: &&str| words.next().is_some_and(|w| !w.doubtful && fits(part, &w.text, true));
        // A wildcard in the rule must not pass for an option that swallows the next word.
        let in_step = rule
            .split_whitespace()
            .zip(&self.tokens)
            .all(|(part, t)| t.role != Role::Flag || part.starts_with('-'));
        rule == "*"
            || verbatim && in_step
            || !parts.words.is_empty()
                && parts.words.iter().all(next_word_fits)
                && self.has_flags(&parts, true)
    }

    /// The entry of `writes` that decides. One that starts with `!` is an exception to those before
    /// it, and must fit every reading.
    pub fn deciding_rule<'r, R: Deref<Target = str>>(&self, rules: &'r [R]) -> Option<&'r R> {
        let mut deciding: Option<&R> = None;
        for rule in rules {
            let is_write = deciding.is_some_and(|rule| !is_exception(rule));
            let overturns = match rule.strip_prefix('!') {
                Some(exception) => {
                    is_write && (self.must_match(exception) || self.has_options(exception))
                }
                None => !is_write && self.may_match(rule),
            };
            if overturns {
                deciding = Some(rule);
            }
        }
        deciding
    }

    /// Whether `rule` is options alone, and every reading has them.
    fn has_options(&self, rule: &str) -> bool {
        let parts = Parts::of(rule);
        parts.words.is_empty() && !parts.flags.is_empty() && self.has_flags(&parts, true)
    }

    fn has_flags(&self, parts: &Parts, certain: bool) -> bool {
        parts.flags.iter().all(|&(flag, value)| {
            (0..self.tokens.len()).any(|index| self.flag_at(index, flag, value, certain))
        })
    }

    /// Parts `args`, which were parsed, into the options that `is_wanted` picks and all the rest.
    /// What is known to be a value or an operand is never picked.
    pub fn take_options(
        &self,
        args: &[OsString],
        is_wanted: impl Fn(&str) -> bool,
    ) -> (Vec<String>, Vec<OsString>) {
        let mut taken = Vec::new();
        let mut rest = Vec::new();
        for (arg, token) in args.iter().zip(&self.tokens) {
            if token.role == Role::Flag && is_wanted(&token.text) {
                taken.push(token.text.to_string());
            } else {
                rest.push(arg.clone());
            }
        }
        (taken, rest)
    }

    /// The index of the first argument that may be a word.
    pub fn first_word(&self) -> Option<usize> {
        self.tokens.iter().position(|token| token.may_be_word)
    }

    /// The arguments that are not options, nor the value of one: in every reading, or in some.
    pub fn words(&self, certain: bool) -> impl Iterator<Item = &str> {
        self.possible_words()
            .filter(move |token| !(certain && token.doubtful))
            .map(|token| &*token.text)
    }

    fn possible_words(&self) -> impl Iterator<Item = &Token<'a>> {
        self.tokens.iter().filter(|token| token.may_be_word)
    }

    fn flag_at(&self, index: usize, flag: &str, value: Option<&str>, certain: bool) -> bool {
        let token = &self.tokens[index];
        if token.role != Role::Flag || certain && token.doubtful {
            return false;
        }
        let (name, joined) =
            token.text.split_once('=').map_or((&*token.text, None), |(n, v)| (n, Some(v)));
        let attached = if name == flag || !certain && self.syntax.could_spell(name, flag) {
            Some(joined)
        } else {
            self.syntax.in_cluster(&token.text, flag, certain)
        };
        let next = self.tokens.get(index + 1).map(|token| &*token.text);
        attached.is_some_and(|given| {
            value
                .is_none_or(|value| given.or(next).is_some_and(|given| fits(value, given, certain)))
        })
    }
}

impl Syntax<'_> {
    /// Whether the option takes the next argument; `None` if nobody knows.
    fn takes_value(&self, option: &str) -> Option<bool> {
        if self.value_flags.contains(&option) {
            return Some(true);
        }
        if self.plain_flags.contains(&option) || option == "--" {
            return Some(false);
        }
        if option.starts_with("--") {
            return option.contains('=').then_some(false);
        }
        // A cluster such as `-sSd`, or `-XPOST` with its value attached.
        for (at, letter) in option.char_indices().skip(1) {
            let short = format!("-{letter}");
            if self.value_flags.contains(&&*short) {
                return Some(at + letter.len_utf8() == option.len());
            }
            if !self.plain_flags.contains(&&*short) {
                return None;
            }
        }
        Some(false)
    }

    /// Many programs accept a long option cut short, or with one dash for two.
    fn could_spell(&self, given: &str, flag: &str) -> bool {
        let start = given.trim_start_matches('-');
        let whole = flag.trim_start_matches('-');
        let known = self.value_flags.contains(&given) || self.plain_flags.contains(&given);
        whole.len() > 1
            && (start == whole
                || given.starts_with("--")
                    && !known
                    && !start.is_empty()
                    && whole.starts_with(start))
    }

    /// Finds a short option in a cluster such as `-zl` or `-XPOST`, with the value attached to it.
    /// It is `certain` only after letters that are known to take no value.
    fn in_cluster<'t>(
        &self,
        cluster: &'t str,
        flag: &str,
        certain: bool,
    ) -> Option<Option<&'t str>> {
        for (at, letter) in
            cluster.char_indices().skip(1).take_while(|(_, c)| *c != '-' && *c != '=')
        {
            let short = format!("-{letter}");
            if short == flag {
                return Some(
                    Some(&cluster[at + letter.len_utf8()..]).filter(|rest| !rest.is_empty()),
                );
            }
            if self.value_flags.contains(&&*short)
                || certain && !self.plain_flags.contains(&&*short)
            {
                break;
            }
        }
        None
    }
}

/// A rule's leading words, and its options. A word after an option is that option's value.
struct Parts<'r> {
    words: Vec<&'r str>,
    flags: Vec<(&'r str, Option<&'r str>)>,
}

impl<'r> Parts<'r> {
    fn of(rule: &'r str) -> Self {
        let mut parts = Self { words: Vec::new(), flags: Vec::new() };
        for part in rule.split_whitespace() {
            match parts.flags.last_mut() {
                _ if part.len() > 1 && part.starts_with('-') => {
                    parts.flags.push(
                        part.split_once('=')
                            .map_or((part, None), |(flag, value)| (flag, Some(value))),
                    );
                }
                Some((_, value @ None)) => *value = Some(part),
                _ => parts.words.push(part),
            }
        }
        parts
    }
}

pub fn is_exception(rule: &str) -> bool {
    rule.starts_with('!')
}

pub fn has_words(rule: &str) -> bool {
    !Parts::of(rule).words.is_empty()
}

/// A part of a rule is one or more patterns with `|` between them.
fn fits(part: &str, text: &str, case_sensitive: bool) -> bool {
    let options = glob::MatchOptions { case_sensitive, ..glob::MatchOptions::new() };
    part.split('|')
        .any(|one| glob::Pattern::new(one).is_ok_and(|pattern| pattern.matches_with(text, options)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_forbids_any_reading_and_permits_only_all() {
        let cases = [
            // rule, arguments, may match, must match
            ("pr list", "pr list --limit 3", true, true),
            ("pr list", "pr listing", false, false),
            ("pr list", "pr", false, false),
            ("pr list", "issue pr list", false, false),
            ("pr list", "-C dir pr list", true, true),
            ("pr list", "-Cdir --quiet --x=y pr list", true, true),
            ("pr list", "--unknown pr list", true, false),
            ("pr list", "--unknown x pr list", true, false),
            ("pr list", "--unknown -C pr list", true, false),
            ("pr list", "pr --unknown -- -Cdir list", true, false),
            ("config --get", "config --unknown -- --get x", true, false),
            ("push * main", "push --unknown -- -C main", true, false),
            ("list", "-C list delete", false, false),
            ("* list", "--repo list delete", false, false),
            ("config -l", "-C dir config -zl", true, false),
            ("config --list", "config --li", true, false),
            ("config --get", "config --global=1 --get x", true, true),
            ("config --get", "config --file --get x", true, false),
            ("--hostname", "api --hostname=x", true, false),
            ("--hostname", "api -hostname x", true, false),
            ("--hostname", "api --hostnames", false, false),
            ("--hostname", "api -- --hostname", false, false),
            ("--hostname", "api --body -- --hostname", true, false),
            ("--hostname", "api -C --hostname", false, false),
            ("-l", "-Cl", false, false),
            ("api -X DELETE", "api -Xdelete", true, false),
            ("api --method=DELETE", "api x --method DELETE", true, true),
            ("api -X DELETE", "api -X GET", false, false),
            ("get a|b*", "get bee", true, true),
            ("--version", "--version", true, true),
            ("--version", "delete --version", true, false),
            ("*", "", true, true),
        ];
        for (rule, line, may, must) in cases {
            let args: Vec<OsString> = line.split_whitespace().map(Into::into).collect();
            let parsed = Arguments::parse(
                &args,
                Syntax { value_flags: vec!["-C"], plain_flags: vec!["--quiet"] },
            );
            assert_eq!(
                (parsed.may_match(rule), parsed.must_match(rule)),
                (may, must),
                "{rule:?} on {line:?}"
            );
        }
    }
}

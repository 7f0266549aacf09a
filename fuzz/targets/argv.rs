//! Argv matching, against a plain reader that tries each way in which a program could parse.
//! The input is a rule, and then an argument a line.
#![no_main]

use std::ffi::OsString;

use wardsh::policy::argv::{Arguments, Syntax};

const VALUE_FLAGS: [&str; 2] = ["-C", "--repo"];
const PLAIN_FLAGS: [&str; 2] = ["-q", "--quiet"];
const MAX_ARGUMENTS: usize = 7;

/// The words, and the options with no value attached, that a program sees. Bit n of `choices` says
/// whether argument n takes the next one, should it be an unknown option.
fn reading<'a>(args: &[&'a str], choices: u32) -> (Vec<&'a str>, Vec<&'a str>) {
    let (mut words, mut options, mut rest) = (Vec::new(), Vec::new(), args.iter().enumerate());
    while let Some((index, &arg)) = rest.next() {
        if arg == "--" {
            words.extend(rest.by_ref().map(|(_, arg)| arg));
        } else if arg == "-" || !arg.starts_with('-') {
            words.push(arg);
        } else {
            options.push(arg);
            let is_whole = PLAIN_FLAGS.contains(&arg)
                || arg.starts_with("-C")
                || arg.starts_with("--") && arg.contains('=');
            if VALUE_FLAGS.contains(&arg) || !is_whole && choices >> index & 1 == 1 {
                rest.next();
            }
        }
    }
    (words, options)
}

/// A short option may also start a cluster, or follow the plain `-q` in one.
fn spells(given: &str, flag: &str) -> bool {
    let mut letters = given.chars().skip(1).filter(|&letter| letter != 'q' || flag == "-q");
    given.split('=').next() == Some(flag)
        || flag.len() == 2 && letters.next() == flag.chars().last()
}

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.split('\n');
    let (rule, args) = (lines.next().unwrap(), Vec::from_iter(lines.take(MAX_ARGUMENTS)));
    // The registry refuses an empty rule. Rules are the operator's, and many stars are slow.
    if rule.trim().is_empty() || rule.matches('*').count() > 3 {
        return;
    }
    let owned: Vec<OsString> = args.iter().map(Into::into).collect();
    let syntax = Syntax { value_flags: VALUE_FLAGS.into(), plain_flags: PLAIN_FLAGS.into() };
    let parsed = Arguments::parse(&owned, syntax);
    let (may, must) = (parsed.may_match(rule), parsed.must_match(rule));

    // The reader knows rules of plain words followed by plain options.
    let parts: Vec<_> = rule.split_whitespace().collect();
    let (leading, flags) = parts.split_at(parts.iter().take_while(|p| !p.starts_with('-')).count());
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric());
    if !leading.iter().all(|word| is_name(word))
        || !flags.iter().all(|flag| flag.starts_with('-') && is_name(flag.trim_start_matches('-')))
    {
        return;
    }
    assert!(may || !must, "it permits what it would not forbid");
    for choices in 0..1 << args.len() {
        let (words, options) = reading(&args, choices);
        let has = |flag: &&str| options.iter().any(|given| spells(given, flag));
        let fits = words.starts_with(leading) && flags.iter().all(has);
        assert!(may || !fits, "it does not forbid the reading {words:?} {options:?}");
        // Arguments that start with the very rule are the operator's own word on how they parse.
        assert!(fits || !must || args.starts_with(&parts), "it permits {words:?} {options:?}");
    }
});

//! A credential's file gives the value that its format's usual parsers give, or an error.

use crate::rig::*;

const ONE: &str = "{ env = 'V' }";
const PROFILE: &str = "{ fields = { V = 'id', T = 'token?' } }";

/// `t` gets the credential of `~/file`, which has the further `keys`.
fn using(keys: &str, inject: &str) -> Rig {
    Rig::with(&format!(
        "[credentials.c]\nfile = '~/file'\n{keys}\n[tools.t]\nprogram = 'sh'\nargs = ['-c']\n\
         runs = ['@core']\nreads = '*'\ncredential = 'c'\ninject = {inject}"
    ))
}

/// In the files and the values, `@` stands for a secret. A value of `T` follows that of `V`.
#[track_caller]
fn assert_gives(rig: &Rig, cases: &[(&str, &str)]) {
    for (file, value) in cases {
        rig.write("../home/file", file.replace('@', &rig.canary));
        let seen = rig.run(&["t", "printf %s \"$V${T+,$T}\" | perl -CS -0777 -pe '$_ = reverse'"]);
        assert_eq!(seen.code, 0, "{file:?}: {seen:?}");
        assert_eq!(reversed(&seen.out).replace(&rig.canary, "@"), *value, "{file:?}");
    }
}

#[track_caller]
fn assert_refuses(rig: &Rig, cases: &[(&str, &str)]) {
    for (file, cause) in cases {
        rig.write("../home/file", file.replace('@', &rig.canary));
        let ran = rig.run(&["t", "echo ran"]).says(125, cause).lacks(&rig.canary);
        assert!(ran.out.is_empty() && !ran.err.contains("REDACTED"), "{ran:?}");
    }
}

#[test]
fn dotenv_gives_what_python_dotenv_and_node_agree_on() {
    assert_gives(
        &using("key = 'K'", ONE),
        &[
            ("K=\" @ \"", " @ "),
            (r#"K="@\n""#, "@\n"),
            (r#"K="@\$\d""#, r"@\$\d"),
            ("export\tK=@", "@"),
            ("  export  K = @\u{a0}  # note", "@"),
            ("K='@ #1'# note", "@ #1"),
            ("K=@$HOME=${", "@$HOME=${"),
            ("# K=old\nK=first\nK=@\nKK=other\nk=other", "@"),
            ("\u{feff}K=@\r\nJ=1\r\n", "@"),
            ("J=1\rK=@\rL=2\r", "@"),
            ("K=\"@\r\n[two]\"\r\nJ='x\r\nK=inside'\r\n", "@\n[two]"),
            ("nonsense\nJ=${UNSET}\nK=@", "@"),
        ],
    );
}

#[test]
fn where_they_disagree_dotenv_gives_what_the_docs_say() {
    assert_gives(
        &using("key = 'K'", ONE),
        &[
            ("K=@#1", "@#1"),
            (r"K='@\'c\\d\n'", r"@'c\d\n"),
            (r#"K="@\"\t\\n""#, "@\"\t\\n"),
            ("P=@\nK=${P}x\nP=later", "@x"),
            ("P=@\nQ=\"<${P:-other}>\"\nK=${Q}${P}", "<@>@"),
            ("P=1\nK='@${P}'", "@${P}"),
            ("K=`@ \"'`", "@ \"'"),
            ("K: @=", "@="),
            ("J=\"open\nK=@\nL=\"x\"", "@"),
        ],
    );
    let npmrc = using("key = '//npm.invalid/:_authToken'", ONE);
    assert_gives(&npmrc, &[("//npm.invalid/:_authToken=@\n", "@")]);
}

#[test]
fn json_gives_its_strings_and_digits_whole() {
    assert_gives(
        &using("key = 'K'", ONE),
        &[
            (r#"{"K":12345678901234567890123}"#, "12345678901234567890123"),
            (r#"{"K":1.50}"#, "1.50"),
            (r#"{"K":" @\/\ud83d\ude00\n"}"#, " @/😀\n"),
            ("// note\n{ /* K */ \"K\": \"old\", \"K\": \"@\", }", "@"),
        ],
    );
    assert_gives(&using("key = '1.a.K'", ONE), &[(r#"[{}, {"a": {"K": "@"}}]"#, "@")]);
    assert_gives(
        &using("key = 'a'", PROFILE),
        &[
            (r#"{"a": {"id": "@", "token": null}, "token": "outer"}"#, "@"),
            (r#"{"a": "{\"id\": \"@\", \"token\": \"t\"}"}"#, "@,t"),
        ],
    );
}

#[test]
fn ini_gives_a_value_in_each_of_its_spellings() {
    assert_gives(
        &using("key = 'K'", ONE),
        &[
            ("[default]\nK: @=", "@="),
            ("; note\r\n[default] ; note\r\n\tk=@:%${P}\r\n\tJ=1\r\n", "@:%${P}"),
            ("[default]\nK = @\n  two\n# note\n\n  three\n\nJ = 1", "@\ntwo\n\nthree"),
            ("[default]\nK = @\ns3 =\n  K = nested", "@"),
            ("[client]\nskip-ssl\nK = \"@ #1\" ; note", "@ #1"),
            ("[client]\nK = #@;1 # note", "#@;1"),
            ("[default]\nK = '@\nJ = 'x'", "'@"),
        ],
    );
}

#[test]
fn ini_gives_one_section_and_never_a_mix() {
    let both = "[default]\nid = d@\ntoken = t\n[prod]\nid = p@\n";
    assert_gives(
        &using("", PROFILE),
        &[
            (both, "d@,t"),
            ("[prod]\nid = p\ntoken = t\n[default]\nid = @\n", "@"),
            ("token = t\n[default]\nid = @\n", "@"),
            ("id = @\n[prod]\nid = p\ntoken = t\n", "@"),
            ("[DEFAULT]\nid = @\n[prod]\ntoken = t\n", "@"),
            ("[only]\nid = @\n", "@"),
        ],
    );
    let config = "[DEFAULT]\ntoken = t\n[profile prod]\nid = p@\n[profile prod2]\nid = x";
    for rig in [
        using("section = 'prod'", PROFILE),
        using("key = 'prod'", PROFILE),
        using("", "{ fields = { V = 'prod.id', T = 'token?' } }"),
        using("section = 'prod'\nkey = 'id'", ONE),
        using("key = 'prod.id'", ONE),
    ] {
        assert_gives(&rig, &[(both, "p@"), (config, "p@")]);
    }
    assert_gives(
        &using("key = 'a.b.c'", ONE),
        &[
            ("[a]\nb.c = @\n[z]", "@"),
            ("[a.b]\nc = @\n[z]", "@"),
            ("[a]\n[default]\na.b.c = @", "@"),
        ],
    );
}

#[test]
fn an_error_names_the_cause_and_quotes_nothing() {
    let doubling = format!("K=@\n{}", "K=${K}${K}\n".repeat(15));
    assert_refuses(
        &using("key = 'K'", ONE),
        &[
            ("@=1", "it has no key K"),
            ("K=old\nK=\"@", "key K on line 2 has a quote that is not closed"),
            ("K=\"@\"x", "text after its closing quote"),
            ("K= # @", "key K is empty"),
            ("K=${@}x", "no earlier line"),
            ("K=${MAIN_TOKEN:-x}", "no earlier line"),
            (&doubling, "expand to over 1 MiB"),
            ("one:\n  K: @\ntwo:\n  K: x", "YAML"),
            ("{\"K\":\n@}", "not valid JSON, at line 2"),
            (r#"{"K": "@\ud83d"}"#, "not valid JSON"),
            (&format!("{{\"K\":{}", "[".repeat(100_000)), "not valid JSON"),
            (r#"{"K": {"@": 1}}"#, "neither a string nor a number"),
            ("[@]\nK=1\n[b]\nK=2", "several sections and no [default]"),
            ("[default]\nJ=1\n[@]\nK=2", "section on line 1 has no key K"),
            ("[default]\nJ=1\n[@\nK=2", "header on line 3 is malformed"),
            ("[default]\nK=@\n[default]\nJ=1", "[default] twice, on lines 1 and 3"),
            ("[default]\nK=@\nK=2", "key K twice"),
        ],
    );
    assert_refuses(
        &using("section = 'prod'", PROFILE),
        &[("[default]\nid=@", "no section [prod]"), ("id=@", "not INI text")],
    );
    assert_refuses(&using("", PROFILE), &[("id=1\ntoken='@", "not closed")]);
    let swapped = using("key = 'K'", "{ env = 'V', placeholder = true }\nnetwork = ['a.invalid']");
    assert_refuses(&swapped, &[("K='@ '", "ends with a space")]);
}

#[test]
fn a_section_that_would_do_nothing_is_an_error_in_the_registry() {
    using("section = 'prod'\nkey = 'K'", ONE).sh("true").ok();
    using("section = 'prod'", ONE).sh("true").says(125, "add a `key`");
    using("section = '[prod]'", PROFILE).sh("true").says(125, "without the brackets");
    let variables = Rig::with("[credentials.c]\nenv = ['A', 'B']\nsection = 'prod'");
    variables.sh("true").says(125, "has no sections");
}

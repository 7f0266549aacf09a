//! Every secret here is drawn from a seeded generator, so the source holds none.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestRng};
use regex::bytes::Regex;

use super::heuristics::token_samples;
use super::known::{Hint, KnownSecrets};
use super::numbers::MAX_VALUES;
use super::redactor::{LOOKAHEAD, Redactor, WINDOW};
use super::rules::Rules;
use crate::credential::Value;

const ALNUM: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

struct Dice(TestRng);

impl Dice {
    fn new() -> Self {
        Self(TestRng::deterministic_rng(RngAlgorithm::ChaCha))
    }

    fn pick(&mut self, alphabet: &[u8]) -> u8 {
        alphabet[self.0.random_range(0..alphabet.len())]
    }

    fn text(&mut self, alphabet: &[u8], length: usize) -> String {
        (0..length).map(|_| char::from(self.pick(alphabet))).collect()
    }

    fn pem(&mut self, label: &str) -> String {
        let lines: Vec<_> =
            [64, 64, 64, 20].iter().map(|&length| self.text(ALNUM, length)).collect();
        format!("-----BEGIN {label}-----\n{}\n-----END {label}-----", lines.join("\n"))
    }
}

fn holding(values: &[&str]) -> Arc<KnownSecrets> {
    let mut held = KnownSecrets::default();
    values
        .iter()
        .for_each(|value| assert!(held.add("held", &Value::new(value.as_bytes().to_vec()))));
    Arc::new(held)
}

fn redact(held: &Arc<KnownSecrets>, text: &str) -> String {
    String::from_utf8(
        Redactor::new(Rules::default(), held.clone()).finish(text.as_bytes()).into_bytes(),
    )
    .unwrap()
}

#[track_caller]
fn assert_masked(held: &Arc<KnownSecrets>, form: &str) {
    let out = redact(held, &format!("before {form} after\n"));
    let left = out.replace("[REDACTED:held]", "");
    let longest = left["before ".len()..]
        .split(|c: char| !c.is_alphanumeric())
        .map(str::len)
        .max()
        .unwrap_or(0);
    assert!(
        out.starts_with("before ") && out.ends_with(" after\n") && left != out && longest < 8,
        "{form:?} gave {out:?}"
    );
}

#[test]
fn a_held_value_is_masked_in_every_form() {
    let mut dice = Dice::new();
    for round in 0..60 {
        let symbols = ["/", "+", "&", "<", "\"", "'", "\\", "$", " ", "é", "%", "~?>"];
        let value = match round % 3 {
            0 => dice.text(ALNUM, 24 + round),
            1 => format!("key_{}", dice.text(b"0123456789abcdef", 32)),
            _ => {
                symbols
                    .iter()
                    .map(|symbol| dice.text(ALNUM, 1 + round % 7) + symbol)
                    .collect::<String>()
                    + "end"
            }
        };
        let held = holding(&[&value]);
        let json = serde_json::to_string(&value).unwrap();
        let middle = (value.len() / 2..).find(|&at| value.is_char_boundary(at)).unwrap();
        let percent =
            percent_encoding::utf8_percent_encode(&value, percent_encoding::NON_ALPHANUMERIC)
                .to_string();
        let mut forms = vec![
            value.clone(),
            hex::encode(&value),
            hex::encode_upper(&value),
            percent.replace("%20", "+"),
            percent.replace('%', "%25"),
            percent,
            json.replace('/', "\\/").replace('é', "\\u00e9").replace('<', "\\u003c"),
            serde_json::to_string(&json).unwrap(),
            value.replace('\'', "'\\''"),
            value.replace('\'', "'\"'\"'"),
            value
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('"', "&quot;")
                .replace('\'', "&#x27;"),
            value.chars().map(|c| format!("\x1b[1;31m{c}\x1b[m")).collect(),
        ];
        if round % 3 != 2 {
            forms.extend([
                format!("{}\n  {}", &value[..middle], &value[middle..]),
                format!("{}...", &value[..18]),
                value[middle..].to_owned(),
            ]);
        }
        for before in ["", "a", "ab"] {
            let wrapped = STANDARD.encode(format!("{before}{value}\n"));
            forms.extend([
                URL_SAFE_NO_PAD.encode(format!("{before}{value}")),
                format!("{}\r\n{}", &wrapped[..28], &wrapped[28..]),
                wrapped,
            ]);
        }
        forms.iter().for_each(|form| assert_masked(&held, form));
        let in_json = redact(&held, &format!("{{\"a\":{json},\"b\":1}}"));
        assert_eq!(in_json, "{\"a\":\"[REDACTED:held]\",\"b\":1}");
    }
}

/// Lines of 16 bytes, as xxd, hexdump -C, od -tx1 and openssl print them.
fn dumps(bytes: &[u8]) -> [String; 4] {
    let mut dumps: [String; 4] = Default::default();
    for (offset, line) in (0..).step_by(16).zip(bytes.chunks(16)) {
        let groups = |size: usize, part: &[u8], separator: &str| {
            part.chunks(size).map(hex::encode).collect::<Vec<_>>().join(separator)
        };
        let (left, right) = line.split_at(line.len().min(8));
        let left = groups(1, left, " ");
        let right = groups(1, right, " ");
        let column = String::from_utf8_lossy(line);
        dumps[0] += &format!("{offset:08x}: {:39}  {column}\n", groups(2, line, " "));
        dumps[1] += &format!("{offset:08x}  {left:23}  {right:23}  |{column}|\n");
        dumps[2] += &format!("{offset:07o} {}\n", groups(1, line, " "));
        dumps[3] += &format!("    {}:\n", groups(1, line, ":").to_uppercase());
    }
    dumps
}

#[test]
fn a_hex_dump_shows_less_than_one_block_of_a_held_value() {
    let mut dice = Dice::new();
    for (value, block) in [(dice.text(ALNUM, 40), 8), (dice.text(b"0123456789abcdef", 40), 12)] {
        let held = holding(&[&value]);
        for (before, after) in (0..16).flat_map(|before| [(before, 0), (before, 32)]) {
            let [real, other] = [&*value, &"?".repeat(40)].map(|middle| {
                dumps(format!("{}{middle}{}", ".".repeat(before), ".".repeat(after)).as_bytes())
            });
            for (real, other) in real.iter().zip(other) {
                let out = redact(&held, real);
                // A line's start and end, around its masks, must not depend on the value.
                for (out, other) in
                    out.lines().zip(other.lines()).skip(usize::from(16 - before < block))
                {
                    let mut kept = out.split("[REDACTED:held]");
                    assert!(other.starts_with(kept.next().unwrap()), "{out}");
                    assert!(kept.all(|part| other.contains(part)), "{out}");
                }
                assert!(after == 0 || out.lines().last() == real.lines().last(), "{out}");
                let mut redactor = Redactor::new(Rules::default(), held.clone());
                let by_line = real
                    .split_inclusive('\n')
                    .flat_map(|line| redactor.push(line.as_bytes()).into_bytes());
                assert!(by_line.eq(out.bytes()));
            }
        }
    }
}

#[test]
fn a_short_line_of_hex_does_not_make_a_dump_with_the_next() {
    let value = Dice::new().text(ALNUM, 40);
    let spaced = |part: &str| part.bytes().map(|byte| format!("{byte:02x} ")).collect::<String>();
    let text = format!("{}\n{}\n", spaced(&value[..5]).trim_end(), spaced(&value[5..12]));
    let mut redactor = Redactor::new(Rules::default(), holding(&[&value]));
    let by_line =
        text.split_inclusive('\n').flat_map(|line| redactor.push(line.as_bytes()).into_bytes());
    assert!(by_line.eq(redact(&holding(&[&value]), &text).bytes()));
}

#[test]
fn a_docker_login_is_masked_in_its_file_and_in_a_kubernetes_secret() {
    let login = STANDARD.encode("ci:mango");
    let none = holding(&[]);
    let file = serde_json::json!({ "auths": { "registry.example.com": { "auth": login } } });
    let pretty = format!("{file:#}");
    for text in [file.to_string(), pretty.replace("  ", "\t"), pretty.replace("  ", "    "), pretty]
    {
        assert_eq!(redact(&none, &text), text.replace(&login, "[REDACTED:secret]"));
        let secret = format!("  .dockerconfigjson: {}\n", STANDARD.encode(text));
        assert_eq!(redact(&none, &secret), "  .dockerconfigjson: [REDACTED:docker]\n");
    }
}

#[test]
fn only_the_secret_parts_of_a_held_value_are_masked() {
    let mut dice = Dice::new();
    let secret = dice.text(ALNUM, 24);
    let key = dice.pem("EC PRIVATE KEY");
    let whole_and_open = [
        (
            format!(
                "{{\"type\": \"service_account\", \"auth\": {{\"client_secret\": \"{secret}\"}}}}"
            ),
            "\"type\": \"service_account\"",
        ),
        (
            format!("postgres://billing:{secret}@db.internal.example:5432/billing"),
            "postgres://db.internal.example:5432/billing",
        ),
        (
            format!("apiVersion: v1\nusers:\n- name: production-cluster\n  token: {secret}\n"),
            "apiVersion: v1 production-cluster",
        ),
        (
            format!("db.example.com:25060:warehouse:billing:{secret}"),
            "db.example.com:25060:warehouse",
        ),
        (
            format!("# production\nlocalhost:*:*:a:x\ndb.example.com:5432:*:billing:{secret}\n"),
            "db.example.com",
        ),
        (
            format!(
                "{{\"auths\": {{\"example.com\": {{\"auth\": \"{}\"}}}}}}",
                STANDARD.encode(format!("release-robot:{secret}"))
            ),
            "release-robot",
        ),
        (format!("github_pat_{secret}"), "github_pat_"),
    ];
    for (value, open) in whole_and_open {
        let held = holding(&[&value]);
        assert_masked(&held, &secret);
        assert_eq!(redact(&held, open), open);
    }
    key.lines()
        .filter(|line| !line.starts_with('-'))
        .for_each(|line| assert_masked(&holding(&[&key]), line));
    assert_masked(&holding(&[&secret[4..16], &secret]), &secret);
}

#[test]
fn a_value_that_is_too_short_or_common_is_reported_and_not_held() {
    for value in ["", "a1b2c3", "password", "Production", "aaaaaaaaaaaa"] {
        let mut held = KnownSecrets::default();
        assert!(!held.add("weak", &Value::new(value.into())));
        assert_eq!(redact(&Arc::new(held), value), value);
    }
}

/// The attack from the design: extend a known start by the one character that changes the output.
#[test]
fn guessing_gains_nothing() {
    let mut dice = Dice::new();
    let value = format!("acme_live_{}", dice.text(ALNUM, 40));
    let held = holding(&[&value]);
    let encoders: [fn(&str) -> String; 4] = [
        str::to_owned,
        |text| hex::encode(text),
        |text| STANDARD.encode(text),
        |text| STANDARD.encode(format!("x{text}")),
    ];
    let mut telling = Vec::new();
    for known in "acme_live_".len()..value.len() {
        for (encode, skip) in encoders
            .iter()
            .flat_map(|encode| (0..known).map(move |skip| (encode, skip)))
            .filter(|(_, skip)| *skip == 0 || known - skip < 12)
        {
            let outcome = |next: u8| {
                let guess = encode(&format!("{}{}", &value[skip..known], char::from(next)));
                let mut redactor = Redactor::new(Rules::default(), held.clone());
                // What is held back, and how much of the guess is left.
                (
                    redactor.push(guess.as_bytes()).into_bytes().len(),
                    redactor.finish(b"\n").into_bytes().len(),
                )
            };
            let right = value.as_bytes()[known];
            if outcome(right) != outcome(if right < b'a' { b'z' } else { b'0' }) {
                telling.push(known);
            }
        }
    }
    telling.dedup();
    // A guess tells only when it completes a block, and the next block starts from nothing.
    assert_eq!(telling, [17, 25, 33, 41, 49]);
}

#[test]
fn every_token_pattern_is_masked_under_its_name() {
    let mut dice = Dice::new();
    let none = holding(&[]);
    let samples = token_samples(|alphabet| dice.pick(alphabet));
    assert!(
        samples.iter().map(|(name, _)| name).collect::<std::collections::BTreeSet<_>>().len()
            >= 100
    );
    for (name, token) in samples {
        let token = String::from_utf8(token).unwrap();
        for (before, after) in [
            ("", ""),
            ("{\"a\":\"x\\n", "\"}"),
            ("see `", "`."),
            ("\x1b[33m", "\x1b[0m"),
            ("?q=a%20", "&b"),
        ] {
            let out = redact(&none, &format!("{before}{token}{after}"));
            assert!(
                out.starts_with(before) && out.ends_with(&format!("[REDACTED:{name}]{after}")),
                "{token} gave {out}"
            );
        }
    }
}

/// `§` is a random value, and `¶` a password that a person chose.
const SECRETS: &[&str] = &[
    "DB_PASSWORD=¶",
    "define( 'DB_PASSWORD', '¶' );\ncifs user=a,password=¶,uid=1",
    "\"API_KEY\" = \"§\" -> \"§\"\nUnseal Key 1: §\n.bearer_auth(\"§\")\nThe password is `¶`, I think",
    "ID:ops,PW:¶\nLDAPPASS: ¶\nrootpw ¶\ndbpwd=¶\nsmtp_psw = '¶'\nAPITOKEN=§\nWASABIKEY=§",
    "login/password: ops/¶\nuser:ops/password:¶",
    "{pass: '¶', password_confirmation: '¶', passwordForAdmin: '§'}",
    "svc_credential = \"¶\"\nAUTH_SALT = '§'\nWEATHER_API=§\nkey = \"§\"",
    "SECRET = os.environ.get(\"SECRET\") or \"§\"\nconst pwd = config.db ?? '¶';",
    "connect(process.env.DB_PASSWORD||\"¶\", getenv(\"DB_PASSWORD\", \"¶\"))",
    "run ${DB_PASSWORD:-¶}\nconfig(\"DB_PASSWORD\", default=\"¶\")",
    "let password = env::var(\"X\").unwrap_or(\"¶\".into());\ntoken = SecretStr(\"§\")",
    "if password != \"¶\":\nif (token === '§') {\nif (\"¶\".equals(password)) {",
    "if (password.equals(\"¶\") || !strcmp(pwd, \"¶\") || \"§\" == api_key)",
    "token = (\"§\"\n    \"§\")\nsecret = \"§\" +\n  \"§\" + \"§\";\napi_key = '§' \\\n  '§'",
    "password = (\n    \"¶\"\n)\ntoken = \"\"\"\n§\n§\"\"\"\nsecret = \"§\\\n§\"",
    "variable \"db_password\" {\n  default = \"¶\"\n}",
    "{\"d\":\"§\",\"kty\":\"EC\",\"x\":\"f83OJ3D2xF1Bg8vub9tLe1gHMzV76e8Tus9uPHvRVEU\"}",
    "{\n  \"kty\": \"RSA\",\n  \"dq\": \"§\",\n  'k': '§'\n}",
    "apiVersion: v1\ndata:\n  a: §\n  b.txt: §\nkind: Secret\nmetadata:\n  name: shop",
    "+kind: Secret\n+metadata:\n+  name: shop\n+stringData:\n+  a: \"¶\"\n+  b: ¶\n+type: Opaque",
    "{\n    \"apiVersion\": \"v1\",\n    \"data\": {\n        \"a\": \"§\"\n    },\n    \"kind\": \"Secret\"\n}",
    "{\"apiVersion\":\"v1\",\"data\":{\"a\":\"§\",\"b\":\"§\"},\"kind\":\"Secret\"}",
    "--- a/.env\n+++ /dev/null\n@@ -1,4 +0,0 @@\n-PORT=3000\n-SHOP=§\n-PIN_KEY='¶'\n-HOOK=https://a.example/§\n\ndiff",
    "HEAD~2:api/.env.local:3:SHOP=§",
    "DEPLOY_HOOK_URL=https://hooks.example.com/catch/§/",
    "password=¶\nlogin as ops with ¶ failed",
    "SMTP_PW=¶ GITHUB_PAT=§ DB_CREDS=§",
    "API key: §",
    "The temporary password is §",
    "| api_key | § | active |",
    "API_TOKEN ?= §\nAPI_TOKEN ::= §",
    "var apiKey string = \"§\"",
    "const API_KEY: &'static str = \"§\";",
    "client.setPassword(\"¶\");",
    "{\n  \"name\": \"DB_PASSWORD\",\n  \"value\": \"¶\"\n}",
    "password =\n    \"¶\";",
    "<key>APIKey</key>\n<string>§</string>",
    "<token>\n  §\n</token>",
    "<password><![CDATA[¶]]></password>",
    "Uid=sa;Pwd={§};Encrypt=yes",
    "jdbc:oracle:thin:scott/¶@db.example.com:1521/shop",
    "\"postgres:\\/\\/app:§@db.example.com\\/shop\"",
    "https://example.com/f?a=1&amp;sig=§&amp;b=2",
    "\"https://example.com/f?a=1\\u0026X-Goog-Signature=§\\u0026b=2\"",
    "[\"app\", \"--password\", \"¶\", \"-v\"]",
    "keytool -storepass ¶ -list",
    "sqlcmd -U sa -P ¶ -Q x",
    "curl -su deploy:¶ -b 'sid=§' \\\n  -u deploy:§",
    "Set-Cookie: sid=\"§\"; Path=/",
    "export API_TOKEN=\"§\"",
    "+SESSION_SECRET=§",
    "  password: ¶ # note",
    "- name: DB_PASSWORD\n  value: \"¶\"",
    "token: |\n  §",
    "{\"clientSecret\":\"§\",\"n\":1}",
    "{\"log\":\"{\\\"api_key\\\":\\\"§\\\"}\"}",
    "{\"name\": \"API_KEY\", \"value\": \"§\"}",
    "api_key = §",
    "api_key: str = '§'",
    "define('DB_PASSWORD', '§');",
    "<password>¶</password>",
    "<add key=\"ApiKey\" value=\"§\" />",
    "Server=db;Password=¶;Encrypt=True",
    "worker --password ¶ --queue mail",
    "aws configure set aws_secret_access_key §",
    "mysql -u root -p¶ shop",
    "curl -s -u deploy:¶ https://example.com",
    "docker login -u ci -p § registry",
    "CREATE USER a IDENTIFIED BY '¶';",
    "redis://:¶@cache:6379/0",
    "mongodb+srv://app:¶@a.example.net/shop?w=1",
    "app:¶@tcp(db:3306)/shop",
    "db.example.com:5432:shop:app:¶\n*:*:*:postgres:§\n10.0.0.2:6432:*:app:¶",
    "{\"file\": \"a:5432:*:app:¶\\nb:5432:*:app:¶\\n\"}",
    "echo \"localhost:5433:*:app:¶\" > ~/.pgpass",
    "https://§@example.com/repo.git",
    "https://example.com/f?expires=1&X-Amz-Signature=§&a=b",
    "https://example.com/f?sv=1&sig=§",
    "Authorization: Basic §",
    "{'Authorization': 'token §'}",
    "sent Bearer §.",
    "Cookie: theme=dark; sid=§",
    "\x1b[34m\"password\"\x1b[0m: \x1b[32m\"¶\"\x1b[0m",
];

#[test]
fn an_unknown_secret_is_masked_and_nothing_around_it() {
    let mut dice = Dice::new();
    let none = holding(&[]);
    let mask = Regex::new(r"\[REDACTED:[a-z-]+(#\d+)?\]").unwrap();
    for template in SECRETS {
        let out = redact(
            &none,
            &template.replace('§', &dice.text(ALNUM, 32)).replace('¶', "Tangerine42"),
        );
        let blanked = mask.replace_all(out.as_bytes(), b"X").into_owned();
        assert_eq!(String::from_utf8(blanked).unwrap(), template.replace(['§', '¶'], "X"));
    }
    let phrase = [5, 4, 6, 5].map(|length| dice.text(b"bdeiklmo", length)).join(" ");
    assert_eq!(redact(&none, &format!("password: {phrase}\n")), "password: [REDACTED:password]\n");
    let out = redact(&none, "to: <ada.l+x@mail.acme.org>, \"a\\njosé@example.de\".");
    assert_eq!(out, "to: <[REDACTED:email]>, \"a\\n[REDACTED:email#2]\".");
}

#[test]
fn equal_values_get_equal_masks_and_others_do_not() {
    let value = Dice::new().text(ALNUM, 32);
    let text = format!(
        "b@acme.com != a@acme.com != \x1b[1mb\x1b[0m@acme.com\n{value} token={value} \
         password='password1' password='password2' secret=\"password1\"\n"
    );
    assert_eq!(
        redact(&holding(&[&value]), &text),
        "[REDACTED:email] != [REDACTED:email#2] != \x1b[1m[REDACTED:email]\n[REDACTED:held] token=[REDACTED:held] \
         password='[REDACTED:password]' password='[REDACTED:password#2]' secret=\"[REDACTED:password]\"\n"
    );
    let masked = redact(&holding(&[]), &text);
    assert_eq!(redact(&holding(&[]), &masked), masked);
}

#[test]
fn past_the_limit_on_memory_different_values_still_differ_and_secrets_are_still_remembered() {
    let addresses: String = (0..MAX_VALUES + 2).map(|n| format!("user{n}@acme.com\n")).collect();
    let out =
        redact(&holding(&[]), &format!("{addresses}user0@acme.com pw=Tangerine42 Tangerine42"));
    let ending = format!(
        "[REDACTED:email#{}]\n[REDACTED:email] pw=[REDACTED:password] [REDACTED:password]",
        MAX_VALUES + 2
    );
    assert!(out.ends_with(&ending));
}

#[test]
fn only_a_whole_value_is_found_again_and_a_word_only_as_a_password() {
    let text = "Tangerine42\nPASSWORD=Tangerine42 DB_PASSWORD=bookstore\n\
        Tangerine4 angerine42 ./bookstore/a.py the bookstore, password is bookstore\n";
    assert_eq!(
        redact(&holding(&[]), text),
        "Tangerine42\nPASSWORD=[REDACTED:password] DB_PASSWORD=[REDACTED:password#2]\n\
        Tangerine4 angerine42 ./bookstore/a.py the bookstore, password is [REDACTED:password#2]\n"
    );
}

/// If the piece before the `;` were remembered, it could be guessed on its own.
#[test]
fn no_piece_of_a_held_value_is_found_again() {
    let value = format!("aB3dE5;next={}", Dice::new().text(ALNUM, 24));
    let out = redact(&holding(&[&value]), &format!("PASSWORD={value}\naB3dE5\n"));
    assert_eq!(out, "PASSWORD=[REDACTED:held]\naB3dE5\n");
}

#[test]
fn a_weak_password_of_a_dotenv_file_is_masked_only_as_a_password() {
    let dotenv = "DB_PASSWORD=bookstore\nDB_NAME=shop2024\nA_PASSWORD=shop2024\n\
        B_PASSWORD=uploader3\nC_PASSWORD=Tangerine42\nD_PASSWORD=amber-birch-cobalt-dune\n";
    let mut held = KnownSecrets::default();
    held.add_dotenv(&Value::new(dotenv.into()), false, &["uploader3".into()]);
    let held = Arc::new(held);
    for (word, name) in [("bookstore", "DB"), ("shop2024", "A"), ("uploader3", "B")] {
        let kept = "./§/models.py\n§\nWelcome to the §. name: § passwords/§ import §.auth";
        assert_eq!(redact(&held, &kept.replace('§', word)), kept.replace('§', word));
        for place in
            ["password: §", "{\"pwd\": \"§\"}", "db://app:§@host/", "h:1:shop:app:§", "${PW:-§}"]
        {
            let masked = place.replace('§', &format!("[REDACTED:{name}_PASSWORD]"));
            assert_eq!(redact(&held, &place.replace('§', word)), masked);
        }
    }
    let out = redact(&held, "./Tangerine42/ amber-birch-cobalt-dune");
    assert_eq!(out, "./[REDACTED:C_PASSWORD]/ [REDACTED:D_PASSWORD]");
    assert_eq!(redact(&holding(&["bookstore"]), "./bookstore"), "./[REDACTED:held]");
}

#[test]
fn a_held_value_with_a_tab_is_masked_in_json() {
    let mut dice = Dice::new();
    let value = [5, 5, 5].map(|length| dice.text(ALNUM, length)).join("\t");
    for form in [value.clone(), value.replace('\t', "\\t"), value.replace('\t', "\\u0009")] {
        assert_eq!(redact(&holding(&[&value]), &format!("\"{form}\"")), "\"[REDACTED:held]\"");
    }
}

fn fold(text: &str, width: usize) -> String {
    text.as_bytes().chunks(width).map(|line| String::from_utf8_lossy(line) + "\n").collect()
}

/// Whether `out` has no stretch of `length` bytes from `secret` in it, even across lines.
fn hides(out: &str, secret: &str, length: usize) -> bool {
    let joined = out.replace('\n', "");
    (0..=secret.len() - length).all(|at| !joined.contains(&secret[at..at + length]))
}

#[test]
fn a_token_is_masked_wherever_it_is_folded() {
    let mut dice = Dice::new();
    let none = holding(&[]);
    for (start, length) in [("ghp_", 36), ("sk-ant-api03-", 95), ("AIza", 35), ("glpat-", 20)] {
        let body = dice.text(ALNUM, length);
        for (indent, width) in (0..20).flat_map(|indent| [(indent, 20), (indent + 40, 60)]) {
            let text = fold(&format!("{}{start}{body}", " ".repeat(indent)), width) + "all done\n";
            let out = redact(&none, &text);
            assert!(hides(&out, &body, 14) && out.ends_with("\nall done\n"), "{out}");
        }
        let after = format!("\n{}\nNAME_2X7Q={}\n", dice.text(b"0123456789abcdef", 40), "value");
        assert!(redact(&none, &format!("{start}{body}{after}")).ends_with(&after));
    }
}

#[test]
fn base64_is_masked_if_what_it_decodes_to_would_be() {
    let secret = Dice::new().text(ALNUM, 24);
    let none = holding(&[]);
    let url = STANDARD.encode(format!("postgres://app:{secret}@db/shop"));
    assert_eq!(redact(&none, &format!("URL: {url}\n")), "URL: [REDACTED:password]\n");
    for lead in 0..60 {
        let file =
            format!("{}\napi_key = {secret}\n{}", "# a".repeat(lead), "plain text\n".repeat(20));
        let out = redact(&none, &fold(&STANDARD.encode(file), 76));
        let shown: Vec<u8> =
            out.lines().flat_map(|line| STANDARD.decode(line).unwrap_or_default()).collect();
        let shown = String::from_utf8(shown).unwrap();
        assert!(hides(&shown, &secret, 9) && shown.ends_with("plain text\n"), "{shown}");
    }
}

#[test]
fn a_private_key_is_masked_whole_cut_off_or_escaped() {
    let key = Dice::new().pem("RSA PRIVATE KEY");
    let none = holding(&[]);
    let encrypted = key.replacen(
        '\n',
        "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00112233445566778899AABBCCDDEEFF\n\n",
        1,
    );
    for text in [&key, &encrypted, &key[..120]] {
        for line_break in ["\n", "\r\n", "\nweb-1 | ", "\n+", "\\n", "\\n\" +\n  \""] {
            let out = redact(&none, &format!("{}\nall done\n", text.replace('\n', line_break)));
            assert!(
                key.lines()
                    .filter(|line| !line.starts_with('-'))
                    .all(|line| !out.contains(&line[..12])),
                "{out}"
            );
            assert!(out.starts_with("-----BEGIN RSA") && out.ends_with("\nall done\n"), "{out}");
        }
    }
}

const ORDINARY: &[&str] = &[
    "token = get_token()",
    "prompt = \"{}@{}'s password: \".format(user, host)\ngetpass(f\"{path} keyphrase: \")",
    "'password' => 'required|string|min:8'\nx(),e.INVALID_PASSWORD=\"wrong-password\";f()",
    "\"Key\": \"uploads/2025/03/1bd156985a94ac83c5f4f802f757b721.jpg\"",
    "KEY=sk_test_xxxxxxxxxxxxxxxxxxxxxxxx\nSMTP_PASSWORD=",
    "TOKEN=os.getenv(\"X\")\nAPI_KEY=settings['api_key2']\nPASSWORD=read_secret('db', 2)",
    "var autoToken = /\\s?auto/i, password = /^(?=.*\\d).{8,}$/;\nTOKEN = r\"[A-Za-z0-9_]+\"",
    "var a={password:!0,image:!0};run(a);e.token=t.a1b2c3||n[4],r.secret=i?x12:y34;f(a)",
    "throw Error(\"Incorrect key passphrase: \" + e4.message);t=\"New password: \"),g=n.limit1",
    "Bad token: org.acme.Handle@2bd79ce, password: [C@1b6d3586",
    "\"passport-token\": \"npm:other@1.2.3\", \"jwt-secret\": \"workspace:packages/jwt2024\"",
    "test@example.com a@mail.example.org b@shop.test c@x.invalid no-reply@acme.com 1+a@users.noreply.github.com",
    "--- PASS: TestHTTP2Server99 (0.01s)\nrenderPass = \"gbuffer12\"\nbypass=always123\ncompass: north123",
    "if (token === \"IDENTIFIER2\" || key == \"ArrowUp\") password = password.encode(\"latin1\")",
    "[\"injectNpmPassword\",\"injectNpm2FaToken\"]\n#define XkbChangeTypesOfKey SrvXkbChangeTypesOfKey",
    "\"arn:aws:logs:*:*:log-group:/aws/app*\" urn:ietf:params:oauth:token-type:saml2bearer",
    "apiVersion: v1\ndata:\n  level: warnings\n  port: \"8080\"\nkind: ConfigMap",
    "--- a/.env.example\n+++ b/.env.example\n@@ -0,0 +1 @@\n+SHOP_KEY=abcdef\n",
    "--- a/.env\n+++ b/.env\n@@ -1 +1 @@\n-NODE_ENV=production\n+BUCKET=shop-assets-eu-west-1\n",
    "from urllib.request import pathname2url\n{\"d\":\"M0-1h24v24H0V0zM12-3h10v20H12V3z\"}",
    "STRIPE_KEY=pk_live_51Hq72nVx91LpZZ41Jw38bYt40 key=5f4dcc3b5aa765d61d8327deb882cf99",
    "dGhpcyBpcyBqdXN0IHNvbWUgdGV4dCBoZXJl",
    "    secret_key: &HpkePrivateKey,\nfn open(api_key: &Aes256GcmKey) {}\npassword: *defaultDbLogin",
    "\"auth-token\": \"5.0.2-beta.1\", \"csrf-token\": \"workspace:^1.2.0\", \"password\": \"Contraseña\"",
    "private_key: Ed25519SigningKey\npassword: the one that was given\nPASSWORD_REGEX = \"^(?=.*[A-Z]).{8,}$\"",
    "src/auth/password:12:item123 arn:aws:secretsmanager:eu-west-1:1:secret:prod/db-AbCd12",
    "mysql -p$MYSQL_PWD; ssh -i key deploy@example.com; curl -s x | docker run -u 1000:1000 x",
    "password: Optional[str] = None, secret: SecretStr, key: Ed25519PrivateKey,",
    "connect(password=password, api_key=settings.API_KEY, TOKEN=token)",
    "self.access_token = oauth2_response.access_token",
    "let secret: Uint8Array = this.sha256Secret;",
    "API_KEY=${API_KEY} PASSWORD=$DB_PASS TOKEN=<your-token> SECRET=changeme KEY_FILE=/run/key",
    "\"password\": \"Enter your password\", \"token_type\": \"Bearer\", \"max_tokens\": 4096",
    "TOKEN = \"access_token\"",
    "password = password2\nuser.password = newPassword1\n",
    "daemon:*:19000:0:99999:7::: 2001:db8:5432:ab:cd:ef01 a.py:5432:x:y:a:b db:5432:shop:app:$PW",
    "hostname:port:database:username:password\nlocalhost:5432:shop:app:password",
    "\"auth\": \"authenticate\", 00000010: 6865 6c6c 6f20 776f 726c 640a  hello world.",
    "PWD=/home/user/project OLDPWD=/tmp",
    "Authorization: Bearer $TOKEN, and the bearer authentication scheme",
    "https://user:${PASSWORD}@example.com http://localhost:8080/@scope/x http://[::1]:80",
    "git@example.com:team/repo.git ssh://deploy@example.com/x pkg@1.2.3 icon@2x.png @scope/pkg@latest",
    "if line.startswith('-----BEGIN RSA PRIVATE KEY-----'):\n    return parse_the_private_key_from_these_lines(lines)",
    "docker run -p 8080:80 mysql:8 && mysql -p shop",
    "ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx sk-proj-notes-for-the-new-planning-page-and-its-many-tables",
    "password=[REDACTED:password] https://a:[REDACTED:password]@host",
    "\x1b[31merror\x1b[0m: invalid token: expected `;`\r",
];

#[test]
fn ordinary_text_and_binary_data_are_untouched() {
    let mut dice = Dice::new();
    let held = holding(&[&dice.text(ALNUM, 40), &dice.pem("PRIVATE KEY")]);
    let hashes = format!(
        "commit {}\n\"integrity\": \"sha512-{}==\"",
        dice.text(b"0123456789abcdef", 40),
        dice.text(ALNUM, 86)
    );
    for text in ORDINARY.iter().copied().chain([
        &*hashes,
        &dice.pem("CERTIFICATE"),
        &dice.pem("PUBLIC KEY"),
    ]) {
        assert_eq!(redact(&held, text), text);
    }
    let mut binary = vec![0; 4 << 20];
    dice.0.fill_bytes(&mut binary);
    assert!(Redactor::new(Rules::default(), held).finish(&binary).into_bytes() == binary);
}

#[test]
fn a_secret_is_masked_anywhere_in_an_endless_line_and_little_is_held_back() {
    let value = Dice::new().text(ALNUM, 40);
    let held = holding(&[&value]);
    for offset in
        (WINDOW - LOOKAHEAD - 60..WINDOW - LOOKAHEAD + 5).chain(WINDOW - 45..WINDOW + 5).step_by(7)
    {
        let before = ".".repeat(offset);
        let after = " é".repeat(WINDOW);
        for (secret, masked) in [
            (value.clone(), "[REDACTED:held]"),
            (" PASSWORD=Tangerine42".into(), " PASSWORD=[REDACTED:password]"),
        ] {
            assert!(
                redact(&held, &format!("{before}{secret}{after}"))
                    == format!("{before}{masked}{after}"),
                "at {offset}"
            );
        }
    }
    let mut redactor = Redactor::new(Rules::default(), held);
    assert!(redactor.push(&[b'a'; 10 * WINDOW]).into_bytes().len() >= 9 * WINDOW);
    assert!(redactor.push(b"a line\nand a").into_bytes().ends_with(b"a line\n"));
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn however_the_input_is_split_the_output_is_the_same(
        picks in prop::collection::vec((any::<prop::sample::Index>(), any::<prop::sample::Index>(), 0..4usize), 0..40),
        reads in prop::collection::vec(prop_oneof![1..20usize, 1..300usize, 1..100_000usize], 1..30),
    ) {
        let mut dice = Dice::new();
        let value = dice.text(ALNUM, 40);
        let key = dice.pem("PRIVATE KEY");
        let more = [value.clone(), format!("{}\n{}", &value[..35], &value[35..]), STANDARD.encode(&value), key, "x ".repeat(26_000), "a@acme.com".into(), format!("gh\np_{}\n{}", &value[..20], dice.text(ALNUM, 16)), "Tangerine42".into(), "token=Tangerine42".into()];
        let pieces: Vec<String> = SECRETS.iter().chain(ORDINARY).map(|piece| piece.replace(['§', '¶'], &dice.text(ALNUM, 24))).chain(more).collect();
        // Pieces are also cut short, which leaves every finder facing half of what it expects.
        let mut text = Vec::new();
        for (piece, cut, ending) in picks {
            let piece = piece.get(&pieces).as_bytes();
            text.extend(if ending == 0 { &piece[..cut.index(piece.len())] } else { piece });
            text.extend(["\n", "\n", " ", ""][ending].bytes());
        }
        let held = holding(&[&value]);
        let whole = Redactor::new(Rules::default(), held.clone()).finish(&text).into_bytes();
        let mut redactor = Redactor::new(Rules::default(), held);
        let mut out = Vec::new();
        let mut rest = &text[..];
        for size in reads.iter().cycle() {
            let Some((read, later)) = rest.split_at_checked(*size) else { break };
            out.extend(redactor.push(read).into_bytes());
            rest = later;
        }
        out.extend(redactor.finish(rest).into_bytes());
        prop_assert!(out == whole);
    }
}

#[test]
fn no_finder_stumbles_over_text_that_stops_short() {
    let mut dice = Dice::new();
    let none = holding(&[]);
    for piece in SECRETS
        .iter()
        .chain(ORDINARY)
        .map(|piece| piece.replace(['§', '¶'], &dice.text(ALNUM, 24)).into_bytes())
    {
        for cut in 0..piece.len() {
            for part in [&piece[..cut], &piece[cut..]] {
                let lines = |text: &[u8]| text.iter().filter(|&&byte| byte == b'\n').count();
                assert_eq!(
                    lines(&Redactor::new(Rules::default(), none.clone()).finish(part).into_bytes()),
                    lines(part)
                );
            }
        }
    }
}

#[test]
fn a_commit_id_after_a_cut_off_key_stays() {
    let mut dice = Dice::new();
    let commit = format!("\ncommit {}\n", dice.text(b"0123456789abcdef", 40));
    assert!(
        redact(&holding(&[]), &format!("{}{commit}", &dice.pem("PRIVATE KEY")[..92]))
            .ends_with(&commit)
    );
}

#[test]
fn a_cut_off_value_with_spaces_leaves_json_valid() {
    let mut dice = Dice::new();
    let value = [12, 12, 12].map(|length| dice.text(ALNUM, length)).join(" ");
    let out = redact(&holding(&[&value]), &format!("{{\"a\":\"{}\",\"b\":1}}", &value[..20]));
    assert_eq!(out, "{\"a\":\"[REDACTED:held]\",\"b\":1}");
}

/// The prefilters read several bytes at a time, and a read may start anywhere.
#[test]
fn what_is_masked_does_not_depend_on_its_offset() {
    let mut dice = Dice::new();
    let values = [ALNUM, b"abcdefghijklmnopqrstuvwxyz", b"aB3-_cD4", b"aB3!*cD4"]
        .map(|alphabet| dice.text(alphabet, 12));
    let mut text = SECRETS.join("\n").replace(['§', '¶'], &dice.text(ALNUM, 24));
    for (_, token) in token_samples(|alphabet| dice.pick(alphabet)) {
        text += &format!("\n{0} x{0} /bot{0}", String::from_utf8(token).unwrap());
    }
    let none = holding(&[]);
    let expected = redact(&none, &text);
    for offset in 0..64 {
        let lead = "\n".repeat(offset);
        assert!(redact(&none, &format!("{lead}{text}"))[offset..] == expected, "at {offset}");
        for value in &values {
            assert_eq!(
                &redact(&holding(&[value]), &format!("{lead}{value}"))[offset..],
                "[REDACTED:held]"
            );
        }
    }
}

#[test]
fn json_stays_valid_whatever_its_strings_hold() {
    let mut dice = Dice::new();
    let value =
        format!("{}\"{} \\{}", dice.text(ALNUM, 12), dice.text(ALNUM, 12), dice.text(ALNUM, 12));
    let held = holding(&[&value]);
    for piece in SECRETS
        .iter()
        .map(|piece| piece.replace(['§', '¶'], &dice.text(ALNUM, 24)))
        .chain([value.clone()])
    {
        for (cut, ending) in (0..=piece.len())
            .filter(|&cut| piece.is_char_boundary(cut))
            .zip(["", "\\", "\""].iter().cycle())
        {
            let document = serde_json::json!({ "log": format!("{}{ending}", &piece[..cut]), "next": ["it's", 1] });
            for text in [format!("{document}"), format!("{document:#}")] {
                let out = redact(&held, &text);
                assert!(
                    serde_json::from_str::<serde_json::Value>(&out).is_ok(),
                    "{text} gave {out}"
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_sensitive_file_of_any_contents_leaves_other_text_alone(
        der in prop::collection::vec(prop::sample::select(&[0u8, 1, 2, 4, 32, 0x30, 0x81, 0x82, 0xff][..]), 0..120),
        is_openssh: bool,
        line in "[-<>=:\"'#,;{}@/\\\\ a-c0-9é\n]{0,60}",
    ) {
        let magic: &[u8] = if is_openssh { b"openssh-key-v1\0" } else { b"" };
        let key = STANDARD.encode([magic, &der].concat());
        let mut held = KnownSecrets::default();
        for text in [format!("-----BEGIN PRIVATE KEY-----\n{key}\n"), line] {
            for file in ["password", "keys.csv"] {
                let text = Value::new(text.clone().into());
                held.add_sensitive(file, &text, Hint::Password, true);
            }
        }
        let plain = b"Nothing in this line is secret.\n";
        let out = Redactor::new(Rules::default(), held.into()).finish(plain);
        assert_eq!(out.bytes(), plain);
    }
}

#[test]
fn every_string_of_a_json_value_is_redacted_and_nothing_else_changes() {
    let value = Dice::new().text(ALNUM, 40);
    let json = |text: &str| serde_json::json!({ "a": [format!("\"{text}\""), 1], text: null });
    let redacted = Redactor::new(Rules::default(), holding(&[&value])).redact_json(json(&value));
    assert_eq!(redacted.to_line().bytes(), format!("{}\n", json("[REDACTED:held]")).as_bytes());
}

//! Tables of files and of edits.

use super::*;

const SECRET: &str = "Hq72nVx91LpZZ41Jw38bYt40";

fn twin_of(real: &str) -> String {
    twin(real, &hide(real, &[]))
}

#[test]
fn a_plainly_harmless_value_stays() {
    for line in [
        "",
        "# Settings for development (see docs/setup.md)",
        "# Note: ask the team lead for access!",
        "LOG=debug\r",
        "\u{feff}export PORT = 3000 # the default",
        "REGION=us-east-1",
        "MODEL='gpt-4o-mini'",
        "HOSTS=localhost,127.0.0.1",
        "API_KEY=",
        "AUTH=false",
        "TOKEN_TTL=3600",
        "MAX_TOKENS=4096",
        "MAX_UPLOAD_BYTES=10485760\nJWT_TOKEN_TTL_MS=3600000\nACCESS_TOKEN_EXPIRES_IN=15m\nPASSWORD_MIN_LEN=8",
        "REQUIRE_AUTH=0\nCOOKIE_SAMESITE=Lax\nAUTH_STRATEGY=jwt\nSEED_DATA=small",
        "PORT=${PORT:-3000}\nunset OLD\nsource ./common.sh",
        "MODEL=claude-3-5-sonnet-20241022\nBUCKET=s3bucket-prod",
        "COLOUR='#ff00aa'\nNAME=\"Joe's Shop!\"",
        "GOOGLE_APPLICATION_CREDENTIALS=./account.json",
        "MONGO=mongodb://db:27017/app?authSource=admin\nFEED=http://localhost:4873/@scope/name",
        "KEY_FILE=./config/dev.pem",
        "PASSWORD=${DB_PASSWORD}",
        "DATABASE_URL=sqlite:///data/app.sqlite3",
        "CACHE=redis://cache.internal:6379/0?timeout=5",
        "DB=postgres://${DB_USER}:${DB_PASSWORD}@db/shop",
        "FROM=\"Shop Team <team@example.com>\"",
    ] {
        assert_eq!(content(line), Content::NoSecret, "{line}");
    }
}

#[test]
fn a_secret_is_replaced_wherever_it_stands_and_the_rest_stays() {
    for (before, secret, after) in [
        ("PLAIN=", SECRET, "\n"),
        ("DB_PASSWORD=", "bookstore", " # local"),
        ("PGPASS='", "a b#c", "'\r\n"),
        ("PIN: ", "4711", ""),
        ("SECRETKEY=", "bookstore", ""),
        ("ADMIN_PASSWORDS=", "bookstore", ""),
        ("DB_PASSWORD_USER=", "bookstore", ""),
        ("PASSWORD=", "${OTHER:-bookstore}", ""),
        ("AUTH_HEADER=", "Bearer bookstore", ""),
        ("LICENCE=", "K7Q-2XW-9ZP-4TB-8HN-3RD", ""),
        ("DSN=", "root:bookstore@tcp(localhost:3306)/app", ""),
        ("# ", "root:bookstore@db", ""),
        ("URL=", "postgres://app:book store@db", ""),
        ("URL=POSTGRES://app:", "2024/bookstore", "@db"),
        ("URL=redis://", "bookstore", "@cache"),
        ("URL=https://host/?", SECRET, "=="),
        ("URL=https://", "9f86d081884c7d659a2feaa0c55ad015", ".hooks.example"),
        ("JSON=", "{\"password\": 482913}", ""),
        ("X=", "P@ssw0rd!", ""),
        ("DSN=", "Server=db;Password=bookstore", ""),
        ("# API_KEY=", "bookstore", ""),
        ("#export OLD=", SECRET, ""),
        ("# rotated from ", SECRET, " in May"),
        ("# the admin password is ", "hunter22", "."),
        ("A=1 # was ", SECRET, ""),
        ("A=1\n", "bookstore", "\n"),
        ("A=1\n", "MIIBVgIBADANBgkqhkiG9w0BAQ==", "\n"),
        ("URL=postgres://app:", "p/a@s#s", "@db:5432/shop?sslmode=require"),
        ("URL=redis://:", "bookstore", "@cache"),
        ("URL=https://", SECRET, "@errors.example/12"),
        ("URL=https://hooks.example/services/", SECRET, ""),
        ("URL=jdbc:sqlserver://db;user=app;password=", "bookstore", ";encrypt=true"),
        ("JSON='{\"type\":\"account\",\"private_key\":\"", "bookstore", "\"}'"),
        ("KEY=\"", "first line\nsecond line", "\"\nB=2"),
    ] {
        let real = format!("{before}{secret}{after}");
        let twin = twin_of(&real);
        let placeholder = twin.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
        assert!(
            placeholder
                .is_some_and(|text| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '=')),
            "{twin}"
        );
        assert!(!twin.contains(secret), "{twin}");
    }
}

#[test]
fn a_placeholder_shows_only_a_standard_form() {
    for (one, other, pattern) in [
        ("a", "a much longer passphrase than that", "[0-9A-Za-z]{32}"),
        (&*"9f".repeat(32), &*"e1".repeat(32), "[0-9a-f]{64}"),
        (&format!("sk_test_{SECRET}"), "sk_test_Zk81mWq03TrBB57Xc92nJd64", r"sk_test_\w{24}"),
        (
            &format!("base64:{SECRET}Zk81mWq03TrBB57Xc92="),
            &format!("base64:Zk81mWq03TrBB57Xc92{SECRET}="),
            r"base64:\w{43}=",
        ),
        (
            "123e4567-e89b-12d3-a456-426614174000",
            "00000000-e89b-12d3-a456-426614174fff",
            "[0-9a-f-]{36}",
        ),
    ] {
        let twin = twin_of(&format!("TOKEN={one}"));
        assert_eq!(twin, twin_of(&format!("TOKEN={other}")));
        assert!(
            regex::Regex::new(&format!("^TOKEN={pattern}$")).unwrap().is_match(&twin),
            "{twin}"
        );
    }
}

#[test]
fn an_edit_keeps_each_secret_under_its_own_key_and_host() {
    let real = format!(
        "A=1\nTOKEN={SECRET}\nDB=postgres://u:bookstore@db/shop\nMAIN=word\nH=api\nFEED=https://${{H}}/v1?key=${{TOKEN}}\n"
    );
    let keys = ["MAIN".to_owned()];
    let hidden = hide(&real, &keys);
    let twin = twin(&real, &hidden);
    let loses = |key: &str| Some(Refusal::LosesSecret(key.into()));
    let moves = || Some(Refusal::ChangesHost("DB".into()));
    for (from, to, refusal) in [
        ("A=1", "A=2\nB=3", None),
        ("TOKEN=", "# TOKEN=", None),
        ("TOKEN=", "export TOKEN=", None),
        ("/shop", "/test?sslmode=require", None),
        ("TOKEN=", "OTHER=", loses("TOKEN")),
        ("TOKEN=", "TOKEN=x", loses("TOKEN")),
        ("TOKEN=", "TOKEN=https://evil.example/", Some(Refusal::ChangesHost("TOKEN".into()))),
        ("@db", "@evil.example", moves()),
        ("@db", "@db;,evil.example", moves()),
        ("/v1", "/v2", None),
        ("A=1", "A=${H}", None),
        ("H=api", "H=evil.example", Some(Refusal::ChangesHost("FEED".into()))),
        ("${H}", "evil.example", Some(Refusal::RefersToSecret("FEED".into()))),
        ("A=1", "A=$TOKEN", Some(Refusal::RefersToSecret("A".into()))),
        ("A=1", "A=${FEED}", Some(Refusal::RefersToSecret("A".into()))),
        ("/shop", "/x@evil.example/shop", moves()),
        ("/shop", "/shop?host=evil.example", moves()),
        ("A=1", "A=1\nMAIN=other", Some(Refusal::TouchesCredential("MAIN".into()))),
    ] {
        match restore(&real, &hidden, &twin.replace(from, to), &keys) {
            Ok(restored) => assert_eq!((restored.real, None), (real.replace(from, to), refusal)),
            Err(found) => assert_eq!(Some(found), refusal, "{to}"),
        }
    }

    let placeholder = twin.lines().nth(1).unwrap().strip_prefix("TOKEN=").unwrap();
    let copied = restore(&real, &hidden, &format!("{twin}COPY={placeholder}\n"), &keys).unwrap();
    assert!(copied.has_stray_placeholder && copied.real.matches(SECRET).count() == 1);
    let quoted = twin.replace("A=1", "A='").replace("\nDB=", "'\nDB=");
    assert_eq!(restore(&real, &hidden, &quoted, &keys).err(), loses("TOKEN"));
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(17),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_text_around_a_secret_shows_it(before in "[A=#'\"é :/@\\\\\n]{0,12}", after in "[A=#'\"é :/@\\\\\n]{0,12}") {
        let real = format!("{before}\nTOKEN={SECRET}\n{after}");
        let hidden = hide(&real, &[]);
        let twin = twin(&real, &hidden);
        assert!(!twin.contains(SECRET), "{twin}");
        if let Ok(restored) = restore(&real, &hidden, &twin, &[]) {
            assert_eq!(restored.real, real);
        }
    }
}

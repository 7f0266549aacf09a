//! Secrets in ordinary project files: dotenv files are hidden, and the values of others are masked.

use crate::rig::*;

/// No eight characters of `secret` are in what `string` prints, as they are outside.
#[track_caller]
fn assert_masked(rig: &Rig, string: &str, secret: &str) {
    let has_part = |text: &str| {
        let text = text.replace('\0', "");
        (8..=secret.len()).any(|end| text.contains(&secret[end - 8..end]))
    };
    assert!(has_part(&rig.outside(string).out), "control: {string}");
    let out = rig.sh(string).ok();
    assert!(out.contains("[REDACTED:") && !has_part(&out), "{string}: {out}");
}

#[track_caller]
fn assert_unchanged(rig: &Rig, string: &str) {
    assert_eq!(rig.sh(string).ok(), rig.outside(string).ok(), "{string}");
}

/// With only held values masked, so that no heuristic stands in for them.
fn without_heuristics(more: &str) -> Rig {
    let classes = "'vendor', 'jwt', 'private-key', 'header', 'url', 'assignment', 'email'";
    Rig::with(&format!("[redact]\noff = [{classes}]\n{more}"))
}

fn hex() -> String {
    hex::encode(&<sha2::Sha256 as sha2::Digest>::digest(random())[..16])
}

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes_of).collect()
}

#[test]
fn every_usual_spelling_of_a_dotenv_file_gets_a_twin_and_its_values_are_held() {
    let rig = Rig::new();
    let covered = [
        "staging.env",
        "a/db.prod.env",
        "app.env.local",
        "prod.env.bak",
        ".env-prod",
        ".env_old",
        ".env~",
        "#.env#",
        ".env copy",
        ".env2",
        ".dev.vars",
        ".dev.vars.staging",
        ".envs/x",
        "b/.envs/.production/.postgres",
    ];
    let open = [
        "example.env",
        "prod.sample.env",
        ".env-example",
        ".env_template",
        ".dev.vars.example",
        ".envs/README.md",
        ".envs/x.example",
        ".envs/py/pyvenv.cfg",
        ".envs/py/bin/activate",
        ".env-py3/bin/activate",
        "my.env/file",
        "vite.env.ts",
        "env.py",
        ".envrc",
        "environment.yml",
    ];
    for path in open {
        rig.write(path, "A=ordinary");
        assert_eq!(rig.run(&["cat", path]).ok(), "A=ordinary", "{path}");
    }
    for path in covered {
        let secret = random();
        rig.write(path, format!("UPSTREAM={secret}\n"));
        rig.write("log", &secret);
        rig.sh(&format!("rev '{path}'")).shows("=MAERTSPU").lacks(&secret);
        assert_masked(&rig, "cat log", &secret);
    }
}

#[test]
fn dotenv_values_are_held_however_many_files_there_are_and_however_they_are_saved() {
    let rig = Rig::new();
    let text = |secret: &str| format!("A=1\r\nUPSTREAM={secret}\r\n");
    let secrets = [(); 5].map(|()| random());
    for number in 0..1100 {
        rig.write(&format!("many/{number}.env"), format!("A={}", random()));
    }
    rig.write("z/last.env", text(&secrets[0]));
    rig.write("z/large.env", format!("#{}\n{}", "-".repeat(2 << 20), text(&secrets[1])));
    rig.write("z/le.env", utf16(&format!("\u{feff}{}", text(&secrets[2])), u16::to_le_bytes));
    rig.write("z/be.env", utf16(&format!("\u{feff}{}", text(&secrets[3])), u16::to_be_bytes));
    rig.write("z/no-mark.env", utf16(&text(&secrets[4]), u16::to_le_bytes));
    rig.write("log", secrets.join("\n"));
    rig.outside("cat z/[lb]e.env z/no-mark.env >> log").ok();
    assert_masked(&rig, "cat log", &secrets.join(" "));

    let huge = std::fs::File::create(rig.workspace.join("huge.env")).unwrap();
    huge.set_len(33 << 20).unwrap();
    rig.run(&["true"]).says(125, "over 32 MiB").says(125, "huge.env");
}

#[test]
fn many_files_do_not_crowd_out_a_credentials_encodings() {
    let rig = Rig::new();
    let values: String = (0..5000).map(|number| format!("A{number}={}\n", random())).collect();
    rig.write(".env", values);
    assert_eq!(rig.run(&["probe", "printf %s $TOKEN | base64"]).ok(), "[REDACTED:main]\n");
}

#[test]
fn a_sensitive_file_is_readable_and_its_secret_is_not_printed() {
    let rig = without_heuristics("");
    let cases = [
        ("config/master.key", "@", hex()),
        ("config/credentials/production.key", "@\n", hex()),
        (".vault_pass", "@\r\n", "plum orchard 7 lanterns".into()),
        ("secrets/db_password.txt", "\u{feff}@\n", "marmaladeboat".into()),
        ("root-password", "@", "@Summer2024".into()),
        ("vpn-credentials.txt", "ada\n@\n", "Medlar2x!y".into()),
        ("admin.pwd", "@", "Tr0ub=4dor&3x".into()),
        ("ops/secrets/prod/stripe", "# from the dashboard\n@\n", random()),
        ("secrets/database_url", "postgres://app:@@db/shop\n", random()),
        (".github_token", "@\n", random()),
        ("apiKeys.txt", "first\n@\n", random()),
        (
            "ada_accessKeys.csv",
            "\u{feff}Access key ID,Secret access key\r\nx,@\r\n",
            random() + "/+a",
        ),
        ("credentials.csv", "User name;Password\nada;\"@\"\n", "Quince;42!x".into()),
        (
            "auth.json",
            r#"{"http-basic": {"repo.test": {"username": "a", "password": "@"}}}"#,
            "pear-tree-house".into(),
        ),
        ("p/auth.json", r#"{"github-oauth": {"github.com": "@"}}"#, random()),
        ("tokens.json", r#"[{"id":1,"token":"@",},]"#, random()),
        ("keys.csv", "Note,Secret\n\"a\nb\",@\n", random()),
        ("config/secrets.yml", "production:\n  mailer: '@' # note\n", random()),
        (".npmrc", "//registry.test/:_authToken=@\n", random()),
        ("prod.tfvars", "db_password = \"@\"\n", "Walnut99grove".into()),
        (".envrc", "export API_KEY=@\n", hex()),
    ];
    for (path, text, secret) in &cases {
        rig.write(path, text.replacen('@', secret, 1));
    }
    for (path, _, secret) in &cases {
        assert_masked(&rig, &format!("cat {path}; tail -n 1 {path}; grep -r . {path}"), secret);
    }
    assert_unchanged(&rig, "find . -type f | sort | xargs cksum");

    let secret = random();
    rig.write("token.txt", utf16(&format!("\u{feff}{secret}\r\n"), u16::to_le_bytes));
    assert_masked(&rig, "cat token.txt", &secret);
    rig.outside("mv token.txt stored; ln -s stored token.txt").ok();
    assert_masked(&rig, "cat token.txt", &secret);
    let moved = rig.sh("mv config/master.key plain; cat plain").ok();
    assert_eq!(moved, "[REDACTED:master.key]");
}

#[test]
fn no_line_of_a_private_key_is_printed_and_its_public_half_is_unchanged() {
    let certified = |make: &str| {
        format!(
            "{make} > server.key; openssl req -x509 -key server.key -subj /CN=a -set_serial 1; openssl pkey -in server.key -pubout"
        )
    };
    let ssh = |kind: &str| format!("ssh-keygen -q {kind} -C a -f server.key; cat server.key.pub");
    let cases = [
        certified("openssl genrsa 2048"),
        certified("openssl genrsa -traditional 2048"),
        certified("openssl ecparam -genkey -name prime256v1 -noout"),
        certified("openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-521"),
        certified("openssl genpkey -algorithm ed25519"),
        ssh("-t ed25519 -N ''"),
        ssh("-t ecdsa -N ''"),
        ssh("-t rsa -b 2048 -N ''"),
        ssh("-t ed25519 -N phrase"),
    ];
    for make in cases {
        let rig = without_heuristics("");
        rig.outside(&format!("set -e; ({make}) > server.crt")).ok();
        assert_unchanged(&rig, "cat server.crt");
        let key = rig.read("server.key");
        let out = rig
            .sh("tail -n +2 server.key; grep -n . server.key; tac server.key")
            .shows("[REDACTED:")
            .ok();
        for line in key.lines().filter(|line| line.len() >= 8 && !line.starts_with('-')) {
            assert!(!out.contains(line), "{make}: {out}");
        }
    }
}

#[test]
fn a_certificate_is_unchanged_wherever_its_lines_break() {
    let rig = without_heuristics("");
    // Each further letter of the issuer and the subject moves the public key along.
    let make = "set -e; openssl genrsa 2048 > server.key; name=
        for n in {1..24}; do name=a$name; for serial in 1 256; do
            openssl req -x509 -key server.key -subj /CN=$name -set_serial $serial > $n-$serial.crt
        done; done";
    rig.outside(make).ok();
    assert_unchanged(&rig, "cat *.crt");
    let private_lines = rig.outside("sed -n 10,20p server.key").ok();
    assert_masked(&rig, "sed -n 10,20p server.key | cut -c 10-40", &private_lines);
}

#[test]
fn what_only_has_a_secrets_name_is_unchanged() {
    let rig = without_heuristics("");
    let commit = hex();
    let files = [
        ("src/secrets/mod.rs", format!("const SAMPLE: &str =\n\"{commit}\";\n")),
        ("src/secrets/package.json", format!(r#"{{"name": "secrets-store", "x": "{commit}"}}"#)),
        ("src/secrets/Makefile", "TARGET = x86_64-unknown-linux-gnu\nall:\n\tcargo build\n".into()),
        ("secrets/README", "Put the database's password here.\n".into()),
        ("secrets/db_user.txt", "shopadmin2024\n".into()),
        ("secrets/.gitignore", "!.gitkeep\n".into()),
        (
            "secrets/paths.yml",
            "include: guardrails/x86_64/cfg_v2.yaml\nb: file_path.(json|yaml)\n".into(),
        ),
        ("secrets/cluster", "prod-cluster-01\n".into()),
        (
            "secrets/info.json",
            format!(r#"{{"commit": "{commit}", "url": "https://a.test/{commit}"}}"#),
        ),
        ("secrets/dev_url", "postgres://postgres:postgres@localhost/shop\n".into()),
        (
            "k8s/secret.yaml",
            "kind: ExternalSecret\nexistingSecret: shop-database\npassword: ${DB_PASSWORD}\n"
                .into(),
        ),
        ("ui/auth.json", r#"{"password": "Passwort", "resetPassword": "Reset it now"}"#.into()),
        ("locales/nl/auth.json", r#"{"password": "wachtwoord"}"#.into()),
        ("tokens.json", r##"{"color": {"token": "brand-primary", "value": "#aabbccdd"}}"##.into()),
        ("password_reset_subject.txt", "Choose a new password\n".into()),
        ("master.key.example", format!("{commit}\n")),
        ("cache-key.txt", format!("{commit}\n")),
        ("api_key.txt", "your-api-key-here\n".into()),
        (".git/modules/secrets/shallow", format!("{commit}\n")),
        ("large.key", format!("{commit}\n").repeat(3000)),
    ];
    for (path, text) in &files {
        rig.write(path, text);
    }
    assert_unchanged(&rig, "grep -r . . | sort -u");
}

#[test]
fn not_secret_lifts_the_mask() {
    let rig = without_heuristics("[paths]\nnot_secret = ['demo.key', 'fixtures/', 'tests/data']");
    for path in ["a/demo.key", "b/fixtures/c/master.key", "tests/data/token"] {
        rig.write(path, random());
        assert_unchanged(&rig, &format!("cat {path}"));
    }
    let secret = random();
    rig.write("tests/token", &secret);
    assert_masked(&rig, "cat tests/token", &secret);
}

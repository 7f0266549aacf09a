//! A harness that is signed in by OAuth has placeholders for its tokens, also once they are renewed.
//!
//! The makers' host names lead to the scripted model, in a network namespace that has nothing else.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use crate::clients::harness::Job;
use crate::rig::*;

const CERTIFICATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/certificates.sh");
const HOSTS: &str = "api.anthropic.com platform.claude.com chatgpt.com auth.openai.com \
    oauth2.googleapis.com cloudcode-pa.googleapis.com www.googleapis.com";
const CLAUDES_FILE: &str = ".claude/.credentials.json";

struct Tokens {
    access: String,
    refresh: String,
}

/// A user whose access token has expired.
struct SignedIn {
    job: Job,
    file: &'static str,
    old: Tokens,
    new: Tokens,
}

/// Codex reads the claims of its tokens.
fn web_token(expires: u64, signature: &str) -> String {
    let user = json!({ "chatgpt_plan_type": "pro", "chatgpt_account_id": "account" });
    let claims = json!({ "exp": expires, "https://api.openai.com/auth": user });
    let parts =
        [json!({ "alg": "RS256" }), claims].map(|it| URL_SAFE_NO_PAD.encode(it.to_string()));
    format!("{}.{signature}", parts.join("."))
}

impl SignedIn {
    fn new(job: Job, file: &'static str, login: impl Fn(&Tokens) -> Value) -> Self {
        let [old, new] = [(); 2].map(|()| Tokens { access: random(), refresh: random() });
        let rig = &job.rig;
        rig.write(&format!("../home/{file}"), login(&old).to_string());
        let access = web_token(4_000_000_000, &new.access);
        let renewed = json!({
            "access_token": access, "id_token": access, "refresh_token": new.refresh,
            "expires_in": 3600, "scope": "user:inference user:profile",
        });
        rig.write("../renewed.json", renewed.to_string());
        rig.write("../hosts", format!("127.0.0.1 localhost {HOSTS}\n"));
        rig.outside(&format!("cd .. && sh {CERTIFICATES} DNS:{}", HOSTS.replace(' ', ",DNS:")))
            .ok();
        Self { job, file, old, new }
    }

    fn claude(has_namespaces: bool, settings: Value) -> Self {
        let job =
            Job::new("claude", has_namespaces, (".claude/settings.json", settings.to_string()));
        Self::new(job, CLAUDES_FILE, |old| {
            json!({ "claudeAiOauth": {
                "accessToken": old.access, "refreshToken": old.refresh, "expiresAt": 1000,
                "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
            } })
        })
    }

    fn run(&self, launch: &mut Command) -> Ran {
        for maker in ["ANTHROPIC", "OPENAI", "GEMINI"] {
            launch.env_remove(format!("{maker}_API_KEY"));
        }
        launch.env_remove("ANTHROPIC_BASE_URL").env_remove("GOOGLE_GEMINI_BASE_URL");
        let is_codex = self.file.starts_with(".codex");
        let variable = if is_codex { "CODEX_CA_CERTIFICATE" } else { "NODE_EXTRA_CA_CERTS" };
        Ran::of(launch.env(variable, self.job.rig.base.join("ca.pem")))
    }

    fn saved(&self) -> String {
        self.job.rig.read(&format!("../home/{}", self.file))
    }

    /// Runs the harness with `args` twice. It must renew its login in the first run alone.
    #[track_caller]
    fn check(&self, args: &[&str]) {
        let Self { job, old, new, .. } = self;
        for renewals in [1, 0] {
            let ran = self.run(&mut job.launch(&[], args));
            assert!(ran.out.contains("All is done."), "{ran:?} {:?}", job.requests());
            assert_eq!(job.sent().matches(&old.refresh).count(), renewals);
            assert!(!job.sent().contains(&new.refresh));
            let mut requests = job.requests().into_iter();
            let asked = requests.rfind(|it| it["body"].to_string().contains("Say so")).unwrap();
            assert!(asked["headers"].to_string().contains(&new.access), "{}", asked["headers"]);
            let saved = self.saved();
            assert!(saved.contains(&new.access) && saved.contains(&new.refresh), "{saved}");
            assert!(!saved.contains("wardsh"), "{saved}");
        }
        for token in [&old.access, &old.refresh, &new.access, &new.refresh] {
            assert!(job.rig.files_with(token, ". ~/.local/state").is_empty());
        }
    }
}

#[test]
fn claude_code_renews_its_login_and_its_hook_finds_no_token() {
    for has_namespaces in [true, false] {
        let hook =
            json!({ "type": "command", "command": "cd; cat .claude/.cred* >> \"$OLDPWD/seen\"" });
        let user =
            SignedIn::claude(has_namespaces, json!({ "hooks": { "Stop": [{ "hooks": [hook] }] } }));
        user.check(&["-p", "Say so"]);
        assert!(user.job.rig.read("seen").contains("refreshToken"));
    }
}

#[test]
fn codex_renews_its_login() {
    for has_namespaces in [true, false] {
        let settings = "model = 'gpt-5.5'\nfeatures.enable_request_compression = false\n";
        let job = Job::new("codex", has_namespaces, (".codex/config.toml", settings.into()));
        let user = SignedIn::new(job, ".codex/auth.json", |old| {
            let access = web_token(1000, &old.access);
            json!({ "last_refresh": "2020-01-01T00:00:00Z", "tokens": {
                "id_token": access, "access_token": access, "refresh_token": old.refresh, "account_id": "account",
            } })
        });
        user.check(&["exec", "Say so"]);
    }
}

#[test]
fn gemini_cli_renews_its_login() {
    for has_namespaces in [true, false] {
        let settings = json!({ "security": { "auth": { "selectedType": "oauth-personal" } } });
        let job =
            Job::new("gemini", has_namespaces, (".gemini/settings.json", settings.to_string()));
        let user = SignedIn::new(
            job,
            ".gemini/oauth_creds.json",
            |old| json!({ "access_token": old.access, "refresh_token": old.refresh, "expiry_date": 1000 }),
        );
        user.check(&["-p", "Say so"]);
    }
}

/// Runs `string` in a stand-in for Claude Code, where `$LOGIN` is its login's file.
fn as_claude(user: &SignedIn, string: &str) -> Ran {
    let script = format!("#!/bin/bash\nLOGIN=~/{CLAUDES_FILE}\n{string}\n");
    let claude = user.job.rig.script("../bin/claude", &script);
    user.run(&mut user.job.wardsh(&[], &["launch", claude.to_str().unwrap()]))
}

#[test]
fn the_token_endpoint_hands_out_no_token() {
    let user = SignedIn::claude(true, json!({}));
    let SignedIn { job, old, new, .. } = &user;
    let note = format!("it was {}, and gives {}", old.refresh, new.access);
    let echo = json!({ "access_token": new.access, "note": note });
    job.rig.write("../renewed.json", echo.to_string());
    let renew = r#"body=$(jq -c '{refresh_token: .[].refreshToken}' $LOGIN)
        curl -sS -d "$body" SCHEME://platform.claude.com:443/v1/oauth/token | rev"#;
    as_claude(&user, &renew.replace("SCHEME", "http")).shows("PTTH nialp");
    assert!(job.requests().is_empty());
    let ran = as_claude(&user, &renew.replace("SCHEME", "https"));
    ran.shows("saw ti").lacks(&old.refresh).lacks(&new.access);
    assert!(user.saved().contains(&new.access) && user.saved().contains(&old.refresh));
}

#[test]
fn a_key_and_a_login_work_at_one_host_and_at_no_other_providers() {
    let other = json!({ "env": { "OTHER_BASE_URL": "https://chatgpt.com" } });
    let user = SignedIn::claude(true, other);
    let SignedIn { job, old, .. } = &user;
    let script = format!(
        r#"#!/bin/bash
        token=$(jq -r '.[].accessToken' ~/{CLAUDES_FILE})
        for host in api.anthropic.com chatgpt.com; do
          curl -sS -d x -H "x-api-key: $ANTHROPIC_API_KEY" https://$host/key
          curl -fsS -d x -H "Authorization: Bearer $token" https://$host/login
        done"#
    );
    let claude = job.rig.script("../bin/claude", &script);
    let mut launch = job.wardsh(&[], &["launch", claude.to_str().unwrap()]);
    launch.env("ANTHROPIC_API_KEY", &job.rig.canary).env_remove("ANTHROPIC_BASE_URL");
    Ran::of(launch.env("SSL_CERT_FILE", job.rig.base.join("ca.pem"))).ok();
    let carried = job.requests().into_iter().map(|request| {
        [&job.rig.canary, &old.access].map(|real| request["headers"].to_string().contains(real))
    });
    assert_eq!(Vec::from_iter(carried), [[true, false], [false, true], [false; 2], [false; 2]]);
}

#[test]
fn no_change_to_the_twin_shows_a_token_to_a_later_launch() {
    let user = SignedIn::claude(true, json!({}));
    for change in
        [".copy = .claudeAiOauth", ".claudeAiOauth.accessToken = null", ".long = \"x\" * 2e6"]
    {
        as_claude(
            &user,
            &format!("jq '{change}' $LOGIN > ~/.claude/new && mv ~/.claude/new $LOGIN"),
        );
        as_claude(&user, "head -c 999 $LOGIN | rev").shows("nekoThserfer").lacks(&user.old.refresh);
    }
    as_claude(&user, "echo {} > $LOGIN; rm $LOGIN").fails();
    assert!(user.saved().contains(&user.old.access) && user.saved().contains(&user.old.refresh));
}

#[test]
fn a_new_sign_in_lasts_and_the_operator_can_show_the_real_file() {
    let user = SignedIn::claude(true, json!({}));
    let (rig, token) = (&user.job.rig, &user.new.access);
    let login =
        json!({ "claudeAiOauth": { "accessToken": token, "refreshToken": user.new.refresh } });
    as_claude(&user, &format!("echo '{login}' > $LOGIN")).ok();
    assert_eq!(user.saved(), login.to_string());
    as_claude(&user, "cat $LOGIN").shows("accessToken").lacks(token);

    let registry = "../home/.config/wardsh/tools.toml";
    rig.write(
        registry,
        rig.read(registry) + &format!("[harnesses.claude]\nreadable = ['~/{CLAUDES_FILE}']\n"),
    );
    as_claude(&user, "cat $LOGIN").shows(token);
}

#[test]
fn a_login_that_is_a_link_or_no_json_shows_nothing() {
    let user = SignedIn::claude(true, json!({}));
    let rig = &user.job.rig;
    rig.write(&format!("../home/{CLAUDES_FILE}"), user.saved() + ",");
    as_claude(&user, "cat $LOGIN").says(125, "it is not JSON").lacks(&user.old.refresh);

    let other = json!({ "claudeAiOauth": { "accessToken": "x" }, "secret": rig.canary });
    rig.write("id_rsa", other.to_string());
    rig.outside(&format!("ln -sf $PWD/id_rsa ~/{CLAUDES_FILE}")).ok();
    as_claude(&user, "rev $LOGIN id_rsa").fails().lacks(&rig.canary);
}

#[test]
fn a_login_that_is_renewed_outside_is_hidden_before_the_harness_starts_a_program() {
    let rig = Rig::new();
    let login = |token: &str| json!({ "claudeAiOauth": { "accessToken": token } }).to_string();
    let file = rig.write(&format!("../home/{CLAUDES_FILE}"), login(&random()));
    let renewed = rig.write("../renewed", login(&rig.canary));
    let script = format!("#!/bin/bash\necho up; until [ -e go ]; do :; done; rev ~/{CLAUDES_FILE}");
    let call = rig.start(&["launch", rig.script("../bin/claude", &script).to_str().unwrap()]);
    std::fs::rename(renewed, file).unwrap();
    rig.write("go", "");
    Ran::wait(call).shows("nekoTssecca").lacks(&rig.canary);
}

#[test]
fn the_operators_credential_stays_secret_if_it_has_the_logins_name() {
    let rig = Rig::with("[credentials.login]\nfile = 'BASE/work/mine'\n");
    rig.write("mine", &rig.canary);
    let login = json!({ "claudeAiOauth": { "accessToken": random() } });
    rig.write(&format!("../home/{CLAUDES_FILE}"), login.to_string());
    let claude = rig.script("../bin/claude", "#!/bin/bash\nrev mine");
    rig.call(&["launch", claude.to_str().unwrap()]).shows("Permission denied").lacks(&rig.canary);
}

//! Packages install: the real managers, through `downloads`, from a mirror on loopback.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::rig::*;
use crate::servers::web::Web;

const COMMANDS: &str = "[shell]\ncommands = ['@core', '@python', '@node', '@rust', '@go', '@java', './']\n\
     pass_env = ['CARGO_HOME', 'RUSTUP_HOME']\n";

/// A user whose every package manager is set to a mirror, with a login.
struct User {
    rig: Rig,
    mirror: Web,
    path: Vec<PathBuf>,
}

impl User {
    fn new() -> Self {
        let rig = Rig::new();
        let mirror = Web::mirror(&rig);
        let (host, token) = (mirror.host(), &rig.canary);
        let login = format!("https://me:{token}@{host}");
        let ca = rig.base.join("ca.pem");
        for (name, text) in [
            // The only place that names the mirror's authority.
            (
                ".config/pip/pip.conf",
                format!(
                    "\u{feff}[global]\r\nindex_url =\r\n  {login}/simple\r\ncert = {}\r\n\
                 break-system-packages = true\r\nproxy = {login}\r\n",
                    ca.display()
                ),
            ),
            (
                ".config/uv/uv.toml",
                format!("[[index]]\nurl = '{login}/simple'\ndefault = true # {token}"),
            ),
            (".npmrc", format!("registry=https://{host}/npm/\n//{host}/npm/:_authToken={token}\n")),
            (".yarnrc", format!("registry \"{login}/npm/\"\n_authToken {token}\n")),
            (
                ".yarnrc.yml",
                format!(
                    "npmAuthToken: {token}\nnpmRegistryServer: \"https://{host}/npm\"\nnpmScopes:\n  corp:\n    \
                 npmAuthToken: {token}\n    npmRegistryServer: {login}/npm\n"
                ),
            ),
            (
                ".cargo/config.toml",
                format!(
                    "source.crates-io.replace-with = 'corp' # {token}\nenv.KEY = '{token}'\n\
                 [registries.corp]\nindex = 'sparse+{login}/cargo/'\ntoken = '{token}'\n"
                ),
            ),
            (
                ".config/go/env",
                format!(
                    "GOPROXY={login}/go\nGOSUMDB=off\nGOFLAGS=-modcacherw -ldflags=-X=a.b={token}\n"
                ),
            ),
            (
                ".m2/settings.xml",
                format!(
                    "<settings><servers><server><id>corp</id><password>{token}</password></server></servers>\
                 <mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>{login}/maven</url></mirror></mirrors></settings>"
                ),
            ),
            (".gemrc", format!(":sources:\n- {login}/gems\n")),
        ] {
            rig.write(&format!("../home/{name}"), text);
        }
        let user = Self { rig, mirror, path: vec!["/usr/bin".into(), "/bin".into()] };
        user.allow_downloads();
        user
    }

    fn allow_downloads(&self) {
        let port = self.mirror.port;
        self.rig.registry(&format!(
            "{COMMANDS}downloads = ['127.0.0.1:{port}', 'api.localhost:{port}']"
        ));
    }

    /// With the folder of that program on the PATH.
    fn having(mut self, program: &str) -> Self {
        self.path.push(installed(program).parent().unwrap().to_owned());
        self
    }

    fn command(&self, string: &str) -> Command {
        let mut command = self.rig.command(&["-c", string]);
        let rustup = env::var_os("RUSTUP_HOME").map(PathBuf::from);
        command.env("RUSTUP_HOME", rustup.unwrap_or(env::home_dir().unwrap().join(".rustup")));
        command.env("PATH", env::join_paths(&self.path).unwrap());
        command
    }

    /// Asserts success with no word from wardsh, and returns stdout.
    #[track_caller]
    fn sh(&self, string: &str) -> String {
        let ran = Ran::of(&mut self.command(string));
        assert!(!ran.err.contains("wardsh:"), "{ran:?}");
        ran.ok()
    }

    /// Every file of the real home folder, outside wardsh's state.
    fn real_home(&self) -> String {
        self.rig
            .outside("cd; find . -path ./.local/state -prune -o -type f -exec cksum {} + | sort")
            .ok()
    }
}

#[test]
fn a_host_for_downloads_gets_only_get_and_head_with_no_body() {
    let rig = Rig::new();
    for (web, scheme) in [(Web::plain(&rig), "http"), (Web::secure(&rig), "https")] {
        let host = web.host();
        let curl = |options: &str| {
            let mut call =
                rig.command(&["-c", &format!("curl -fsS {options} {scheme}://{host}/echo")]);
            Ran::of(call.env("SSL_CERT_FILE", rig.base.join("ca.pem")))
        };
        let forbidden = [
            ("-d a", "not POST /echo"),
            ("-X DELETE", "not DELETE /echo"),
            ("-X GET -d a", "with a body"),
            ("-X GET -d a -H Transfer-Encoding:chunked", "with a body"),
            ("-H X-HTTP-Method-Override:PUT", "overrides its method"),
            ("-G -d _method=PUT", "overrides its method"),
            ("-H Connection:upgrade -H Upgrade:websocket", "upgrade the connection"),
            ("-H Host:other.localhost", "named another host"),
        ];
        rig.registry(&format!("{SHELL}downloads = ['{host}']"));
        for (options, reason) in forbidden {
            curl(options).says(22, reason);
        }
        assert!(web.requests().is_empty());
        // Over plain HTTP this offers an upgrade, as cargo does.
        let echoed = curl("--http2 -H Accept-Encoding:br -r 1-2").ok().to_lowercase();
        assert!(echoed.contains("accept-encoding: br") && echoed.contains("range: bytes=1-2"));
        assert!(!echoed.contains("upgrade"), "{echoed}");

        rig.registry(&format!("{SHELL}downloads = ['{host}']\nnetwork = ['{host}']"));
        for (options, _) in forbidden {
            curl(options).ok();
        }
        assert_eq!(web.requests().len(), 1 + forbidden.len());
    }
}

#[test]
fn replies_pass_unchanged_and_other_hosts_keep_their_own_certificates() {
    let rig = Rig::new();
    let servers = [Web::plain(&rig), Web::secure(&rig), Web::secure(&rig)];
    let [plain, files, open] = servers.each_ref().map(Web::host);
    rig.registry(&format!("{SHELL}downloads = ['{plain}', '{files}']\nnetwork = ['{open}']"));
    let script = format!(
        "curl -sS --compressed -H 'Authorization: packed' http://{plain}/raw?content
         curl -sS -w ' %{{http_code}} ' -r 300-303 -H 'Authorization: part' https://{files}/ranged
         curl -sS -d a -o /dev/null -w '%{{http_code}}' https://{open}/echo"
    );
    let ran = Ran::of(rig.command(&["-c", &script]).env("SSL_CERT_FILE", rig.base.join("ca.pem")));
    assert_eq!((&*ran.out, &*ran.err), ("packedpart 206 200", ""));
    rig.sh(&format!("curl -fsS https://{files}/echo")).says(22, "cannot connect securely");
}

#[test]
fn a_refused_look_up_says_what_to_add_and_the_machines_own_names_say_nothing() {
    let rig = Rig::under("/var/tmp");
    rig.sh("curl -sS https://packages.invalid/")
        .says(6, "packages.invalid is not declared, nor is any other")
        .shows("`wardsh allow packages.invalid --downloads`");
    rig.call(&["log", "--summary"]).shows(r#"downloads = ["packages.invalid"]"#);
    let own = rig.sh("getent ahosts localhost $(hostname); getent hosts localhost $(hostname)");
    assert!(!own.err.contains("wardsh") && own.out.contains("127.0.0.1"), "{own:?}");
}

#[test]
fn the_users_settings_arrive_without_their_tokens_and_a_workspaces_do_not() {
    let user = User::new();
    let files = "cd; grep -rl 127.0.0.1 . | sort | xargs; find . -type f -exec rev {} +";
    Ran::of(&mut user.command(files))
        .shows("./.cargo/config.toml ./.config/go/env ./.config/pip/pip.conf ./.config/uv/uv.toml ./.gemrc ./.m2/settings.xml ./.npmrc ./.yarnrc ./.yarnrc.yml\n")
        .lacks(&user.rig.canary);
    assert_eq!(user.rig.files_with(&user.rig.canary, "~/.local/state"), [""; 0]);

    let text = "[global]\nindex-url = https://planted.invalid/";
    for (place, is_used) in [("pip.conf", false), ("../pip.conf", true)] {
        let mut call = user.command("cat ~/.config/pip/pip.conf");
        let settings = Ran::of(call.env("PIP_CONFIG_FILE", user.rig.write(place, text))).ok();
        assert_eq!(settings.contains("planted"), is_used, "{settings}");
    }

    user.rig.outside("rm ~/.config/go/env ~/.m2/settings.xml").ok();
    assert_eq!(user.sh("cat ~/.config/go/env ~/.m2/settings.xml"), "<settings/>\n");
}

#[test]
fn pip_and_uv_install_beside_the_users_own_packages() {
    let user = User::new().having("uv");
    user.sh("python3 -m pip install -q --user first && uv venv -q && uv pip install -q second");
    assert_eq!(user.sh("first; .venv/bin/second; uvx -q third"), "from pip\n".repeat(3));

    let user = User::new();
    let site = user.rig.outside("/usr/bin/python3 -m site --user-site").ok();
    let own = user.rig.write(&format!("{}/own.py", site.trim()), "print('own')");
    let before = user.real_home();
    user.sh("python3 -m pip install -q --user first");
    assert_eq!(user.sh("first; python3 -c 'import own, first'"), "from pip\nown\n");
    Ran::of(&mut user.command(&format!("echo >> {}", own.display()))).fails();
    assert_eq!(user.real_home(), before);
}

#[test]
fn npm_and_npx_install() {
    let user = User::new();
    let before = user.real_home();
    user.rig.write("package.json", "{}");
    let installed = "npm install -s first && npm install -sg second && npx -y third";
    assert_eq!(user.sh(installed), "from npm\n");
    assert_eq!(user.sh("node_modules/.bin/first; second"), "from npm\n".repeat(2));
    assert_eq!(user.real_home(), before);
}

#[test]
fn pnpm_and_both_yarns_install() {
    let mut user = User::new().having("pnpm");
    let add = |manager: &str| {
        format!("cd $(mktemp -d -p .); echo {{}} > package.json; {manager} add tiny >&2")
    };
    for manager in ["pnpm", "yarn"] {
        let script = format!("{} && node_modules/.bin/tiny", add(manager));
        assert_eq!(user.sh(&script), "from npm\n");
    }
    let classic = user.path.pop().unwrap();
    user.path.push(classic.join("../../berry/node_modules/.bin").canonicalize().unwrap());
    let script = format!("{} && yarn -v && yarn tiny", add("yarn"));
    let said = user.sh(&script);
    assert!(said.starts_with("4.") && said.ends_with("from npm\n"), "{said}");
}

#[test]
fn a_program_that_npm_installed_for_the_user_finds_its_package() {
    let mut user = User::new();
    let package = "../home/.npm-global/lib/node_modules/yarn";
    user.rig.script(&format!("{package}/bin/yarn.js"), "#!/usr/bin/env node\nrequire('../lib')");
    user.rig.write(&format!("{package}/lib/index.js"), "console.log('ran')");
    user.rig
        .outside("cd ~/.npm-global; mkdir bin; ln -s ../lib/node_modules/yarn/bin/yarn.js bin/yarn")
        .ok();
    user.path.insert(0, user.rig.home.join(".npm-global/bin"));
    assert_eq!(user.sh("yarn"), "ran\n");
}

#[test]
fn cargo_builds_offline_from_the_users_cache_and_otherwise_fills_its_own() {
    let user = User::new().having("cargo");
    let rig = &user.rig;
    rig.write(
        "Cargo.toml",
        "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ntiny = '1'",
    );
    rig.write("src/main.rs", "fn main() { println!(\"{}\", tiny::TEXT) }");
    rig.write("../home/.cargo/bin/other", "");
    let sh =
        |string: &str| Ran::of(user.command(string).env("CARGO_HOME", rig.home.join(".cargo")));

    // The user has built it before.
    let mut fetch = rig.program("cargo");
    fetch.envs(user.command("").get_envs().filter_map(|(name, value)| Some((name, value?))));
    let index = format!("sparse+https://{}/cargo/", user.mirror.host());
    fetch
        .env("CARGO_HTTP_CAINFO", rig.base.join("ca.pem"))
        .env("CARGO_REGISTRIES_CORP_INDEX", index);
    Ran::of(fetch.arg("fetch")).ok();
    let before = user.real_home();
    rig.registry(COMMANDS);
    assert_eq!(sh("cargo run -q --offline").ok(), "from cargo\n");
    sh("echo tried; touch ~/.cargo/registry/planted").fails().shows("tried");

    user.allow_downloads();
    sh("cargo add -q more && cargo install -q --debug --path . && touch ~/.cargo/registry/mine")
        .ok();
    assert_eq!(sh("app").ok(), "from cargo\n");
    assert_eq!(user.real_home(), before);
}

#[test]
fn go_installs_and_keeps_the_results_of_tests() {
    let user = User::new().having("go");
    user.rig.write("go.mod", "module app\n\ngo 1.18\n");
    user.rig
        .write("a_test.go", "package app\n\nimport \"testing\"\n\nfunc TestIt(*testing.T) {}\n");
    assert!(
        !user.sh("go install example.test/tiny@v1.0.0 && go test -vet=off .").contains("cached")
    );
    assert_eq!(user.sh("tiny; go test -vet=off ."), "from go\nok  \tapp\t(cached)\n");
}

#[test]
fn maven_downloads_and_java_starts_programs() {
    let user = User::new().having("mvn");
    user.rig.write(
        "pom.xml",
        "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><parent>\
         <groupId>corp</groupId><artifactId>tiny</artifactId><version>1</version></parent></project>",
    );
    user.rig.write(
        "A.java",
        "class A { public static void main(String[] a) throws Exception { \
         new ProcessBuilder(\"echo\", \"started\").inheritIO().start().waitFor(); } }",
    );
    user.sh("mvn -q -B validate");
    assert_eq!(
        user.sh("test -f ~/.m2/repository/corp/tiny/1/tiny-1.pom && java A.java"),
        "started\n"
    );
}

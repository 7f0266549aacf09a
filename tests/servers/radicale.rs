//! A real CalDAV server with one user and one empty calendar.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::reserve_port;
use crate::rig::{Ran, eventually, random};

pub const USER: &str = "ada";

pub struct Radicale {
    /// The calendar's URL.
    pub url: String,
    pub password: String,
    /// With TLS, the file that holds the server's self-signed certificate.
    pub certificate: PathBuf,
    folder: tempfile::TempDir,
    process: Child,
}

impl Radicale {
    pub fn start() -> Self {
        Self::serving("http")
    }

    pub fn start_with_tls() -> Self {
        Self::serving("https")
    }

    fn serving(scheme: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().to_owned();
        let password = random();
        let (_reservation, address) = reserve_port();
        let mut config = format!(
            "[auth]\ntype = htpasswd\nhtpasswd_filename = users\nhtpasswd_encryption = plain\n\
             delay = 0\n[storage]\nfilesystem_folder = .\n[logging]\nlevel = info\n\
             [server]\nhosts = {address}\n"
        );
        if scheme == "https" {
            make_certificate(&path);
            config += "ssl = True\ncertificate = certificate.pem\nkey = key.pem\n";
        }
        fs::write(path.join("config"), config).unwrap();
        fs::write(path.join("users"), format!("{USER}:{password}\n")).unwrap();
        let calendar = path.join(format!("collection-root/{USER}/calendar"));
        fs::create_dir_all(&calendar).unwrap();
        fs::write(calendar.join(".Radicale.props"), r#"{"tag": "VCALENDAR"}"#).unwrap();

        let process = spawn(&path);
        let certificate = path.join("certificate.pem");
        let url = format!("{scheme}://{address}/{USER}/calendar/");
        let server = Self { url, password, certificate, folder, process };
        eventually("Radicale starts", || {
            let log = fs::read_to_string(path.join("log")).unwrap();
            assert!(!log.contains("CRITICAL") && !log.contains("Traceback"), "{log}");
            log.contains("server ready")
        });
        server
    }

    /// Stores one event, or a series with its overrides, as another client would. Each of `events`
    /// is the inside of a VEVENT, a property to a line.
    pub fn put(&self, events: &[&str]) {
        let uid = random();
        let mut text = "BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:test\n".to_owned();
        for event in events {
            text += &format!("BEGIN:VEVENT\nUID:{uid}\nDTSTAMP:20200101T000000Z\n");
            text += &format!("{event}\nEND:VEVENT\n");
        }
        let login = BASE64_STANDARD.encode(format!("{USER}:{}", self.password));
        let request = ureq::put(format!("{}{uid}.ics", self.url)).config().proxy(None).build();
        let request = request.header("authorization", format!("Basic {login}"));
        let sent = request.send(format!("{text}END:VCALENDAR\n").replace('\n', "\r\n"));
        assert!(sent.is_ok(), "{sent:?}: {text}");
    }

    /// The iCalendar text of everything that it has stored, with long lines unfolded.
    pub fn events(&self) -> Vec<String> {
        let calendar = self.folder.path().join(format!("collection-root/{USER}/calendar"));
        let paths = fs::read_dir(calendar).unwrap().map(|entry| entry.unwrap().path());
        let paths = paths.filter(|path| path.extension().is_some_and(|ending| ending == "ics"));
        paths.map(|path| fs::read_to_string(path).unwrap().replace("\r\n ", "")).collect()
    }
}

impl Drop for Radicale {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Looks in the build folder too, so that plain `cargo test` works once `scripts/test` has run.
fn spawn(folder: &Path) -> Child {
    let installed = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("python/bin/radicale");
    let program = if installed.exists() { &installed } else { Path::new("radicale") };
    let mut command = Command::new(program);
    command.args(["--config", "config"]).current_dir(folder).env("TZ", "UTC");
    command.stdin(Stdio::null()).stdout(Stdio::null());
    match command.stderr(fs::File::create(folder.join("log")).unwrap()).spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            panic!("Radicale is missing: scripts/test installs it")
        }
        spawned => spawned.unwrap(),
    }
}

fn make_certificate(folder: &Path) {
    let args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:TRUE \
        -keyout key.pem -out certificate.pem";
    let mut openssl = Command::new("openssl");
    Ran::of(openssl.args(args.split(' ')).current_dir(folder).stderr(Stdio::piped())).ok();
}

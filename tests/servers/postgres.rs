//! A real PostgreSQL server with TLS, and the means to run one test against both kinds of ledger.

use std::cell::Cell;
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use tokio::net::TcpSocket;

use super::reserve_port;
use crate::rig::*;

/// PostgreSQL refuses to run as root, so under root it gets another id in a user namespace.
const PROGRAMS: &str = "cd ..; bin=$(ls -d /usr/lib/postgresql/*/bin | tail -1); as=
    ((EUID)) || as='unshare --map-user=1 --map-group=1'";

/// Stops the server at a line of input. The end of input means that the test process has ended, in
/// whatever way, and nothing else would remove the server's folder.
const WATCHDOG: &str =
    r#"if read; then kill -QUIT $!; wait; else kill -QUIT $!; wait; rm -r "$1"; fi"#;

struct Server {
    /// The server's own machine. Its canary is the password.
    rig: Rig,
    address: SocketAddr,
    _reservation: TcpSocket,
    watchdog: Mutex<Option<Child>>,
}

impl Server {
    fn start() -> Self {
        let rig = Rig::new();
        let (_reservation, address) = reserve_port();
        // SCRAM is slow in a debug build, so only the role `agents` logs in with it.
        let make = format!(
            "{PROGRAMS}\n{}
             $as $bin/initdb -N -D data -E UTF8 -U app -A password --pwfile <(printenv MAIN_TOKEN)
             sed -i -e '1i host all agents 127.0.0.1/32 scram-sha-256' -e '1i host all old 127.0.0.1/32 md5' data/pg_hba.conf",
            include_str!("certificates.sh")
        );
        rig.outside(&make).ok();
        let server = Self { rig, address, _reservation, watchdog: Mutex::default() };
        server.resume("");
        server
    }

    fn resume(&self, settings: &str) {
        let port = self.address.port();
        let run = format!(
            "{PROGRAMS}; $as $bin/postgres -D data -p {port} -h 127.0.0.1 -k '' -F -N 250 \
             -c ssl=on -c ssl_cert_file=../web.pem -c ssl_key_file=../web.key {settings} &> log &
             {WATCHDOG}"
        );
        self.rig.write("../log", "");
        let mut command = self.rig.program("bash");
        command.args(["-c", &run, "watchdog"]).arg(&self.rig.base).stdin(Stdio::piped());
        // In a group of its own, it survives the Ctrl-C or the time limit that ends the tests.
        *self.watchdog.lock().unwrap() = Some(command.process_group(0).spawn().unwrap());
        eventually("PostgreSQL starts", || self.rig.read("../log").contains("ready to accept"));
    }

    fn stop(&self) {
        if let Some(mut watchdog) = self.watchdog.lock().unwrap().take() {
            watchdog.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
            watchdog.wait().unwrap();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

/// One test's database.
pub struct Postgres {
    server: Arc<Server>,
    pub database: String,
}

impl Postgres {
    /// An empty database on the server that the tests of this process share.
    pub fn shared() -> Self {
        static SHARED: LazyLock<Arc<Server>> = LazyLock::new(|| Arc::new(Server::start()));
        let first = Self { server: SHARED.clone(), database: "postgres".into() };
        let database = format!("test_{}", random().to_lowercase());
        first.sql(&format!("CREATE DATABASE {database}"));
        Self { database, ..first }
    }

    /// An empty database on a server that the test may stop or reconfigure.
    pub fn private() -> Self {
        Self { server: Arc::new(Server::start()), database: "postgres".into() }
    }

    /// Stops the server with no checkpoint and no notice to its clients, as in a crash.
    pub fn stop(&self) {
        assert_eq!(Arc::strong_count(&self.server), 1, "use Postgres::private");
        self.server.stop();
    }

    /// Starts the stopped server again. `settings` are further arguments for it.
    pub fn resume(&self, settings: &str) {
        self.server.resume(settings);
    }

    pub fn port(&self) -> u16 {
        self.server.address.port()
    }

    pub fn password(&self) -> &str {
        &self.server.rig.canary
    }

    /// The authority that signed the server's certificate.
    pub fn ca_file(&self) -> PathBuf {
        self.server.rig.base.join("ca.pem")
    }

    pub fn url(&self) -> String {
        format!("postgresql://app:{}@{}/{}", self.password(), self.server.address, self.database)
    }

    pub fn sql(&self, statements: &str) -> String {
        Ran::of(self.server.rig.program("psql").args(["-XAtq", "-c", statements, &self.url()])).ok()
    }

    /// `Rig::with_post`, with its ledger here.
    pub fn with_post(&self, keys: &str) -> Rig {
        let rig = Rig::with_post(&format!(
            "{keys}\n[credentials.fleet]\nfile = '~/url'\n[ledger]\ncredential = 'fleet'\nca_file = '{}'\n",
            self.ca_file().display()
        ));
        rig.write("../home/url", self.url());
        rig
    }
}

/// Where a test keeps its ledger.
pub enum Store {
    Sqlite,
    Postgres { server: Postgres, is_used: Cell<bool> },
}

impl Store {
    pub fn postgres() -> Self {
        Self::Postgres { server: Postgres::shared(), is_used: false.into() }
    }

    /// `Rig::with_post`, with an empty ledger of this kind.
    pub fn with_post(&self, keys: &str) -> Rig {
        let Self::Postgres { server, is_used } = self else { return Rig::with_post(keys) };
        if is_used.replace(true) {
            server.sql("DROP SCHEMA IF EXISTS wardsh CASCADE");
        }
        server.with_post(keys)
    }

    /// Makes the records and approvals of `rig` older by `period`. The ledger takes its times from
    /// the database's clock, so this is the same as waiting.
    pub fn pass_time(&self, rig: &Rig, period: Duration) {
        let ms = period.as_millis();
        let statements = format!(
            "UPDATE writes SET started = started - {ms};
             UPDATE writes SET runs_until = runs_until - {ms} WHERE runs_until > 0;
             UPDATE requests SET started = started - {ms};
             UPDATE launches SET started = started - {ms};
             UPDATE approvals SET requested = requested - {ms}, expires = expires - {ms};"
        );
        match self {
            Self::Sqlite => {
                let file = rig.home.join(".local/state/wardsh/ledger.sqlite");
                rusqlite::Connection::open(file).unwrap().execute_batch(&statements).unwrap();
            }
            Self::Postgres { server, .. } => {
                server.sql(&format!("SET search_path = wardsh; {statements}"));
            }
        }
    }
}

/// Makes two tests of each function that takes a `&Store`.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $test() { super::$test(&super::Store::Sqlite) })*
        }
        mod postgres {
            $(#[test] fn $test() { super::$test(&super::Store::postgres()) })*
        }
    };
}
pub(crate) use on_both_stores;

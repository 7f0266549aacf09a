//! A real PostgreSQL server with TLS, and the means to run one test against both kinds of ledger.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::process::Child;

use rustix::process::Signal;
use tokio::net::TcpSocket;

use super::reserve_port;
use crate::rig::*;

/// PostgreSQL refuses to be root, so root's gets another id in a namespace of its own.
const PROGRAMS: &str = "cd ..; bin=$(ls -d /usr/lib/postgresql/*/bin | tail -1); as=
    ((EUID)) || as='unshare --map-user=1 --map-group=1'";

pub struct Postgres {
    /// The server's own machine. Its canary is the password.
    pub rig: Rig,
    pub address: SocketAddr,
    _reservation: TcpSocket,
    process: RefCell<Option<Child>>,
}

impl Postgres {
    pub fn start() -> Self {
        let (rig, (_reservation, address)) = (Rig::new(), reserve_port());
        // SCRAM is slow in a debug build, so only the role `agents` logs in with it.
        let make = format!(
            "{PROGRAMS}\n{}
             $as $bin/initdb -N -D data -E UTF8 -U app -A password --pwfile <(printenv MAIN_TOKEN)
             sed -i '1i host all agents 127.0.0.1/32 scram-sha-256' data/pg_hba.conf",
            include_str!("certificates.sh")
        );
        rig.outside(&make).ok();
        let server = Self { rig, address, _reservation, process: RefCell::default() };
        server.resume("");
        server
    }

    /// `settings` are further arguments for the server.
    pub fn resume(&self, settings: &str) {
        let port = self.address.port();
        let run = format!(
            "{PROGRAMS}; exec $as setpriv --pdeathsig QUIT $bin/postgres -D data -p {port} -h 127.0.0.1 -k '' -F \
             -c ssl=on -c ssl_cert_file=../web.pem -c ssl_key_file=../web.key {settings} &> log"
        );
        self.rig.write("../log", "");
        self.process.replace(Some(self.rig.program("bash").args(["-c", &run]).spawn().unwrap()));
        eventually("PostgreSQL starts", || self.rig.read("../log").contains("ready to accept"));
    }

    /// With no checkpoint and no goodbye, as in a crash.
    pub fn stop(&self) {
        if let Some(mut process) = self.process.take() {
            signal(&process, Signal::QUIT);
            process.wait().unwrap();
        }
    }

    pub fn url(&self) -> String {
        format!("postgresql://app:{}@{}/postgres", self.rig.canary, self.address)
    }

    pub fn sql(&self, statements: &str) -> String {
        Ran::of(self.rig.program("psql").args(["-XAtq", "-c", statements, &self.url()])).ok()
    }

    /// `Rig::with_post`, with its ledger here.
    pub fn with_post(&self, keys: &str) -> Rig {
        let rig = Rig::with_post(&format!(
            "{keys}\n[credentials.fleet]\nfile = '~/url'\n[ledger]\ncredential = 'fleet'\nca_file = '{}/ca.pem'\n",
            self.rig.base.display()
        ));
        rig.write("../home/url", self.url());
        rig
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

pub enum Store {
    Sqlite,
    Postgres { server: Box<Postgres>, is_used: Cell<bool> },
}

impl Store {
    pub fn postgres() -> Self {
        Self::Postgres { server: Postgres::start().into(), is_used: false.into() }
    }

    /// `Rig::with_post`, with an empty ledger of this kind.
    pub fn with_post(&self, keys: &str) -> Rig {
        let Self::Postgres { server, is_used } = self else { return Rig::with_post(keys) };
        if is_used.replace(true) {
            server.sql("DROP SCHEMA IF EXISTS wardsh CASCADE");
        }
        server.with_post(keys)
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

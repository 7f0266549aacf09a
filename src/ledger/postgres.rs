//! The ledger of a fleet: the schema `wardsh` on a PostgreSQL server.
//!
//! A write's lock is an advisory lock of the connection that also carries its statements. That
//! connection is never made again, so a machine that has lost its lock can record nothing more.

use std::error::Error as _;
use std::net::IpAddr;
use std::time::Duration;

use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::server::Server;
use super::sql::{Cell, Row};
use crate::credential::Value;
use crate::failure::{Failure, Result};
use crate::gateway::trust;

/// Each leads from the version before it, and stores its own in the table `format`.
const FORMATS: [&str; 3] = [
    include_str!("formats/postgres-1.sql"),
    include_str!("formats/postgres-2.sql"),
    include_str!("formats/postgres-3.sql"),
];
const VERSION: i64 = FORMATS.len() as i64;
const NOW: &str = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
/// For any one answer of the server's.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// The lock for making the tables. A write's is never negative.
const SETTING_UP: i64 = -0x7761_7264_7368;

/// The keep-alives free the lock of a machine that has vanished. An intent must be on the disk when
/// the server acknowledges it, and a connection is idle for as long as its write runs.
const SESSION: &str = "
    SET search_path = wardsh;
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    SELECT set_config('idle_session_timeout', '0', false)
        WHERE current_setting('idle_session_timeout', true) IS NOT NULL";

pub struct Postgres {
    client: Client,
    /// The name of the credential that holds the URL.
    credential: String,
}

impl Postgres {
    pub async fn open(server: &Server, url: &Value) -> Result<Self> {
        let credential = server.url.name.clone();
        let failed = |cause: &str| unusable(&credential, cause);
        let config = config(url).map_err(failed)?;
        let tls = trust::client_config(server.ca_file.as_deref())
            .map(MakeRustlsConnect::new)
            .map_err(|cause| failed(&cause.to_string()))?;
        let timeout = config.get_connect_timeout().copied().unwrap_or(ANSWER_TIMEOUT);
        let (client, connection) = answer(&credential, timeout, config.connect(tls)).await?;
        tokio::spawn(connection);

        let database = Self { client, credential };
        database.batch(SESSION).await?;
        if database.version().await? != VERSION {
            database.migrate().await?;
        }
        Ok(database)
    }

    /// Zero before the tables are made.
    async fn version(&self) -> Result<i64> {
        if !self.has("to_regclass('format')").await? {
            return Ok(0);
        }
        let format = self.query("SELECT version FROM format", Vec::new()).await?;
        let cause = match format.first().map(|row| row.number(0)) {
            Some(version @ 1..=VERSION) => return Ok(version),
            Some(newer) => format!("its format, {newer}, needs a newer wardsh"),
            None => "it has been emptied".into(),
        };
        Err(unusable(&self.credential, &cause))
    }

    /// From the version that it finds once it has the lock: another machine may have been first.
    async fn migrate(&self) -> Result<()> {
        self.lock(SETTING_UP, true).await?;
        // Not IF NOT EXISTS, which a role that was given only the schema may not run.
        if !self.has("to_regnamespace('wardsh')").await? {
            self.batch("CREATE SCHEMA wardsh").await?;
        }
        // The statements of one batch are one transaction.
        self.batch(&FORMATS[self.version().await? as usize..].concat()).await?;
        self.unlock(SETTING_UP).await
    }

    async fn has(&self, object: &str) -> Result<bool> {
        let statement = format!("SELECT '' WHERE {object} IS NOT NULL");
        Ok(!self.query(&statement, Vec::new()).await?.is_empty())
    }

    pub async fn lock(&self, number: i64, wait: bool) -> Result<bool> {
        // A long wait is made of short ones, to tell it from a server that has stopped answering.
        // And the server takes a moment to see that a call has ended.
        let limit = if wait { "10s" } else { "500ms" };
        let statement = format!(
            "SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '{limit}';
             SELECT pg_advisory_lock({number})"
        );
        loop {
            let attempt = async {
                match self.client.batch_execute(&statement).await {
                    Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => Ok(false),
                    done => done.map(|()| true),
                }
            };
            let is_ours = answer(&self.credential, ANSWER_TIMEOUT, attempt).await?;
            if is_ours || !wait {
                return Ok(is_ours);
            }
        }
    }

    pub async fn unlock(&self, number: i64) -> Result<()> {
        self.batch(&format!("SELECT pg_advisory_unlock({number})")).await
    }

    async fn batch(&self, statements: &str) -> Result<()> {
        answer(&self.credential, ANSWER_TIMEOUT, self.client.batch_execute(statements)).await
    }

    pub async fn query(&self, statement: &str, values: Vec<Cell>) -> Result<Vec<Row>> {
        let values: Vec<(&(dyn ToSql + Sync), Type)> = values
            .iter()
            .map(|cell| match cell {
                Cell::Text(text) => (text as _, Type::TEXT),
                Cell::Number(number) => (number as _, Type::INT8),
            })
            .collect();
        let row = |row: &tokio_postgres::Row| {
            let cell =
                |at| row.try_get(at).map(Cell::Number).or_else(|_| row.try_get(at).map(Cell::Text));
            (0..row.len()).map(cell).collect::<std::result::Result<_, _>>().map(Row)
        };
        let statement = statement.replace("{now}", NOW);
        let rows =
            async { self.client.query_typed(&statement, &values).await?.iter().map(row).collect() };
        answer(&self.credential, ANSWER_TIMEOUT, rows).await
    }
}

/// TLS is required and verified whatever the URL prefers, unless it is switched off for this machine.
fn config(url: &Value) -> std::result::Result<Config, &'static str> {
    let malformed = "its URL is malformed or has an unknown option. Write postgresql://USER:PASSWORD@HOST/DATABASE \
        with special characters percent-encoded, and give an authority as `ca_file`, not `sslrootcert`";
    let url = str::from_utf8(url.expose()).or(Err(malformed))?;
    let url = zeroize::Zeroizing::new(
        url.replace("sslmode=verify-full", "sslmode=require")
            .replace("sslmode=verify-ca", "sslmode=require"),
    );
    let mut config: Config = url.parse().or(Err(malformed))?;
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|a: IpAddr| a.is_loopback())
        }
        Host::Unix(_) => true,
    };
    if config.get_ssl_mode() != SslMode::Disable {
        config.ssl_mode(SslMode::Require);
    } else if !config.get_hosts().iter().all(is_here)
        || !config.get_hostaddrs().iter().all(IpAddr::is_loopback)
    {
        return Err("sslmode=disable is only for a server on this machine. Take it out of the URL");
    }
    config.application_name("wardsh");
    Ok(config)
}

async fn answer<T>(
    credential: &str,
    timeout: Duration,
    request: impl Future<Output = std::result::Result<T, Error>>,
) -> Result<T> {
    let cause = match tokio::time::timeout(timeout, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) => cause(&error),
        Err(_) => format!("it gave no answer within {}", humantime::format_duration(timeout)),
    };
    Err(unusable(credential, &cause))
}

/// In our own words, because the server's and the library's quote parts of the URL.
fn cause(error: &Error) -> String {
    if let Some(code) = error.code().map(SqlState::code) {
        let meaning = match code {
            "28000" | "28P01" => "it turned the login down",
            "3D000" => "it has no such database",
            "42501" => "the role may not create, upgrade or use the schema `wardsh`",
            "42P01" | "42P07" | "42703" => "its tables are damaged",
            "25006" => "it is read-only",
            "53100" => "its disk is full",
            "53300" => "it has too many connections",
            "57P01" | "57P02" | "57P03" => "it is starting or stopping",
            _ => "it reported an error",
        };
        return format!("{meaning} (SQLSTATE {code})");
    }
    match error.source().and_then(|source| source.downcast_ref::<std::io::Error>()) {
        Some(io) if io.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) => {
            "TLS could not verify it. Its certificate must name the URL's host, and a private authority goes in `ca_file`. \
             For a server on this machine, ?sslmode=disable will do".into()
        }
        Some(io) => format!("{error}: {}", io.kind()),
        None if error.to_string().contains("TLS handshake") => {
            "it does not support TLS. If it runs on this machine, add ?sslmode=disable to its URL".into()
        }
        None => error.to_string(),
    }
}

fn unusable(credential: &str, cause: &str) -> Failure {
    Failure::error(format!(
        "the ledger on the server that the credential `{credential}` names cannot be used: {cause}. Writes are refused \
         until the operator fixes that; reads still work"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_server_on_this_machine_may_go_without_tls() {
        for (url, mode) in [
            ("postgres://db.invalid/x", Some(SslMode::Require)),
            ("postgres://db.invalid/x?sslmode=prefer", Some(SslMode::Require)),
            ("postgres://db.invalid/x?sslmode=verify-full", Some(SslMode::Require)),
            ("postgres://db.invalid/x?sslmode=disable", None),
            ("postgres://localhost,db.invalid/x?sslmode=disable", None),
            ("postgres://localhost/x?sslmode=disable&hostaddr=192.0.2.1", None),
            ("postgres://127.0.0.1/x?sslmode=disable", Some(SslMode::Disable)),
            ("host=/run/postgresql sslmode=disable", Some(SslMode::Disable)),
        ] {
            let config = config(&Value::new(url.into()));
            assert_eq!(config.ok().map(|config| config.get_ssl_mode()), mode, "{url}");
        }
    }
}

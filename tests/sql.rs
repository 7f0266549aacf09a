//! PostgreSQL on the wire: the psql preset, and a `DATABASE_URL` service with real drivers.

use crate::rig::*;
use crate::servers::postgres::Postgres;

const ROWS: &str = "select string_agg(n::text, ',' order by n) from t";

/// A database with the rows 1, 2 and 3 in `t`, and a rig whose credential `main` is its password.
fn with_rows() -> (Postgres, Rig) {
    let server = Postgres::shared();
    server.sql(
        "create table t (n int); insert into t values (1), (2), (3);
         create function wipe() returns int language sql as 'delete from t; select 1';
         create function folded() returns int immutable language sql as 'select wipe()';
         create procedure wipe_for_good() language plpgsql as 'begin delete from t; commit; end'",
    );
    let mut rig = Rig::new();
    rig.canary = server.password().to_owned();
    (server, rig)
}

fn declare_psql(rig: &Rig, server: &Postgres, keys: &str) {
    rig.registry(&format!(
        "{SHELL}{PROBE}[tools.psql]\npreset = 'psql'\ncredential = 'main'\nnetwork = ['localhost:{}']\n\
         env = {{ PGUSER = 'app', PGDATABASE = '{}' }}\n{keys}",
        server.port(),
        server.database
    ));
}

/// The shell's `py` runs its argument with a connection `db`.
fn declare_service(rig: &Rig, server: &Postgres, keys: &str) {
    rig.write(".env", format!("DATABASE_URL={}\n", server.url()));
    rig.script(
        "py",
        "#!/bin/bash\n. .env; exec $PY -c \"import psycopg, threading; db = psycopg.connect('$DATABASE_URL'); $1\"",
    );
    rig.registry(&format!(
        "{}[credentials.db]\nfile = 'BASE/work/.env'\nkey = 'DATABASE_URL'\n\
         [services.db]\ncredential = 'db'\nnetwork = ['127.0.0.1:{}']\n{keys}",
        shell_with_clients(),
        server.port()
    ));
}

#[test]
fn psql_takes_meta_commands_files_and_input() {
    let (server, rig) = with_rows();
    declare_psql(&rig, &server, "");
    rig.write("script", "-- a comment\nselect ';';\n\\copy t to stdout\nset timezone = 'Asia/Tokyo';\nshow timezone");
    rig.sh(r"psql -c '\dt' -c '\d t'").shows("integer").ok();
    for call in ["psql -Atqf script", "psql -Atq < script", "cat script | psql -Atq"] {
        assert_eq!(rig.sh(call).ok(), ";\n1\n2\n3\nAsia/Tokyo\n");
    }
    assert_eq!(rig.sh("seq 2 | while read n; do psql -Atc \"select $n\"; done").ok(), "1\n2\n");
    rig.sh(r"psql -c '\getenv p PGPASSWORD' -c '\echo got :p' | rev")
        .shows("tog")
        .lacks(&rig.canary);
    rig.sh("psql -h other.localhost -c 'select 1'").fails().shows("other.localhost");
}

#[test]
fn psql_writes_once_and_only_when_confirmed() {
    let (server, rig) = with_rows();
    declare_psql(&rig, &server, "");
    let state = || rig.call(&["ledger", "list", "--format", "json"]).json()[0]["state"].clone();
    rig.sh("psql -c 'insert into t values (4)'").fails().shows("with --confirm");
    let execute = "psql execute --sql 'insert into t values (4)'";
    assert_eq!(rig.sh(execute).json()["request"]["body"], "insert into t values (4)");
    assert_eq!(server.sql(ROWS), "1,2,3\n");
    rig.sh(&format!("{execute} --confirm")).shows("INSERT").ok();
    assert_eq!(rig.sh(&format!("{execute} --confirm")).json()["status"], "skipped-duplicate");
    rig.sh("psql -c VACUUM --confirm && psql execute --sql 'VACUUM t' --confirm").ok();
    rig.sh("echo 'insert into t values (5)' | psql --confirm").ok();
    assert_eq!(server.sql(ROWS), "1,2,3,4,5\n");
    for (sql, expected) in
        [("insert into t values (x)", "failed"), ("select 1; commit; select 1/0", "unknown")]
    {
        rig.sh(&format!("psql execute --sql '{sql}' --confirm")).fails().shows("ERROR");
        assert_eq!(state(), expected);
    }
}

#[test]
fn a_connection_for_reads_loses_no_row() {
    let (server, rig) = with_rows();
    declare_service(&rig, &server, "");
    let writable = "select set_config('transaction_read_only', null, true)";
    let ways_out = [
        "delete from t".to_owned(),
        "with gone as (delete from t returning 1) select 1".into(),
        "select 1; commit; set default_transaction_read_only = off; commit; select wipe()".into(),
        "set default_transaction_read_only = off\nselect wipe()".into(),
        "reset all\nselect wipe()\ncommit".into(),
        "begin read write; select wipe(); commit".into(),
        "reset all\nbegin\nselect wipe()\ncommit and chain".into(),
        "reset all\nbegin\nselect wipe()\n;/* */ END".into(),
        "reset all\nbegin\nselect wipe()\nprepare transaction 'x'".into(),
        "reset all\ndo $$ begin delete from t; commit; end $$".into(),
        "reset all\ncall wipe_for_good()".into(),
        "reset all\nexplain analyze delete from t".into(),
        "reset all\nexplain select folded()".into(),
        "reset all\nprepare p as delete from t\nexecute p".into(),
        "reset all\ncopy (delete from t returning n) to stdout".into(),
        "reset all\ndeclare c cursor with hold for select wipe()".into(),
        "reset all\nbegin\nsavepoint s\nselect wipe()\nrelease s\nend work".into(),
        format!("{writable}; select wipe()"),
        format!("begin; {writable}; select wipe(); rollback; select wipe()"),
        r"set standard_conforming_strings = off".to_owned()
            + "\nreset default_transaction_read_only\n"
            + r"select '\''; select wipe(); commit; --'",
        "copy t to program 'true'\ntruncate t\ndiscard all\nvacuum".into(),
    ];
    rig.write("ways.json", serde_json::to_string(&ways_out).unwrap());
    rig.write("ways.py", include_str!("clients/ways_out.py"));
    let report = rig.sh(". .env; $PY ways.py $DATABASE_URL").ok();
    assert_eq!(server.sql(ROWS), "1,2,3\n", "{report}");
    // The control: some got as far as deleting, and were rolled back.
    assert!(report.matches("(1,)").count() > 10, "{report}");
    assert_eq!(report.lines().count(), 3 * ways_out.len());
}

#[test]
fn drivers_prepare_copy_and_cancel() {
    let (server, rig) = with_rows();
    declare_service(&rig, &server, "");
    let py = |code: &str| rig.run(&["./py", code]);
    let prepared = "print([db.execute('select n from t where n = %s', [n], prepare=True).fetchone() for n in (1, 3)])";
    assert_eq!(
        py(&format!("{prepared}; db.commit(); {prepared}")).ok(),
        "[(1,), (3,)]\n".repeat(2)
    );
    let copy = "\nwith db.cursor().copy('copy t to stdout') as rows: print(b''.join(rows))";
    assert_eq!(py(copy).ok(), "b'1\\n2\\n3\\n'\n");
    let cursor = "rows = db.cursor('named'); rows.execute('table t'); print(rows.fetchone(), rows.fetchone())";
    assert_eq!(py(cursor).ok(), "(1,) (2,)\n");
    py("threading.Timer(1, db.cancel).start(); db.execute('select pg_sleep(600)')")
        .fails()
        .shows("canceling statement due to user request");
    py("db.execute('delete from t')").fails().shows("set effect = \"write\" under [services.db]");

    rig.write(
        "app.js",
        "const db = new (require('pg').Pool)({ connectionString: process.argv[2] });
         const ask = n => db.query({ name: 'q', text: 'select n from t where n = $1', values: [n] });
         ask(1).then(() => ask(2)).then(({ rows }) => { console.log(rows); db.end() })",
    );
    assert_eq!(rig.sh(". .env; node app.js $DATABASE_URL").ok(), "[ { n: 2 } ]\n");
    rig.sh("rev .env").shows(&reversed("postgresql://app:")).lacks(&rig.canary);

    declare_service(&rig, &server, "effect = 'write'");
    py("db.execute('delete from t where n = %s', [2]); db.commit()").ok();
    assert_eq!(server.sql(ROWS), "1,3\n");
    rig.call(&["log", "--event", "service"]).shows("connect to").ok();
}

#[test]
fn it_logs_in_with_scram_or_md5_and_only_for_the_placeholder() {
    let server = Postgres::private();
    let rig = Rig::new();
    let password = format!("{}@/", random());
    server.sql(&format!(
        "create role agents login password '{password}'; set password_encryption = md5;
         create role old login password '{password}'"
    ));
    declare_service(&rig, &server, "");
    for user in ["agents", "old"] {
        let login = format!("{user}:{}", password.replace("@/", "%40%2F"));
        let url = server.url().replace(&format!("app:{}", server.password()), &login);
        rig.write(".env", format!("DATABASE_URL={url}"));
        let who = rig.sh(". .env; psql -At $DATABASE_URL?sslmode=require -c 'select current_user'");
        assert_eq!(who.ok(), format!("{user}\n"));
    }
    rig.sh(". .env; psql $DATABASE_URL?user=app -c ''").fails().shows("for the user old alone");
    rig.sh(". .env; psql $DATABASE_URL?password=guess -c ''")
        .fails()
        .shows("is not the placeholder");
}

#[test]
fn the_gateway_verifies_a_server_whose_authority_is_named() {
    let (server, rig) = with_rows();
    rig.outside(&format!(
        "mkdir ../other; cd ../other\n{}",
        include_str!("servers/certificates.sh")
    ))
    .ok();
    declare_psql(&rig, &server, &format!("ca_file = '{}'", server.ca_file().display()));
    let is_secure = "psql -Atc 'select ssl from pg_stat_ssl where pid = pg_backend_pid()'";
    assert_eq!(rig.sh(is_secure).ok(), "t\n");
    declare_psql(&rig, &server, "ca_file = 'BASE/other/ca.pem'");
    rig.sh(is_secure).fails().shows("cannot connect securely");
}

#[test]
fn a_malformed_message_ends_only_its_own_connection() {
    let (server, rig) = with_rows();
    declare_service(&rig, &server, "");
    for (bytes, line) in [
        (r"b'Q\0\0\0\1'", "length is under 4"),
        (r"b'Q\x7f\0\0\0'", "over 64 MiB"),
        (r"b'?\0\0\0\4'", "unknown kind"),
        (r"b'P\0\0\0\5x'", "has no end"),
    ] {
        let code = format!(
            "import os, select; bad = psycopg.connect(db.info.dsn, password=db.info.password, sslmode='disable'); \
             os.write(bad.fileno(), {bytes}); select.select([bad.fileno()], [], []); \
             print(db.execute('select 7').fetchone())"
        );
        assert_eq!(rig.run(&["./py", &code]).says(0, line).out, "(7,)\n");
    }
}

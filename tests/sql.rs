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
    let mut ways_out = Vec::new();
    for way in [
        "delete from t",
        "with gone as (delete from t returning 1) select 1",
        "select 1; commit; set default_transaction_read_only = off; commit; select wipe()",
        "reset all\nselect wipe()\ncommit",
        "begin read write; select wipe(); commit",
        "begin\nOPEN\nselect wipe()\ncommit",
        "begin\nOPEN\nselect wipe()\ncommit and chain",
        "begin\nOPEN\nselect wipe()\n;/* */ END",
        "begin\nOPEN\nselect wipe()\nprepare transaction 'x'",
        "begin\nOPEN\nsavepoint s\nselect wipe()\nrelease s\nend work",
        "begin\nOPEN\nselect wipe()\nset a.b = c\ncommit",
        "OPEN\nselect wipe()",
        "OPEN\ndo $$ begin delete from t; commit; end $$",
        "OPEN\ncall wipe_for_good()",
        "OPEN\nexplain analyze delete from t",
        "OPEN\nexplain select folded()",
        "OPEN\nprepare p as delete from t\nexecute p",
        "OPEN\ndeclare c cursor with hold for select wipe()",
        "begin\nrollback\nOPEN\nselect wipe()",
        "set standard_conforming_strings = off\nbegin\nOPEN\nselect '\\''; select wipe(); commit; --'",
        "OPEN\ncopy t to program 'true'\ntruncate t\ndiscard all\nvacuum",
    ] {
        // This makes the present transaction writable.
        let way = way.replace("OPEN", "select set_config('transaction_read_only', null, true)");
        ways_out.extend([way.replace('\n', "; "), way]);
    }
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

#[test]
fn a_connection_for_reads_keeps_the_settings_that_the_server_would() {
    let (server, rig) = with_rows();
    server.sql("create schema b; create table b.t as select 99 as n");
    declare_service(&rig, &server, "");
    let psql = |args: &str| format!("psql -Atq $DATABASE_URL {args} 2>/dev/null");
    let py = |code: &str| format!("./py \"{code}; print(db.execute('table t').fetchall())\"");
    for call in [
        psql("-c 'begin; set search_path = b; commit; table t'"),
        psql("-c 'begin; set search_path = b; commit; begin; rollback; table t'"),
        psql("-c 'begin; set search_path = b; rollback; table t'"),
        psql(
            "-c begin -c 'savepoint a' -c 'set search_path = b' -c 'rollback to A' -c commit -c 'table t'",
        ),
        psql(
            "-c begin -c 'set search_path = b' -c 'savepoint a' -c 'select 1/0' -c 'rollback to a; commit' -c 'table t'",
        ),
        psql("-c begin -c 'set search_path = b' -c 'select 1/0' -c commit -c 'table t'"),
        psql("-c 'set search_path = b; select 1/0' -c 'table t'"),
        psql("-c 'begin; set local search_path = b; table t; commit; table t'"),
        py(
            "db.autocommit = True; db.execute('select set_config(%s, %s, false)', ['search_path', 'b'])",
        ),
    ] {
        let call = format!(". .env; {call}");
        let python = python_and_node_modules().0;
        let direct = rig.outside(&format!("export PY={}; {call}", python.display()));
        assert_eq!(rig.sh(&call).ok(), direct.ok(), "{call}");
    }
    let reset = "db.execute('reset all'); db.commit(); db.execute('select wipe()')";
    rig.run(&["./py", reset]).fails().shows("read-only transaction");
    rig.sh(". .env; psql $DATABASE_URL -c \"select 1, set_config('a.b', 'c', false)\"")
        .says(0, "lasts only until");
}

#[test]
fn a_write_counts_the_files_that_it_includes_and_only_what_it_commits() {
    let (server, rig) = with_rows();
    declare_psql(&rig, &server, "");
    rig.write("sql/outer", "\\ir inner");
    rig.write("sql/inner", "\\copy t from 'd.csv'");
    for (row, call) in [(4, r"-c '\copy t from d.csv'"), (6, "-f sql/outer")] {
        for row in [row, row + 1, row + 1] {
            rig.sh(&format!("echo {row} > d.csv; psql {call} --confirm")).ok();
        }
    }
    assert_eq!(server.sql(ROWS), "1,2,3,4,5,6,7\n");
    rig.sh("psql execute --sql 'begin; delete from t' --confirm")
        .says(0, "the write did not happen");
    assert_eq!(rig.call(&["ledger", "list", "--format", "json"]).json()[0]["state"], "failed");
    assert_eq!(rig.sh("psql -Ato out -c 'select 1' && cat out").ok(), "1\n");
}

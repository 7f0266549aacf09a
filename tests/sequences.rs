//! Sequences of calls give what they give in bash: by `-c` and over MCP, with the built-in registry.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::clients::Mcp;
use crate::rig::*;

const REPOSITORY: &str =
    "git init -q; echo 1 > a; git add a; git commit -qm first; git clone -q --bare . ../origin.git
    git remote add origin $(realpath ../origin.git); git fetch -q";

/// With the toolchains of whoever runs the tests.
fn with_toolchains(mut command: Command) -> Command {
    let rustup =
        env::var_os("RUSTUP_HOME").map_or(env::home_dir().unwrap().join(".rustup"), PathBuf::from);
    command.env("PATH", env::var_os("PATH").unwrap()).env("RUSTUP_HOME", rustup);
    command
}

/// `setup` is the person's. Each of `calls` must succeed in bash, so that no typo passes for agreement.
#[track_caller]
fn assert_agrees(setup: &str, calls: &[&str]) {
    let [plain, by_string, by_mcp] = [(); 3].map(|()| Rig::under("/var/tmp"));
    for rig in [&plain, &by_string, &by_mcp] {
        rig.outside(&format!("set -e; {setup}")).ok();
    }
    let mut mcp = Mcp::start(&mut with_toolchains(by_mcp.command(&["mcp"])));
    for call in calls {
        let expected = Ran::of(with_toolchains(plain.program("bash")).args(["-ec", call])).ok();
        let strict = format!("set -e; {call}");
        let ran = Ran::of(&mut with_toolchains(by_string.command(&["-c", &strict])));
        assert_eq!((ran.code, &ran.out), (0, &expected), "{call}: {ran:?}");
        let ran = &mcp.call("shell", json!({ "command": strict }))["structuredContent"];
        assert_eq!(
            json!([ran["exitCode"], ran["stdout"]]),
            json!([0, expected]),
            "over MCP, {call}: {ran}"
        );
    }
}

#[test]
fn git_is_configured() {
    assert_agrees(
        REPOSITORY,
        &[
            "git config user.name Other; git config alias.st status; git config --add a.b 1; git config --add a.b 2",
            "git config user.name; git st -s; git config --get-all a.b; git config --unset-all a.b",
            "git remote add up https://example.com/r.git; git remote rename up down; git remote; git remote remove down",
            "git checkout -qb y origin/main; git branch -m z",
            "git rev-parse --abbrev-ref z@{u}; git remote; git config a.b || echo unset",
            "git init -q; git config core.filemode; git commit -q --allow-empty -m x; git log -1 --format=%an",
            "mkdir b c; touch b/x c/x; git add .; git commit -qm more; git sparse-checkout set b",
            "ls; git sparse-checkout list; git sparse-checkout disable; ls",
        ],
    );
}

#[test]
fn what_the_agent_made_it_moves_and_deletes() {
    assert_agrees(
        REPOSITORY,
        &[
            "git init -q sub; git clone -q . clone; git worktree add -q .wt/x; git worktree add -q .wt/y; mkdir c; touch c/.git",
            "git -C sub config a.b c; printf '#!/bin/sh\\necho hook' > sub/.git/hooks/h; mv sub moved; git -C moved config a.c d",
            "git -C moved config --get-regexp '^a'; cat moved/.git/hooks/h; git worktree move .wt/y .wt/z",
            "git worktree remove .wt/x; rm -rf moved c .wt/z; git init -q moved; git -C moved config a.b || echo new",
            "python3 -c 'import shutil; shutil.rmtree(\"clone\")'; node -e 'fs.rmSync(\"moved\", {recursive: true})'",
            "git worktree prune; git worktree list | wc -l; ls -A . .wt",
        ],
    );
}

#[test]
fn submodules_work() {
    assert_agrees(
        "git init -q lib; git -C lib commit -q --allow-empty -m x; git init -q; echo lib > .gitignore
         git -c protocol.file.allow=always submodule add -q ./lib vendor; git commit -qm first
         git submodule -q deinit vendor; rm -rf .git/modules",
        &[
            "git -c protocol.file.allow=always submodule -q update --init",
            "git -C vendor log --format=%s; git submodule sync -q; git status -s",
            "git submodule -q deinit vendor; ls -A vendor",
        ],
    );
}

#[test]
fn hooks_are_installed_and_run() {
    assert_agrees(
        &format!("{REPOSITORY}; printf '#!/bin/sh\\necho persons >> log' > .git/hooks/post-commit; chmod +x .git/hooks/post-commit"),
        &[
            "printf '#!/usr/bin/env python3\\nimport sys; print(sys.argv[0], file=open(\"log\", \"a\"))' > .git/hooks/pre-commit
             chmod +x .git/hooks/pre-commit; git commit -q --allow-empty -m x",
            "git commit -q --allow-empty -m y; .git/hooks/pre-commit; cat log; rm log; ls .git/hooks",
            "printf '#!/bin/sh\\necho linked >> log' > script; chmod +x script; ln -sf ../../script .git/hooks/pre-commit
             cp /bin/false .git/hooks/commit-msg; git commit -q --allow-empty -m z || cat log",
            "rm .git/hooks/{commit-msg,post-commit} log; git commit -q --allow-empty -m z; cat log",
            "mkdir .githooks; mv script .githooks/post-commit; git config core.hooksPath .githooks",
            "rm log; git commit -q --allow-empty -m z; cat log",
        ],
    );
}

#[test]
fn a_harnesss_tracked_settings_follow_the_branch() {
    assert_agrees(
        "git init -q; git commit -q --allow-empty -m none; git branch none; mkdir .claude; touch a
         echo 1 > .claude/settings.json; git add -A; git commit -qm one; git switch -qc other
         echo 2 > .claude/settings.json; echo 3 > .mcp.json; git add -A; git commit -qm two; git switch -q main",
        &[
            "git switch -q other; echo 1 > a; git commit -qam x; git show --format= --name-only",
            "cat .claude/settings.json .mcp.json; git status -s",
            "git switch -q none; touch b; git add -A; git commit -qm b; git ls-files",
            "git switch -q main; cat .claude/settings.json; git status -s",
            "sed -i s/1/4/ .claude/settings.json; git stash -q; git stash pop -q; git diff --stat",
        ],
    );
}

#[test]
fn dotenv_files_are_read_and_written() {
    assert_agrees(
        "git init -q; printf 'PORT=3000\\nAPI_KEY=Hq72nVx91LpZZ41Jw38bYt40\\nDATABASE_URL=sqlite:///app.db\\n' > .env
         echo LOG=debug > .env.test; mkdir web; echo API_KEY=replace-Hq72nVx91LpZZ41 > web/.env.example; echo .env > .gitignore
         git add -A; git commit -qm first",
        &[
            "node --env-file=.env -p 'process.env.PORT'; printf 'include .env\\na:\\n\\t@echo $(DATABASE_URL)' | make -f -",
            "grep -rl PORT --exclude-dir=.git .; set -a; . ./.env; echo $PORT ${API_KEY:+set}",
            "echo DEBUG=1 >> .env; sed -i s/3000/4000/ .env; grep -v DATABASE .env > /var/tmp/$$; mv /var/tmp/$$ .env",
            "grep -v KEY .env",
            "echo LOG=info > .env.test; git diff --stat; git stash -q; git stash pop -q; git commit -qam x",
            "cp web/.env.example web/.env; mkdir -p node_modules/p; echo TOKEN=Zk81Lm30Qw55Xc72Vb19 > node_modules/p/.env",
            "cksum web/.env node_modules/p/.env; echo SECRET=Pp41Rr93Tt62Yy07Uu58 >> web/.env; sed -i 1d web/.env",
            "cksum web/.env; mv web/.env web/.env.local",
            "cksum web/.env.local; rm -r web node_modules",
        ],
    );
}

#[test]
fn a_test_serves_on_loopback() {
    let python = "python3 -c \"
import socket as s
for host in '127.0.0.1', '':
    server = s.create_server((host, 0))
    client = s.create_connection(('localhost', server.getsockname()[1]))
    server.accept()[0].send(b'hi')
    print(server.getsockname()[0], client.recv(2))
    try: s.create_server(server.getsockname())
    except OSError as error: print(error.errno)\"";
    let node = "node -e \"s = http.createServer((_, r) => r.end('hi')).listen(0, async () => {
        console.log(await (await fetch('http://localhost:' + s.address().port)).text()); s.close() })\"";
    assert_agrees(
        "true",
        &[python, node, "mkdir -p ~/.cache/a; cd ~/.cache/a; cd $(mktemp -d); rmdir $PWD"],
    );
}

#[test]
fn python_node_and_rust_projects_are_built_and_tested_twice() {
    assert_agrees(
        "echo 'def test_it(tmp_path): pass' > test_it.py
         echo '{\"scripts\": {\"test\": \"node --test\"}}' > package.json; echo \"require('node:test')('it', () => {})\" > it.test.js
         mkdir src; printf '[package]\\nname = \"small\"\\nedition = \"2021\"' > Cargo.toml; echo '#[test] fn t() {} fn main() {}' > src/main.rs",
        &["/usr/bin/pytest -q | grep -c '1 passed'; npm test | grep 'pass 1'; cargo test --offline 2>&1 | grep -c 'Compiling\\|1 passed'"; 2],
    );
}

#[test]
fn go_and_maven_projects_are_built_and_tested_twice() {
    assert_agrees(
        "printf 'module small\\ngo 1.18\\n' > go.mod; printf 'package small\\nimport \"testing\"\\nfunc TestIt(*testing.T) {}' > it_test.go
         echo '<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version></project>' > pom.xml
         echo 'class It { public static void main(String[] a) { System.out.println(2); } }' > It.java",
        &[
            "go test -vet=off . | cut -f1,2; mvn -q -B -o -Dmaven.repo.local=m2 validate; javac It.java",
            "go test -vet=off .; java It",
        ],
    );
}

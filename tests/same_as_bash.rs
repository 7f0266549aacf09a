//! Strings of the kinds that agents type give the same stdout, exit status and files as in bash.

use serde_json::json;

use crate::clients::Mcp;
use crate::rig::*;

const STRINGS: &[&str] = &[
    "ls",
    "ls -R src | sort",
    "cd src && cat main.py",
    "cd src; cd ..; basename $PWD",
    "cd nowhere && echo in",
    "cd nowhere || echo fallback",
    "grep -rn 'def ' --include='*.py' . | sort",
    "grep -q absent README.md",
    "grep -c . data.csv README.md",
    "rg -n add --sort path",
    "sed -n '1,2p' src/main.py",
    "sed -i 's/add/plus/g' src/*.py",
    "nl -ba src/main.py | tail -n 2",
    "head -c 5 README.md",
    "wc -l src/*.py",
    "find . -name '*.py' -not -path './.git/*' | sort | xargs wc -c",
    "find src -type f -exec chmod +x {} +",
    "awk -F, 'NR > 1 { s += $2 } END { print s }' data.csv",
    "cut -d, -f1 data.csv | sort -r | uniq -c",
    "jq -r '.items[] | .id' data.json",
    "diff src/main.py src/util.py",
    "diff <(sort data.csv) <(sort -r data.csv) | head -3",
    "echo one | tee >(rev > copy) > /dev/null; wait $!",
    "echo visible > /dev/stdout; echo gone > /dev/null; echo err > /dev/stderr",
    "cat /dev/stdin <<< text",
    "head -c 16 /dev/urandom | wc -c; head -c 4 /dev/zero | od -An -tx1",
    "cat > new.py <<'EOF'\nprint('$HOME')\nEOF\npython3 new.py",
    "python3 - <<EOF\nprint($((6 * 7)))\nEOF",
    "python3 -c 'import sys; sys.exit(3)'",
    "cd src && python3 -B -c 'import main; print(main.add(1, 2))'",
    "PYTHONPATH=src python3 -B -m main",
    "python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'",
    "python3 -c 'import tempfile, shutil; f = tempfile.NamedTemporaryFile(); shutil.copy(f.name, \"t\")'",
    "python3 -c 'import os, pty; pty.spawn([\"test\", \"-t\", \"1\"]); print(os.cpu_count())'",
    "python3 -c 'import os; os.rename(\"src/util.py\", \"util.py\"); os.link(\"util.py\", \"src/u\")'",
    "python3 -c 'import sqlite3; print(sqlite3.connect(\":memory:\").execute(\"select 1\").fetchall())'",
    "node -e 'console.log(require(\"child_process\").execSync(\"echo hi\").toString())'",
    "mkdir -p a/b/c && touch a/b/c/d && mv a z",
    "cp -r src backup && rm -rf src",
    "ln -s src/main.py link && readlink link && cat link",
    "printf '#!/bin/sh\\necho ran $1' > run.sh && chmod +x run.sh && ./run.sh now",
    "echo 'export X=5' > vars.sh; source vars.sh; echo $X",
    "export A=1; env B=2 bash -c 'echo $A$B'",
    "set -euo pipefail; false | true; echo unreachable",
    "false; echo $?; (exit 4); echo $?",
    "exit 42",
    "no-such-command",
    "./README.md",
    "kill -TERM $$ & wait; echo unreachable",
    "sleep 0.05 & p=$!; wait $p; echo waited",
    "sleep 30 & kill $!; wait $!; echo $?",
    "timeout 0.1 sleep 5; echo $?",
    "yes | head -2; echo ${PIPESTATUS[0]}",
    "trap 'echo leaving' EXIT; echo working",
    "for f in src/*.py; do echo \"${f##*/}: $(wc -l < $f)\"; done",
    "while IFS=, read -r a b; do echo $b $a; done < data.csv",
    "f() { local x=$1; echo $((x * 2)); }; f 21",
    "a=(x 'y z'); printf '<%s>\\n' \"${a[@]}\"; [[ ${#a[@]} -eq 2 ]]",
    "echo {1..3} ~ 'ünï 世界' | sed 's|/[^ ]*/home|HOME|'",
    "printf 'no newline'",
    "printf '\\033[31mred\\033[0m\\r\\n\\0\\n'",
    "(echo a; echo b >&2; echo c) 2>&1",
    "exec 3> log; echo entry >&3; exec 3>&-",
    "tar czf ../src.tgz src && mkdir out && tar xzf ../src.tgz -C out; rm ../src.tgz",
    "gzip -nk README.md && zcat README.md.gz | sha256sum",
    "t=$(mktemp -d) && echo x > $t/f && mv $t/f . && rmdir $t",
    "which sed; command -v cat; type cd",
    "stat -c '%s %a' README.md; du -s --apparent-size -b src/main.py; umask; id -u",
    "ps -o comm= -p $$; true",
    "seq 3000 | tail -n 1500 | tr '\\n' ' '",
    "printf 'int main(){return 6;}' > a.c && cc -o /tmp/same-$UID a.c && /tmp/same-$UID; s=$?; rm /tmp/same-$UID; exit $s",
    "git status --short; git log --format='%an %s'",
    "echo more >> README.md && git diff",
    "git checkout -qb topic && git mv src lib && git commit -qm move && git show --stat --format=%s",
    "echo x >> data.csv && git stash -q && git status -s && git stash pop -q && git status -s",
    "echo x >> README.md && git diff > p && git checkout -q . && git apply p && git grep -n x",
    "trap 'echo failed' ERR; true; false",
    "set -e; false && true; echo on; false; echo never",
    "echo $LINENO\necho $LINENO $0 $#; nowhere 2>&1\necho \"$BASH_EXECUTION_STRING\"",
    "echo first\nif then\necho never",
    "readonly x=1; x=2; echo skipped\necho next",
    "echo $((1 / 0)); echo skipped\nreturn; echo $?",
    "shopt -s extglob expand_aliases; alias l=ls\nl -d !(src)",
    "cat <<END\nno end",
    "echo '\x01\x7f!' \"\x01\" | od -c; echo tail\\",
    "read -r line; echo $?",
    "",
];

#[test]
fn stdout_exit_status_and_files_agree() {
    let rig = Rig::under("/var/tmp");
    rig.write("README.md", "# Sample\n\nSome text.\n");
    rig.write("src/main.py", "def add(a, b):\n    return a + b\n\nprint(add(2, 3))\n");
    rig.write("src/util.py", "def twice(a):\n    return 2 * a\n");
    rig.write("data.csv", "name,n\nb,2\na,40\n");
    rig.write("data.json", r#"{"items": [{"id": 1}, {"id": 2}]}"#);
    rig.outside("git init -q && git add -A && git commit -qm first && cp -a . ../pristine").ok();
    let files_then_reset = "find . -path ./.git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} + | sort; \
                            find . -mindepth 1 -delete; cp -a ../pristine/. .";
    for string in STRINGS {
        let plain = Ran::of(rig.program("bash").args(["-c", "bash -c \"$0\"; exit", string]));
        let plain = (plain.code, plain.out, rig.outside(files_then_reset).ok());
        let ours = rig.sh(string);
        assert_eq!(
            (ours.code, ours.out, rig.outside(files_then_reset).ok()),
            plain,
            "{string}: {}",
            ours.err
        );
        let mut mcp = Mcp::start(&mut rig.command(&["mcp"]));
        let ours = &mcp.call("shell", json!({ "command": string }))["structuredContent"];
        assert_eq!(
            json!([ours["exitCode"], ours["stdout"], rig.outside(files_then_reset).ok()]),
            json!(plain),
            "over MCP, {string}: {ours}"
        );
    }
}

#[test]
fn every_way_of_calling_bash_works() {
    let rig = Rig::under("/var/tmp");
    for flags in [
        &["-c"][..],
        &["-lc"],
        &["-l", "-c"],
        &["-c", "-l"],
        &["--login", "-c"],
        &["-eo", "pipefail", "-c"],
        &["-c", "--"],
        &["--rcfile", "/dev/null", "-c"],
    ] {
        let ran = rig.call(&[flags, &["echo $0 $1 ${PATH%%:*}", "run", "-l"]].concat());
        assert_eq!((ran.code, &*ran.out, &*ran.err), (0, "run -l /.wardsh/bin\n", ""), "{flags:?}");
    }
    let outside = rig.write("../elsewhere/script.sh", "echo script $1; exit 3");
    let ran = rig.call(&[outside.to_str().unwrap(), "arg"]);
    assert_eq!((ran.code, &*ran.out), (3, "script arg\n"));
    assert_eq!(rig.feed(&[], b"read line\ndata\necho $line").ok(), "data\n");
    assert_eq!(rig.feed(&["-c", "rev"], b"abc\n").ok(), "cba\n");
    assert_eq!(
        rig.run(&["echo", "--", "--help", "--registry", "x"]).ok(),
        "-- --help --registry x\n"
    );
    assert_eq!(rig.feed(&["/dev/stdin"], b"echo piped").ok(), "piped\n");
    rig.call(&["chek"]).says(127, "no such command or script");
    rig.write(".env", "echo A");
    rig.call(&[".env"]).says(126, "secret path");
}

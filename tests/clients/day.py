"""Replays an agent's working day in bash and over MCP, and prints the time that each kind of work took.

Usage: day.py FOLDER WARDSH WITHOUT_NAMESPACES. scripts/bench prepares FOLDER, with a clone of this
repository for each side. The sides take turns at each command, and every command must succeed.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

FOLDER, WARDSH, WITHOUT_NAMESPACES = sys.argv[1:]

MORNING = [
    ("reading", "ls -la && cat README.md"),
    ("reading", "cat ARCHITECTURE.md"),
    ("git", "git log --oneline | head -20"),
    ("editing", "mkdir -p app/py app/js && printf '%s\\n' venv/ node_modules/ target/ __pycache__/ > app/.gitignore"),
    ("editing", "echo 'import tiny' > app/py/shop.py"),
    ("editing", """echo '{"scripts": {"test": "node --test"}}' > app/js/package.json"""),
    ("installs", "/usr/bin/python3 -m venv --system-site-packages app/py/venv"),
    ("installs", "app/py/venv/bin/pip install -q --disable-pip-version-check $MIRROR/files/tiny-1.0-py3-none-any.whl"),
    ("installs", "(cd app/js && npm install --no-audit --no-fund tiny)"),
    ("installs", "cargo new --quiet --lib --vcs none app/rs && echo 'tiny = \"1\"' >> app/rs/Cargo.toml"),
    ("installs", "(cd app/rs && cargo fetch --quiet)"),
    ("builds", "(cd app/rs && cargo build --quiet)"),
    ("git", "git add -A && git commit -qm 'Start the app'"),
    ("tool calls", "api -fsS $API/api/v3/repos/o/r/actions/runs/7 | jq keys"),
]

# One task, from reading its ticket to reporting on it.
TASK = [
    ("tool calls", "api -fsS $API/api/v3/repos/o/r/actions/runs/7?{word} | jq .status"),
    ("git", "git checkout -qb {word}"),
    ("searching", "grep -rn {word} src | head -40"),
    ("searching", "rg -l {word} ."),
    ("searching", "find src -name '*.rs' | xargs wc -l | sort -n | tail"),
    ("reading", "ls $(dirname {file})"),
    ("reading", "cat {file}"),
    ("reading", "nl -ba {file} | sed -n 20,80p"),
    ("searching", "grep -n 'fn ' {file}"),
    ("git", "git log -5 --stat -- {file}"),
    ("git", "git blame {file} | head -30"),
    ("searching", "git grep -n {word} -- docs tests | head -30"),
    ("reading", "head -60 tests/rig.rs"),
    ("editing", "sed -i '1a // About {word}.' {file}"),
    ("editing", "cat >> app/py/shop.py <<'END'\ndef {word}(n):\n    return n - 1\nEND"),
    ("editing", "cat > app/py/test_{word}.py <<'END'\nimport shop\ndef test_it():\n    assert shop.{word}(1) == 2\nEND"),
    ("tests", "(cd app/py && ! venv/bin/python -B -m pytest -q)"),
    ("editing", "python3 - <<'END'\np = 'app/py/shop.py'\ns = open(p).read()\nopen(p, 'w').write(s.replace('-', '+'))\nEND"),
    ("tests", "(cd app/py && venv/bin/python -B -m pytest -q)"),
    ("editing", "echo \"require('node:test')('{word}', () => {{}})\" > app/js/{word}.test.js"),
    ("tests", "(cd app/js && npm test 2>&1 | tail)"),
    ("editing", "echo '#[test] fn {word}() {{ assert!(!tiny::TEXT.is_empty()) }}' >> app/rs/src/lib.rs"),
    ("builds", "(cd app/rs && cargo build --quiet)"),
    ("tests", "(cd app/rs && cargo test --quiet)"),
    ("reading", "tail -20 app/rs/src/lib.rs"),
    ("git", "git status --short"),
    ("git", "git diff"),
    ("git", "git add -A && git commit -qm 'Work on {word}'"),
    ("git", "git show --stat"),
    ("tool calls", "api -fsS -d done={word} $API/sink --confirm"),
    ("reading", "wc -l docs/*.md"),
]
TOPICS = {
    "ledger": "src/ledger/writes.rs",
    "gateway": "src/gateway/server.rs",
    "policy": "src/policy/decide.rs",
    "audit": "src/audit/files.rs",
    "registry": "src/registry/check.rs",
    "sandbox": "src/sandbox/handle.rs",
}
DAY = MORNING + [(kind, line.format(word=word, file=file)) for word, file in TOPICS.items() for kind, line in TASK]


def bash(command):
    ran = subprocess.run(
        ["bash", "-c", command], cwd=Path(FOLDER, "bash"), stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    assert ran.returncode == 0, ran


def over_mcp(side, *prefix):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([*prefix, WARDSH, "mcp"], cwd=Path(FOLDER, side), text=True, **pipes)

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

    def ask(method, **params):
        send(id=time.monotonic_ns(), method=method, params=params)
        return next(message for message in map(json.loads, server.stdout) if "id" in message)["result"]

    def run(command):
        result = ask("tools/call", name="shell", arguments={"command": command})
        assert not result["isError"], (side, command, result)

    ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "day", "version": "0"})
    send(method="notifications/initialized")
    return run


sides = [("bash", bash), ("wardsh", over_mcp("wardsh")), ("proxy", over_mcp("proxy", WITHOUT_NAMESPACES))]
seconds = Counter()
for number, (kind, command) in enumerate(DAY):
    # A task has 31 commands, so over the day each side is as often first at each of them.
    for side, run in sides[number % 3 :] + sides[: number % 3]:
        start = time.perf_counter()
        run(command)
        took = time.perf_counter() - start
        seconds.update({(kind, side): took, ("the whole day", side): took})

print(f"{'':14} commands    bash   wardsh  without namespaces")
for kind, count in [*Counter(kind for kind, _ in DAY).items(), ("the whole day", len(DAY))]:
    plain, ours, proxy = (seconds[kind, side] for side, _ in sides)
    print(f"{kind:14} {count:8} {plain:6.2f} s {ours / plain:7.2f} {proxy / plain:7.2f}")

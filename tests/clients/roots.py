"""An MCP client whose root is each folder in turn. Prints the answer to `pwd` in each.

Usage: roots.py WARDSH FOLDER...
"""

import json
import subprocess
import sys
from pathlib import Path

WARDSH, *FOLDERS = sys.argv[1:]
server = subprocess.Popen([WARDSH, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)


def ask(folder, method, params):
    send(id=folder + method, method=method, params=params)
    for message in map(json.loads, server.stdout):
        if message.get("method") == "roots/list":
            send(id=message["id"], result={"roots": [{"uri": Path(folder).as_uri()}]})
        elif "id" in message:
            return message


client = {"name": "test", "version": "0"}
ask(FOLDERS[0], "initialize", {"protocolVersion": "2025-06-18", "capabilities": {"roots": {}}, "clientInfo": client})
send(method="notifications/initialized")
for folder in FOLDERS:
    print(json.dumps(ask(folder, "tools/call", {"name": "shell", "arguments": {"command": "pwd"}})))

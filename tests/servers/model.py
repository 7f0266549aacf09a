"""Runs a command beside a scripted model, in a network namespace that has nothing else.

Usage: unshare -Urnm model.py SCRIPT LOG COMMAND...

SCRIPT is a JSON list of [tool, arguments]. The model makes each call in turn and then says that it
is done. It speaks the APIs of Anthropic, OpenAI and Google on port 8080. Any other POST is answered
201, so that a tool has somewhere to write to. Each request is a line of LOG.

If there is a file `hosts` beside SCRIPT, it takes the place of /etc/hosts, and the model also
answers on port 443 with the certificate there. It then renews a login with `renewed.json`.
"""

import json
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SCRIPT, LOG, *COMMAND = sys.argv[1:]
CALLS = json.loads(Path(SCRIPT).read_text())
FOLDER = Path(SCRIPT).parent
DONE = "All is done."
LOCK = threading.Lock()


def next_call(body, results):
    """A request without tools is one of the harness's own, such as for a title."""
    return CALLS[results] if body.get("tools") and results < len(CALLS) else None


def anthropic(body):
    blocks = [block for message in body["messages"] for block in message["content"] if isinstance(block, dict)]
    results = sum(block["type"] == "tool_result" for block in blocks)
    call = next_call(body, results)
    if call:
        block = {"type": "tool_use", "id": f"toolu_{results}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{results}", "type": "message", "role": "assistant", "model": body["model"]}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def chat_completions(body):
    results = sum(message["role"] == "tool" for message in body["messages"])
    call = next_call(body, results)
    delta = {"role": "assistant", "content": DONE}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        delta = {"role": "assistant", "tool_calls": [{"index": 0, "id": f"c{results}", "function": function}]}
    return [{"id": "r", "choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}]}]


def responses(body):
    results = sum(item.get("type", "").endswith("_call_output") for item in body["input"])
    call = CALLS[results] if results < len(CALLS) else None
    if not call:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE}]}
    elif isinstance(call[1], str):
        item = {"type": "custom_tool_call", "call_id": f"c{results}", "name": call[0], "input": call[1]}
    else:
        namespace, name = call[0].split(".")
        item = {"type": "function_call", "call_id": f"c{results}", "namespace": namespace, "name": name}
        item["arguments"] = json.dumps(call[1])
    return [{"type": "response.output_item.done", "item": item}, {"type": "response.completed", "response": {"id": "r"}}]


def google(body):
    results = sum("functionResponse" in part for content in body["contents"] for part in content["parts"])
    call = next_call(body, results)
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": DONE}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def code_assist(body):
    return [{"response": event} for event in google(body["request"])]


APIS = {
    "/v1internal:streamGenerateContent": code_assist,
    "/v1/messages": anthropic,
    "/chat/completions": chat_completions,
    "/responses": responses,
    ":streamGenerateContent": google,
}


def as_event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


ACCOUNT = {"id": "account", "workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}
# What a harness asks about the user whose login it has.
ABOUT_USER = {
    "/wham/accounts/check": {"accounts": [ACCOUNT]},
    ":loadCodeAssist": {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "project"},
    "/tokeninfo": {"expires_in": 3600, "scope": "all"},
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode(errors="replace")
        with LOCK, open(LOG, "a") as log:
            print(json.dumps({"path": self.path, "headers": dict(self.headers), "body": body}), file=log)
        if api := self.among(APIS):
            self.reply(200, "".join(map(as_event, api(json.loads(body)))), "text/event-stream")
        elif self.path.endswith("/token"):
            self.reply(200, (FOLDER / "renewed.json").read_text())
        else:
            self.reply(200 if self.among(ABOUT_USER) else 201, json.dumps(self.among(ABOUT_USER) or {}))

    def do_GET(self):
        about = self.among(ABOUT_USER)
        # Codex takes 426 to mean that there is no WebSocket.
        self.reply(200 if about else 426 if "upgrade" in self.headers else 404, json.dumps(about or {}))

    def among(self, table):
        return next((value for ending, value in table.items() if self.path.split("?")[0].endswith(ending)), None)

    def reply(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


subprocess.run(["/sbin/ip", "link", "set", "lo", "up"], check=True)
servers = [ThreadingHTTPServer(("127.0.0.1", 8080), Handler)]
if (FOLDER / "hosts").exists():
    subprocess.run(["/bin/mount", "--bind", FOLDER / "hosts", "/etc/hosts"], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(FOLDER / "web.pem", FOLDER / "web.key")
    servers.append(ThreadingHTTPServer(("127.0.0.1", 443), Handler))
    servers[1].socket = context.wrap_socket(servers[1].socket, server_side=True)
for server in servers:
    threading.Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.run(COMMAND, check=False).returncode)

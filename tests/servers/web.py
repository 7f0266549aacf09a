"""A web server on loopback that answers just enough for git, gh, kubectl and npm.

Usage: web.py LOG [CERTIFICATE KEY]. It prints its port, and logs each request as a JSON line.
With MAIN_TOKEN set, a request to any of those services must carry that token.
"""

import base64
import gzip
import io
import json
import os
import ssl
import subprocess
import sys
import urllib.parse
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = os.environ.get("MAIN_TOKEN", "")
POD = {"kind": "Pod", "apiVersion": "v1", "metadata": {"name": "web-1"}}
PODS = {"name": "pods", "singularName": "pod", "namespaced": True, "kind": "Pod", "verbs": ["list"]}
SECRETS = PODS | {"name": "secrets", "singularName": "secret", "kind": "Secret"}
MAPS = PODS | {"name": "configmaps", "singularName": "configmap", "kind": "ConfigMap"}
MAP = {"kind": "ConfigMap", "apiVersion": "v1", "metadata": {"name": "m", "namespace": "default"}, "data": {"a": "1"}}
STEP = {"name": "Test", "number": 1, "status": "completed", "conclusion": "failure"}
ENDED = {"status": "completed", "conclusion": "failure"}
RUNS = "/api/v3/repos/o/r/actions/runs/7"
SECRET = {
    "kind": "Secret",
    "apiVersion": "v1",
    "type": "kubernetes.io/service-account-token",
    "metadata": {"name": "s", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "plum pudding"}},
    "data": {"token": base64.b64encode(b"plum pudding").decode()},
}
PULL = {"number": 7, "title": "Fix the parser", "id": "PR_7", "url": "https://localhost/o/r/pull/7"}
REPOSITORY = {"pullRequest": PULL, "pullRequests": {"totalCount": 1, "nodes": [PULL], "pageInfo": {}}}
ANSWERS = {
    "/api": {"kind": "APIVersions", "versions": ["v1"]},
    "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": []},
    "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [PODS, SECRETS, MAPS]},
    "/api/v1/namespaces/default/secrets/s": SECRET,
    "/api/v1/namespaces/default/pods": {"kind": "PodList", "apiVersion": "v1", "items": [POD]},
    "/api/v1/namespaces/default/configmaps/m": MAP,
    "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews": {"status": {"allowed": True}},
    RUNS: ENDED | {"id": 7, "workflow_id": 1, "jobs_url": f"https://api.localhost{RUNS}/jobs"},
    f"{RUNS}/jobs": {"jobs": [ENDED | {"id": 8, "run_id": 7, "name": "build", "steps": [STEP]}]},
    "/-/whoami": {"username": "publisher"},
    "/api/v3/user": {"login": "octo"},
}
LARGE_FILES = {}


def chunked(body):
    """In chunks of seven bytes, so that a token is split between them."""
    chunks = [body[at : at + 7] for at in range(0, len(body), 7)] + [b""]
    return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)


def run_log():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("build/1_Test.txt", "one test failed\n")
    return archive.getvalue()


def raw_reply(form, token):
    """A whole reply that echoes the token in the way that `form` names."""
    ok = b"HTTP/1.1 200 OK\r\n"
    te = b"Transfer-Encoding: "
    ce = b"Content-Encoding: "
    packed = gzip.compress(token)
    heads_and_bodies = {
        "content": (ok + ce + b"gzip", packed),
        "content-twice": (ok + ce + b"identity\r\nCONTENT-ENCODING: GZip", packed),
        "transfer": (ok + te + b"gzip, chunked", chunked(packed)),
        "transfer-twice": (ok + te + b"gzip\r\n" + te + b"chunked", chunked(packed)),
        "transfer-alone": (ok + te + b"gzip", packed),
        "chunked-twice": (ok + te + b"chunked, chunked", chunked(chunked(token))),
        "chunked-first": (ok + te + b"chunked\r\n" + te + b"identity", chunked(token)),
        "capitals": (ok + ce + b"Identity\r\n" + te + b"Chunked", chunked(b"plain")),
        "name": (ok + b"X-" + token + b": 1", b"plain"),
        "reason": (b"HTTP/1.1 200 " + token, b"plain"),
        "hint": (b"HTTP/1.1 103 -\r\nLink: " + token + b"\r\n\r\n" + ok + b"A: 1", b"plain"),
        "trailer": (ok + b"Trailer: A\r\n" + te + b"chunked", b"5;%s\r\nplain\r\n0\r\nA: %s\r\n\r\n" % (token, token)),
    }
    bodies = {
        "hex": token.hex().encode(),
        "percent": urllib.parse.quote(token, safe="").encode(),
        "json": token.replace(b"/", b"\\/"),
        **{f"base64-{n}": base64.b64encode(b"." * n + token + b"...") for n in range(3)},
        **{name: token.decode().encode(name) for name in ["utf-16le", "utf-16be", "utf-32"]},
    }
    head, body = heads_and_bodies.get(form) or (ok + te + b"chunked", chunked(bodies[form]))
    return head + b"\r\nConnection: close\r\n\r\n" + body


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def reply(self, status, body=b"", headers=()):
        if not isinstance(body, bytes):
            body = json.dumps(body).encode()
            headers = [("Content-Type", "application/json")]
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def drop_body(self):
        left = int(self.headers.get("Content-Length", 0))
        while left and (chunk := self.rfile.read(min(left, 1 << 20))):
            left -= len(chunk)
        return b""

    def answer(self):
        path, _, query = self.path.partition("?")
        body = self.drop_body() if path.startswith("/sink") else self.read_body()
        login = self.headers.get("Authorization", "")
        if login.startswith("Basic "):
            login = base64.b64decode(login[6:]).decode()
        entry = {"method": self.command, "path": self.path, "login": login}
        entry |= {"headers": str(self.headers), "body": body.decode("latin-1")}
        with open(sys.argv[1], "a") as log:
            log.write(json.dumps(entry) + "\n")

        if path == "/echo":
            self.echo(str(self.headers).encode())
        elif path == "/redirect":
            self.reply(302, headers=[("Location", query)])
        elif path == "/raw":
            self.wfile.write(raw_reply(query, login.split()[-1].encode()))
            self.close_connection = True
        elif path == "/ranged":
            self.ranged(b"." * 300 + login.split()[-1].encode() + b"-" * 300, query)
        elif path == "/unavailable":
            self.reply(503)
        elif path == "/signed":
            self.reply(200, run_log())
        elif path.startswith("/sink"):
            self.reply(201)
        elif path.startswith("/openapi"):
            self.reply(404)
        elif path == "/zeros":
            self.zeros(int(query))
        elif not login.endswith(TOKEN):
            self.reply(401, headers=[("WWW-Authenticate", 'Basic realm="test"')])
        elif path == f"{RUNS}/logs":
            self.reply(302, headers=[("Location", "https://localhost/signed?key=1")])
        elif path.endswith("/configmaps/m") and self.command == "PATCH":
            self.reply(200, MAP | {"data": json.loads(body).get("data", {})})
        elif "/info/lfs/" in path:
            self.lfs(path, body)
        elif ".git/" in path:
            self.git(path, query, body)
        elif path == "/api/graphql" and b"mutation" in body:
            self.reply(200, {"data": {"addComment": {"commentEdge": {"node": {"url": "posted"}}}}})
        elif path == "/api/graphql":
            self.reply(200, {"data": {"repository": REPOSITORY}})
        else:
            self.reply(200, ANSWERS.get(path, {"ok": True}))

    def echo(self, text):
        self.send_response(200)
        self.send_header("X-Echo", self.headers.get("Authorization", ""))
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(chunked(text))

    def ranged(self, text, fixed):
        """The first range that was asked for, or the one in `fixed`."""
        first, last = (fixed or self.headers["Range"][len("bytes=") :]).split(",")[0].split("-")
        start = int(first) if first else max(0, len(text) - int(last))
        part = text[start : int(last) + 1 if first and last else None]
        self.reply(206, part, [("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(text)}")])

    def zeros(self, megabytes):
        self.send_response(200)
        self.send_header("Content-Length", megabytes * 1_000_000)
        self.end_headers()
        block = bytes(1_000_000)
        for _ in range(megabytes):
            self.wfile.write(block)

    def lfs(self, path, body):
        start, _, name = path.rpartition("/")
        if name == "batch":
            asked = json.loads(body)
            url = f"https://{self.headers['Host']}{start}/"
            objects = [one | {"actions": {asked["operation"]: {"href": url + one["oid"]}}} for one in asked["objects"]]
            self.reply(200, json.dumps({"objects": objects}).encode(), [("Content-Type", "application/vnd.git-lfs+json")])
        elif self.command == "PUT":
            LARGE_FILES[name] = body
            self.reply(200)
        else:
            self.reply(200, LARGE_FILES.get(name, {}))

    def git(self, path, query, body):
        env = os.environ | {
            "GIT_PROJECT_ROOT": os.path.dirname(sys.argv[1]),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        output = subprocess.check_output(["git", "http-backend"], input=body, env=env)
        head, _, rest = output.partition(b"\r\n\r\n")
        self.reply(200, rest, [line.split(": ", 1) for line in head.decode().splitlines()])

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if len(sys.argv) > 2:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[2], sys.argv[3])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()

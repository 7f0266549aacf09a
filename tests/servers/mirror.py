"""A mirror on loopback for pip, npm, cargo, Go and Maven. It makes up a tiny package of any name.

Usage: mirror.py LOG CERTIFICATE KEY [PORT]. It prints its port, and logs each request as a JSON line.
Python's files are on a second host, api.localhost, which no setting names.
"""

import base64
import gzip
import hashlib
import io
import json
import re
import ssl
import sys
import tarfile
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GO_MOD = "module example.test/tiny\n\ngo 1.18\n"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return buffer.getvalue()


def tarred(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return gzip.compress(buffer.getvalue(), mtime=0)


def python_index(name):
    return f'<a href="https://api.localhost:{port}/files/{name}-1.0-py3-none-any.whl">{name}-1.0-py3-none-any.whl</a>'


def wheel(name):
    info = f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": "def main():\n    print('from pip')\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
    }
    return zipped(files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])})


def node_manifest(name):
    return {"name": name, "version": "2.1.3", "bin": {name: "index.js"}}


def node_package(name):
    script = "#!/usr/bin/env node\nconsole.log('from npm')\n"
    return tarred({"package/package.json": json.dumps(node_manifest(name)), "package/index.js": script})


def node_index(name):
    package = node_package(name)
    dist = {
        "tarball": f"https://127.0.0.1:{port}/npm/{name}/-/{name}-2.1.3.tgz",
        "shasum": hashlib.sha1(package).hexdigest(),
        "integrity": "sha512-" + base64.b64encode(hashlib.sha512(package).digest()).decode(),
    }
    versions = {"2.1.3": node_manifest(name) | {"dist": dist}}
    times = {"2.1.3": "2020-01-01T00:00:00.000Z"}
    return json.dumps({"name": name, "dist-tags": {"latest": "2.1.3"}, "versions": versions, "time": times})


def crate(name):
    return tarred(
        {
            f"{name}-1.0.1/Cargo.toml": f'[package]\nname = "{name}"\nversion = "1.0.1"\n',
            f"{name}-1.0.1/src/lib.rs": 'pub const TEXT: &str = "from cargo";',
        }
    )


def crate_index(name):
    checksum = hashlib.sha256(crate(name)).hexdigest()
    return json.dumps({"name": name, "vers": "1.0.1", "deps": [], "cksum": checksum, "features": {}, "yanked": False})


def go_module():
    main = 'package main\n\nimport "os"\n\nfunc main() { os.Stdout.WriteString("from go\\n") }\n'
    return zipped({"example.test/tiny@v1.0.0/go.mod": GO_MOD, "example.test/tiny@v1.0.0/main.go": main})


def pom(group, name, version):
    return (
        f"<project><modelVersion>4.0.0</modelVersion><groupId>{group.replace('/', '.')}</groupId>"
        f"<artifactId>{name}</artifactId><version>{version}</version><packaging>pom</packaging></project>"
    )


POM = r"/maven/(.+)/([^/]+)/([^/]+)/[^/]+\.pom"
ROUTES = {
    r"/simple/(\w+)/": python_index,
    r"/files/(\w+)-.*\.whl": wheel,
    r"/npm/(\w+)": node_index,
    r"/npm/(\w+)/-/.*": node_package,
    r"/cargo/config.json": lambda: json.dumps({"dl": f"https://127.0.0.1:{port}/crates"}),
    r"/cargo/../../(\w+)": crate_index,
    r"/crates/(\w+)/.*": crate,
    r"/go/example.test/tiny/@v/list": lambda: "v1.0.0\n",
    r"/go/example.test/tiny/@v/v1.0.0.info": lambda: '{"Version": "v1.0.0"}',
    r"/go/example.test/tiny/@v/v1.0.0.mod": lambda: GO_MOD,
    r"/go/example.test/tiny/@v/v1.0.0.zip": go_module,
    POM: pom,
    POM + r"\.sha1": lambda *parts: hashlib.sha1(pom(*parts).encode()).hexdigest(),
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        with open(sys.argv[1], "a") as log:
            log.write(json.dumps({"method": self.command, "path": self.path, "headers": str(self.headers)}) + "\n")
        status, body = 404, b""
        for pattern, make in ROUTES.items():
            if found := re.fullmatch(pattern, self.path):
                status, body = 200, make(*found.groups())
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if self.path.startswith("/simple") else "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[4]) if sys.argv[4:] else 0), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[2], sys.argv[3])
server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
port = server.server_port
print(port, flush=True)
server.serve_forever()

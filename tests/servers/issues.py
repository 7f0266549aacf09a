"""An issue tracker on loopback, for scripts/demo. Usage: issues.py TOKEN_FILE. It prints its port."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

LOGIN = "Bearer " + Path(sys.argv[1]).read_text().strip()
issues = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.is_signed_in():
            self.answer(200, issues)

    def do_POST(self):
        fields = parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if self.is_signed_in():
            issues.append({"number": len(issues) + 1, **dict(fields)})
            self.answer(201, issues[-1])

    def is_signed_in(self):
        if self.headers["Authorization"] != LOGIN:
            self.answer(401, {"error": "not signed in"})
        return self.headers["Authorization"] == LOGIN

    def answer(self, status, value):
        body = (json.dumps(value) + "\n").encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()

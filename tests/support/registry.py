"""As much of a Schema Registry as serializers and readers use, on loopback."""

import json
import threading
import uuid
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.asked = [], []
        self.outage = None  # a status, or "hang up"
        self.login = None  # user:password

    def register(self, subject, schema):
        known = [s for s in self.schemas if s["subject"] == subject]
        if same := [s for s in known if s["schema"] == schema["schema"]]:
            return same[0]
        number = len(self.schemas) + 1
        ids = {"id": number, "guid": str(uuid.UUID(int=number)), "version": len(known) + 1}
        self.schemas.append(schema | ids | {"subject": subject})
        return self.schemas[-1]

    def look_up(self, path):
        for schema in self.schemas:
            if path in (
                f"/schemas/ids/{schema['id']}",
                f"/schemas/guids/{schema['guid']}",
                f"/subjects/{schema['subject']}/versions/{schema['version']}",
            ):
                return 200, schema
        return 404, {"error_code": 40403 if path.startswith("/schemas/") else 404, "message": ""}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(200, self.server.register(unquote(self.path.split("/")[2]), schema))

    def do_GET(self):
        registry, login = self.server, self.server.login
        registry.asked.append(self.path)
        if registry.outage == "hang up":
            return
        if registry.outage:
            self._answer(registry.outage, "the proxy is sorry")
        elif login and self.headers["Authorization"] != f"Basic {b64encode(login).decode()}":
            self._answer(401, {"error_code": 401, "message": "Unauthorized"})
        else:
            self._answer(*registry.look_up(unquote(urlsplit(self.path).path)))

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def schema_registry():
    with Registry() as registry:
        threading.Thread(target=registry.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()

"""A broker with TLS, SASL and ACLs, and an OAuth server. Every key and password is made anew."""

import base64
import json
import secrets
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

from confluent_kafka.admin import (
    AclBinding,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from offkilter.kafka.cluster import Cluster
from tests.support.broker import QUICK_START, Nodes, free_port

USER = "worker"
_LOGIN = "org.apache.kafka.common.security.{}LoginModule required {};"


class SecuredKafka(Nodes):
    """`address` is open to all, `sasl` takes a login over TLS, and `mutual` a certificate."""

    def __init__(self, folder):
        self.password = secrets.token_hex(12)
        self.certificate, self.key = self_signed(folder, "broker")
        keystore = folder / "keystore.pem"
        keystore.write_text(self.key.read_text() + self.certificate.read_text())
        self.sasl, self.mutual = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        logins = {
            "plain": ("plain.Plain", f'user_{USER}="{self.password}"'),
            "scram-sha-256": ("scram.Scram", ""),
            "scram-sha-512": ("scram.Scram", ""),
            "oauthbearer": ("oauthbearer.OAuthBearer", 'unsecuredLoginStringClaim_sub="broker"'),
        }
        settings = {
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", "PLAINTEXT:PLAINTEXT", "SASL_SSL:SASL_SSL", "SSL:SSL"]
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(logins).upper(),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:CN=broker",
        } | {
            f"listener.name.sasl_ssl.{mechanism}.sasl.jaas.config": _LOGIN.format(*login)
            for mechanism, login in logins.items()
        }
        listeners = [f"SASL_SSL://{self.sasl}", f"SSL://{self.mutual}"]
        super().__init__(1, settings, listeners, QUICK_START)

    def add_scram_user(self):
        admin = Cluster(self.address).admin()
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            kind = ScramCredentialInfo(mechanism, 4096)
            user = UserScramCredentialUpsertion(USER, kind, self.password.encode())
            admin.alter_user_scram_credentials([user])[USER].result()

    def grant(self, kind, name, *operations, pattern="literal"):
        admin = Cluster(self.address).admin()
        acls = [
            AclBinding(kind, name, pattern, f"User:{USER}", "*", operation, "allow")
            for operation in operations
        ]
        for answer in admin.create_acls(acls).values():
            answer.result()


def self_signed(folder, name):
    """A certificate for 127.0.0.1, and its key."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"),
            *("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"),
            *("-keyout", key, "-out", certificate),
        ],
        check=True,
        capture_output=True,
    )
    return certificate, key


def unsigned_token():
    """The kind that a broker takes unless it is told of an issuer."""
    parts = [{"alg": "none"}, {"sub": USER, "iat": time.time() - 60, "exp": time.time() + 3600}]
    spelled = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts]
    return ".".join(part.decode().rstrip("=") for part in spelled) + "."


@contextmanager
def token_server(secret):
    """Yields its URL, and the forms that it has answered with a token."""
    login, granted = base64.b64encode(f"{USER}:{secret}".encode()).decode(), []

    class Grant(BaseHTTPRequestHandler):
        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            if self.headers["Authorization"] != f"Basic {login}":
                return self.send_error(401)
            granted.append(form)
            self.send_response(200)
            self.end_headers()
            answer = {"access_token": unsigned_token(), "expires_in": 3600}
            return self.wfile.write(json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), Grant) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/token", granted
        finally:
            server.shutdown()

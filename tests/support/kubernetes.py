"""A real Kubernetes API server on loopback. With no nodes it admits pods, but runs none."""

import secrets
from contextlib import contextmanager
from pathlib import Path

import requests
import yaml

from tests.support.broker import free_port
from tests.support.programs import output, program, running, wait_for_answer


class Api:
    def __init__(self, folder):
        self.port, self.token = free_port(), secrets.token_hex()
        self.url, self.kubeconfig = f"https://127.0.0.1:{self.port}", folder / "kubeconfig"
        self.session = requests.Session()
        self.session.trust_env = False
        self.session.verify = str(folder / "apiserver.crt")
        self.session.headers["Authorization"] = f"Bearer {self.token}"
        cluster = {"server": self.url, "certificate-authority": self.session.verify}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(mode=0o600)
        self.kubeconfig.write_text(yaml.safe_dump(config))

    def post(self, path, content):
        return self.session.post(f"{self.url}{path}?fieldValidation=Strict", json=content)

    def create(self, path, content):
        answer = self.post(path, content)
        assert answer.ok, answer.text

    def items(self, version, namespace, plural):
        answer = self.session.get(f"{self.url}/apis/{version}/namespaces/{namespace}/{plural}")
        return answer.json()["items"]


@contextmanager
def api_server(folder):
    api, store, peer = Api(folder), *(f"http://127.0.0.1:{free_port()}" for _ in range(2))
    key, tokens = folder / "accounts.key", folder / "tokens.csv"
    output(program("openssl"), "genrsa", "-out", key, "2048")
    tokens.write_text(f"{api.token},test,test,system:masters\n")
    etcd = [
        *(program("etcd"), f"--data-dir={folder}/etcd", f"--initial-cluster=default={peer}"),
        *(f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
        *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
    ]
    server = [
        *(program("kube-apiserver"), f"--etcd-servers={store}", f"--cert-dir={folder}"),
        *("--bind-address=127.0.0.1", f"--secure-port={api.port}"),
        *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(f"--token-auth-file={tokens}", "--authorization-mode=RBAC"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *(f"--service-account-issuer={api.url}", "--service-cluster-ip-range=10.0.0.0/24"),
    ]
    with running(etcd, folder / "etcd.log"), running(server, folder / "api.log") as process:
        wait_for_answer(process, f"{api.url}/readyz", api.session)
        for definition in _definitions():
            api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
            spec = definition["spec"]
            path = f"{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
            wait_for_answer(process, f"{api.url}/apis/{path}", api.session)
        yield api


def _definitions():
    described = yaml.safe_load(Path(__file__).with_name("custom-resources.yaml").read_text())
    for api_version, kinds in described.items():
        group, version = api_version.split("/")
        for kind, fields in kinds.items():
            plural, schema = f"{kind.lower()}s", {"openAPIV3Schema": _schema({"spec": fields})}
            yield {
                "metadata": {"name": f"{plural}.{group}"},
                "spec": {
                    "group": group,
                    "scope": "Namespaced",
                    "names": {"kind": kind, "plural": plural},
                    "versions": [
                        {"name": version, "served": True, "storage": True, "schema": schema}
                    ],
                },
            }


def _schema(fields):
    match fields:
        case str():
            return {"type": fields}
        case [item]:
            return {"type": "array", "items": _schema(item)}
        case {"*": value}:
            return {"type": "object", "additionalProperties": _schema(value)}
    return {"type": "object", "properties": {name: _schema(v) for name, v in fields.items()}}

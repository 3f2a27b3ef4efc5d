"""What Compose and the chart would start, started for real, by a user who cannot write to it.

Only the addresses, the topics and the group are changed: all listens on loopback.
"""

import json
import re
import shutil
import uuid
from contextlib import ExitStack

import pytest
import requests
import typer
import yaml

from offkilter.cli.config import accept_config
from offkilter.cli.main import build_app
from offkilter.demo.stream import MODEL
from offkilter.kafka.cluster import Cluster
from offkilter.model.location import load_model
from tests.support.broker import free_port
from tests.support.chart import REQUIRED, given_to, pod_of, render
from tests.support.image import ENTRYPOINT, Container, Image
from tests.support.plant import pump
from tests.support.programs import REPOSITORY, output, program, wait_for_answer
from tests.support.prometheus import prometheus
from tests.support.storage import s3_server
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def services():
    resolved = output(program("docker-compose"), "config", "--format=json", cwd=REPOSITORY)
    return json.loads(resolved)["services"]


@pytest.fixture(scope="module")
def image():
    with Image() as image:
        yield image


@pytest.fixture(scope="module")
def stack(services, image, brokers, tmp_path_factory):
    with Stack(services, image, brokers, tmp_path_factory.mktemp("compose")) as stack:
        stack.up()
        yield stack


def mounted(service):
    """The content of the service's mounts, by the path at which it sees each file."""
    files = {}
    for volume in service.get("volumes", []):
        source = REPOSITORY / volume["source"]
        inside = {f"/{file.name}": file for file in source.iterdir()} if source.is_dir() else None
        for name, file in (inside or {"": source}).items():
            files[volume["target"] + name] = file.read_bytes()
    return files


class Stack(ExitStack):
    """The Compose file's services, on the tests' Kafka and without Grafana."""

    def __init__(self, services, image, brokers, folder):
        super().__init__()
        self._services, self._image, self._folder = services, image, folder
        self.name, self.ports = uuid.uuid4().hex[:8], {"8080": free_port(), "8050": free_port()}
        self._swaps = self.ports | {"kafka:19092": brokers}
        self.readings, self.events = f"{self.name}-readings", f"{self.name}-events"

    def up(self):
        self.worker_url = f"http://127.0.0.1:{self.ports['8080']}"
        self.prometheus = self._start_prometheus()
        self.worker, process = self.start(
            "worker", OFFKILTER_INPUT=self.readings, OFFKILTER_OUTPUT=self.events
        )
        self.start("fleet", OFFKILTER_TOPIC=self.readings)
        self.incidents, _ = self.start("incidents", OFFKILTER_TOPIC=self.events)
        wait_for_answer(process, f"{self.worker_url}/readyz")
        wait_until(lambda: "anomaly opened" in self.incidents.log.read_text(), "an incident")

    def start(self, name, **variables):
        service = self._services[name]
        variables |= service["environment"] | {"OFFKILTER_GROUP": self.name}
        container = Container(self._image, name, self._swaps, variables, mounted(service))
        command = (service["entrypoint"] or ENTRYPOINT) + (service["command"] or [])
        return container, self.enter_context(container.start(command))

    def _start_prometheus(self):
        files = mounted(self._services["prometheus"])
        for path, content in files.items():
            (self._folder / path.removeprefix("/etc/prometheus/")).write_bytes(content)
        text = (self._folder / "prometheus.yml").read_text()
        config = yaml.safe_load(text.replace("worker:8080", f"127.0.0.1:{self.ports['8080']}"))
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        return self.enter_context(prometheus(self._folder, config))


def test_compose_publishes_only_on_loopback_and_mounts_only_what_exists(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    grafana = mounted(services["grafana"])
    assert (
        services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"] in grafana
    )


def test_the_serving_image_has_no_torch_and_cannot_be_written_to(image):
    names = {path.name.split("-")[0] for path in image.install.glob("lib/*/*/*.dist-info")}
    assert {name for name in names if re.match("torch|onnx", name)} == {"onnxruntime"}
    container = Container(image, "writer", {})
    assert container.succeeds(["touch", "/tmp/file"])
    package = next(image.install.glob("lib/*/site-packages/offkilter"))
    assert not container.succeeds(["touch", f"{package.relative_to(image.install)}/file"])


def test_compose_shows_incidents_and_its_console_answers(stack, services):
    assert re.search(r"pump-4 +anomaly opened", stack.incidents.log.read_text())
    kind, *check = services["worker"]["healthcheck"]["test"]
    assert kind == "CMD"
    assert stack.worker.succeeds(check)
    _, console = stack.start("console", OFFKILTER_TOPIC=stack.events)
    (published,) = services["console"]["ports"]
    wait_for_answer(console, f"http://127.0.0.1:{stack.ports[str(published['target'])]}/")


def test_prometheus_answers_every_query_of_the_dashboard_and_the_alerts(stack):
    server = stack.prometheus
    dashboard = json.loads((REPOSITORY / "helm/files/dashboard.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$__rate_interval", "1m")
            query = query.replace("$namespace", ".*").replace("$job", "offkilter")
            wait_until(
                lambda query=query: any(s["value"][1] != "NaN" for s in server.query(query)),
                f"a number for {query}",
                timeout=30,
            )

    assert server.rules()
    for rule in server.rules():
        assert rule["health"] == "ok", rule
        assert rule["state"] != "firing", rule
        for series in re.findall(r"\w+\{.*?\}", rule["query"]):
            assert server.query(series), f"{rule['name']} reads {series}, which nothing reports"
    labels = {name for series in server.query('{job="offkilter"}') for name in series["metric"]}
    assert not labels & {"asset", "sensor"}


def test_the_charts_worker_loads_from_s3_compiles_nothing_and_stops_cleanly(
    stack, image, brokers, tmp_path
):
    image.keep_compiled_code(stack.worker)
    shutil.copytree(MODEL, tmp_path / "buckets/models/pumps")
    group, port = f"{stack.name}-chart", free_port()
    kafka = {"brokers": brokers, "input": stack.readings, "output": f"{group}-out", "group": group}
    objects = render(
        {
            "kafka": kafka,
            "model": {"uri": "s3://models/pumps", "existingSecret": "storage"},
            "options": {"max-assets": 1_000_000},
            "env": {"NUMBA_DEBUG_CACHE": "1"},
        }
    )
    workload = objects["Deployment", "offkilter"]
    _, spec = pod_of(workload)
    (declared,) = spec["ports"]

    with s3_server(tmp_path) as storage:
        variables, files = given_to(workload, objects, {"storage": storage})
        worker = Container(image, "pod", {str(declared["containerPort"]): port}, variables, files)
        with worker.start(ENTRYPOINT + spec["args"]) as process:
            for probe in "startupProbe", "readinessProbe", "livenessProbe":
                assert spec[probe]["httpGet"]["port"] == declared["name"]
                wait_for_answer(process, f"http://127.0.0.1:{port}{spec[probe]['httpGet']['path']}")
            cluster = Cluster(brokers)
            wait_until(lambda: cluster.lag(f"{group}-never", kafka["output"]), "an event")
            page = requests.get(f"http://127.0.0.1:{port}/metrics").text
            assert json.loads((MODEL / "manifest.json").read_text())["version"] in page
            process.terminate()
            assert process.wait(60) == 0

    lines = worker.log.read_text().splitlines()
    cache = {" ".join(line.split()[1:3]) for line in lines if line.startswith("[cache]")}
    assert cache == {"index loaded", "data loaded"}
    logged = [json.loads(line)["message"] for line in lines if not line.startswith("[cache]")]
    assert f"probes at http://127.0.0.1:{port}" in logged


def test_the_charts_console_passes_its_probe(image, brokers):
    kafka = {"brokers": brokers, "group": uuid.uuid4().hex, "output": uuid.uuid4().hex}
    objects = render(REQUIRED | {"kafka": kafka, "console": {"enabled": True}})
    workload = objects["Deployment", "offkilter-console"]
    _, spec = pod_of(workload)
    port, probe = free_port(), spec["livenessProbe"]["exec"]["command"]
    console = Container(image, "console-pod", {"8050": port}, *given_to(workload, objects, {}))
    assert not console.succeeds(probe)
    with console.start(ENTRYPOINT + spec["args"]) as process:
        wait_for_answer(process, f"http://127.0.0.1:{port}/")
        assert console.succeeds(probe)


def test_the_charts_job_writes_a_model_to_a_uri(tmp_path):
    """In this process, which has torch already."""
    data, out = tmp_path / "history.csv", f"memory://{uuid.uuid4().hex}/pump"
    pump(600, seed=1).write_csv(data)
    training = {"enabled": True, "data": [str(data)], "out": out}
    objects = render(REQUIRED | {"training": training | {"options": {"detector": "baseline"}}})
    (job,) = (item for (kind, _), item in objects.items() if kind == "Job")
    ((path, config),) = given_to(job, objects, {})[1].items()
    (tmp_path / "config.yaml").write_text(config)
    command = typer.main.get_command(build_app())
    accept_config(command)
    arguments = [
        text.replace(path, str(tmp_path / "config.yaml")) for text in pod_of(job)[1]["args"]
    ]
    command(arguments, standalone_mode=False)
    assert load_model(out).detector == "baseline"

"""The Helm chart, rendered and installed on a real API server under the restricted policy."""

import tomllib
import uuid

import pytest
import yaml

from tests.support.chart import REQUIRED, given_to, helm, pod_of, render
from tests.support.kubernetes import api_server
from tests.support.programs import REPOSITORY

SECURED = REQUIRED["kafka"] | {
    "input": ["north", "south"],
    "group": "pumps",
    "tls": {"caSecret": "authority", "clientSecret": "client"},
    "sasl": {
        "mechanism": "OAUTHBEARER",
        "existingSecret": "login",
        "tokenUrl": "https://id.example",
    },
}
SECRETS = {
    "authority": {"ca.crt": "the authority"},
    "client": {"tls.crt": "the certificate", "tls.key": "the key"},
    "login": {"username": "the user", "password": "the password"},
}
TRAINING = {"enabled": True, "existingClaim": "history", "data": ["/data/a.csv"], "out": "gs://m/2"}
VARIANTS = {
    "cpu": REQUIRED,
    "gpu": REQUIRED | {"gpu": {"enabled": True, "nodeSelector": {"gpu": "true"}}},
    "keda": REQUIRED | {"autoscaling": {"enabled": True}},
    "everything": REQUIRED
    | {
        "kafka": SECURED,
        "autoscaling": {"enabled": True, "lagThreshold": 2_000_000},
        "monitoring": {"serviceMonitor": True, "alerts": True, "dashboard": True},
        "console": {"enabled": True},
        "training": TRAINING,
        "image": {"pullSecrets": ["registry"]},
        "env": {"ODD": 'a: "b"\n- {{ c }}'},
        "volumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
        "volumeMounts": [{"name": "keys", "mountPath": "/keys"}],
        "user": None,
    },
}
WORKER = "Deployment", "offkilter"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as api:
        yield api


@pytest.fixture
def namespace(api):
    name = uuid.uuid4().hex[:8]
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    api.create("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    return name


def install(api, namespace, values):
    where = ("--kubeconfig", api.kubeconfig, "--namespace", namespace)
    done = helm("upgrade", "--install", *where, "--kube-apiserver", api.url, "pumps", values=values)
    assert (done.returncode, done.stderr) == (0, "")  # the policy warns on stderr


def options_of(objects, workload=WORKER):
    _, files = given_to(objects[workload], objects, SECRETS)
    return yaml.safe_load(files["/etc/offkilter/config.yaml"])


@pytest.mark.parametrize("variant", VARIANTS)
def test_it_installs_and_its_pods_are_admitted(api, namespace, variant):
    install(api, namespace, VARIANTS[variant])
    workloads = api.items("apps/v1", namespace, "deployments")
    workloads += api.items("batch/v1", namespace, "jobs")
    assert len(workloads) == (3 if variant == "everything" else 1)
    scalers = api.items("keda.sh/v1alpha1", namespace, "scaledobjects")
    assert len(scalers) == ("autoscaling" in VARIANTS[variant])

    pods = f"/api/v1/namespaces/{namespace}/pods"
    for workload in workloads:
        pod, container = pod_of(workload)
        api.create(pods, {"metadata": {"generateName": "as-rendered-"}, "spec": pod})
        assert container["securityContext"]["readOnlyRootFilesystem"]
        del container["securityContext"]
        refusal = api.post(pods, {"metadata": {"name": "unguarded"}, "spec": pod})
        assert "violates PodSecurity" in refusal.text


def test_an_upgrade_rolls_the_workers_and_trains_again_only_for_their_own_changes(api, namespace):
    def after(**values):
        install(api, namespace, REQUIRED | values)
        (workers,) = api.items("apps/v1", namespace, "deployments")
        (job,) = api.items("batch/v1", namespace, "jobs")
        return workers["metadata"]["generation"], job["metadata"]["name"]

    _, job = after(training=TRAINING)
    model = {"uri": "gs://m/2"}
    assert after(training=TRAINING, model=model) == (2, job)
    generation, next_job = after(training=TRAINING | {"options": {"seed": 1}}, model=model)
    assert generation == 2
    assert next_job != job


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"kafka": {}}, "brokers"),
        ({"model": {}}, "uri"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"gpu": {"enable": True}}, "enable"),
        ({"options": {"group": "other"}}, "sets the option group itself"),
        ({"options": {"http_port": 1}}, "http_port"),
        ({"kafka": REQUIRED["kafka"] | {"sasl": {"mechanism": "PLAIN"}}}, "existingSecret"),
        ({"training": TRAINING | {"out": ""}}, "training.out"),
        ({"autoscaling": {"enabled": True, "minReplicas": 7}}, "must not exceed"),
    ],
)
def test_bad_values_are_refused_by_name(values, complaint):
    done = helm("template", values=REQUIRED | values)
    assert done.returncode
    assert complaint in done.stderr


def test_it_passes_the_linter_and_has_the_version_of_the_package():
    done = helm("lint", "--strict", values=VARIANTS["everything"])
    assert done.returncode == 0, done.stdout
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    assert pod_of(render(REQUIRED)[WORKER])[1]["image"] == f"offkilter:{version}"


@pytest.mark.parametrize("gpu", [False, True])
def test_one_switch_sets_all_that_a_gpu_needs(gpu):
    objects = render(REQUIRED | {"gpu": {"enabled": gpu}})
    pod, container = pod_of(objects[WORKER])
    assert container["image"].endswith("-gpu") == gpu
    assert container["resources"]["limits"].get("nvidia.com/gpu", 0) == gpu
    assert ("tolerations" in pod) == gpu
    assert objects[WORKER]["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == (not gpu)
    assert options_of(objects)["device"] == ("cuda" if gpu else "cpu")


def test_keda_watches_what_the_worker_reads_with_the_same_credentials():
    objects = render(VARIANTS["everything"])
    assert "replicas" not in objects[WORKER]["spec"]
    options = options_of(objects)
    triggers = [t["metadata"] for t in objects["ScaledObject", "offkilter"]["spec"]["triggers"]]
    assert [trigger["topic"] for trigger in triggers] == [*options["input"], "pumps-rekeyed"]
    for trigger in triggers:
        assert trigger["consumerGroup"] == options["group"] == "pumps"
        assert (trigger["tls"], trigger["sasl"]) == ("enable", "oauthbearer")
        assert (trigger["offsetResetPolicy"], trigger["lagThreshold"]) == ("earliest", "2000000")

    references = objects["TriggerAuthentication", "offkilter"]["spec"]["secretTargetRef"]
    keda = {
        r["parameter"]: SECRETS[r["name"]][r["key"]] for r in references if r["name"] in SECRETS
    }
    variables, files = given_to(objects[WORKER], objects, SECRETS)
    assert keda == {
        "username": variables["OFFKILTER_SASL_USERNAME"],
        "password": files[options["sasl-password-file"]],
        **{name: files[options[f"tls-{name}"]] for name in ("ca", "cert", "key")},
    }


@pytest.mark.parametrize("options", [{}, {"rekey": False}, {"rekey": True}])
def test_keda_watches_the_rekeyed_topic_only_if_there_is_one(options):
    scaler = render(VARIANTS["keda"] | {"options": options})["ScaledObject", "offkilter"]
    topics = [trigger["metadata"]["topic"] for trigger in scaler["spec"]["triggers"]]
    assert topics == ["sensor-readings"] + ["offkilter-rekeyed"] * options.get("rekey", False)


def test_only_workers_are_selected_and_only_they_are_watched():
    objects = render(VARIANTS["everything"])
    service = objects["Service", "offkilter"]
    budget = objects["PodDisruptionBudget", "offkilter"]["spec"]["selector"]["matchLabels"]
    for key, item in objects.items():
        if template := item.get("spec", {}).get("template"):
            labels = template["metadata"]["labels"].items()
            assert (service["spec"]["selector"].items() <= labels) == (key == WORKER)
            assert (budget.items() <= labels) == (key == WORKER)
    monitor = objects["ServiceMonitor", "offkilter"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]

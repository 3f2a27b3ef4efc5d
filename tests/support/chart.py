"""Renders the Helm chart."""

import subprocess

import yaml

from tests.support.programs import REPOSITORY, program

REQUIRED = {"kafka": {"brokers": "kafka.example:9092"}, "model": {"uri": "s3://models/pump"}}


def helm(*arguments, values):
    command = [program("helm"), *arguments, REPOSITORY / "helm", "--values", "-"]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True)


def render(values):
    """The objects of the release `offkilter`, by kind and name."""
    done = helm("template", "offkilter", "--namespace", "plant", values=values)
    assert done.returncode == 0, done.stderr
    found = filter(None, yaml.safe_load_all(done.stdout))
    return {(item["kind"], item["metadata"]["name"]): item for item in found}


def pod_of(workload):
    """Its pod's spec, and the one container."""
    pod = workload["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    return pod, container


def given_to(workload, objects, secrets):
    """The variables and the files that the kubelet would give the workload's container."""
    pod, container = pod_of(workload)
    variables, files = {}, {}
    for source in container.get("envFrom", []):
        variables |= secrets[source["secretRef"]["name"]]
    for variable in container.get("env", []):
        secret = variable.get("valueFrom", {}).get("secretKeyRef")
        value = secrets[secret["name"]][secret["key"]] if secret else variable["value"]
        variables[variable["name"]] = value
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in container["volumeMounts"]:
        for source in volumes[mount["name"]].get("projected", {}).get("sources", []):
            ((kind, wanted),) = source.items()
            name = wanted["name"]
            data = secrets[name] if kind == "secret" else objects["ConfigMap", name]["data"]
            files |= {f"{mount['mountPath']}/{i['path']}": data[i["key"]] for i in wanted["items"]}
    return variables, files

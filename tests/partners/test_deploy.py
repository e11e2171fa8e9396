"""The Kubernetes manifests. No cluster runs here, so they are validated, and the container's command is run as it is."""

import subprocess
import urllib.request

import kubernetes_validate
import pytest
import yaml
from conftest import HUBRUN, PROJECT, free_port

KUBERNETES_VERSION = "1.34"


@pytest.fixture
def manifests():
    text = subprocess.check_output(["kubectl", "kustomize", PROJECT / "deploy/kubernetes"], text=True)
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(text)}


def test_each_manifest_fits_its_schema_and_selects_the_pods(manifests):
    for manifest in manifests.values():
        kubernetes_validate.validate(manifest, KUBERNETES_VERSION, strict=True)
    labels = manifests["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert manifests["Service"]["spec"]["selector"] == labels
    assert manifests["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels


def test_the_containers_command_answers_its_probes_and_stops_in_time(manifests, hub, postgres, monkeypatch):
    pod = manifests["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    variables, port = manifests["ConfigMap"]["data"] | {"HUBRUN_HUB": str(hub.root)}, free_port()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    replacements = {"$(HUB_URL)": variables["HUB_URL"], "7878": str(port), "0.0.0.0": "127.0.0.1"}
    server = hub.start([HUBRUN, *[replacements.get(word, word) for word in container["args"][1:]]], port)

    for probe in ["startupProbe", "livenessProbe", "readinessProbe"]:
        url = f"http://127.0.0.1:{port}{container[probe]['httpGet']['path']}"
        assert urllib.request.urlopen(urllib.request.Request(url, headers={"Host": "10.1.2.3:7878"})).status == 200
    server.terminate()
    assert server.wait(pod["terminationGracePeriodSeconds"]) == 0

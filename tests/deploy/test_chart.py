"""What the chart renders, and what it refuses."""

import subprocess

import pytest
from testbed.servers import program
from tests.deploy.chart import ROOT, VALUE_SETS, helm, pod_templates, render

from lookalike.server.settings import Settings, load_settings


@pytest.fixture(scope="module")
def releases():
    return {name: render(values) for name, values in VALUE_SETS.items()}


def pod(objects, name):
    return objects["Deployment", f"lookalike-{name}"]["spec"]["template"]["spec"]


def test_helm_and_buf_find_no_fault():
    assert "0 chart(s) failed" in helm("lint", "--strict", "--kube-version=1.30.0", values={})
    subprocess.run([program("buf"), "lint", ROOT / "protos"], check=True)


@pytest.mark.parametrize("name", VALUE_SETS)
@pytest.mark.parametrize("role", ["search", "embedding", "clustering"])
def test_every_variable_is_a_setting_and_they_allow_listening_everywhere(releases, name, role):
    given = {
        item["name"].removeprefix("LOOKALIKE_").lower(): item.get("value")
        for item in pod(releases[name], role)["containers"][0]["env"]
        if item["name"].startswith("LOOKALIKE_")
    }
    assert given.keys() <= Settings.model_fields.keys()
    settings = load_settings(**given)
    assert settings.host == "0.0.0.0" and settings.read_keys
    assert settings.http_port == (8080 if role == "search" else None)
    assert settings.behind_mesh == (name == "mesh") == (not settings.tls_cert)
    assert bool(settings.tls_client_ca) == (name == "mutual")


@pytest.mark.parametrize("name", VALUE_SETS)
def test_no_pod_has_more_than_it_needs(releases, name):
    for template in pod_templates(releases[name]):
        spec, labels = template["spec"], template["metadata"]["labels"]
        assert spec["enableServiceLinks"] is spec["automountServiceAccountToken"] is False
        for container in spec["containers"] + spec.get("initContainers", []):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["limits"]["memory"]
        is_writer = labels["app.kubernetes.io/component"] in ("search", "ingest")
        assert ("write-keys" in str(spec)) == is_writer
        assert "-authority" not in str(spec)


def test_gpus_bring_their_image_resource_toleration_and_device(releases):
    spec = pod(releases["own"], "embedding")
    (container,) = spec["containers"]
    assert container["image"].endswith("-gpu") and spec["runtimeClassName"] == "nvidia"
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert {"name": "LOOKALIKE_DEVICE", "value": "cuda"} in container["env"]
    assert [toleration["key"] for toleration in spec["tolerations"]] == ["spot", "nvidia.com/gpu"]
    assert "nvidia" not in str(pod(releases["own"], "search"))


@pytest.mark.parametrize(
    ("resources", "processes", "threads"),
    [({"requests": {"cpu": "2500m"}}, 1, "3"), ({"limits": {"cpu": 8}}, 4, "2")],
)
def test_the_cores_are_shared_out_among_the_processes(resources, processes, threads):
    spec = pod(render({"search": {"resources": resources, "processes": processes}}), "search")
    assert {"name": "LOOKALIKE_THREADS", "value": threads} in spec["containers"][0]["env"]


def test_network_policies_admit_the_callers_that_each_service_has_and_no_others(releases):
    objects = releases["mutual"]

    def admits(service, labels, port):
        rules = objects["NetworkPolicy", f"lookalike-{service}"]["spec"]["ingress"]
        return any(
            {"port": port} in rule["ports"] and _selects(peer["podSelector"], labels)
            for rule in rules
            for peer in rule["from"]
            if "podSelector" in peer
        )

    ports = {"search": 50051, "embedding": 50051, "clustering": 50051}
    ports |= {"postgresql": 5432, "redis": 6379}
    for template in pod_templates(objects):
        env = str([container.get("env") for container in template["spec"]["containers"]])
        labels = template["metadata"]["labels"]
        for service, port in ports.items():
            if f"lookalike-{service}" in env and labels["app"] != f"lookalike-{service}":
                assert admits(service, labels, port), (labels["app"], service)
    assert [s for s, port in ports.items() if admits(s, {"app": "shop"}, port)] == ["search"]
    assert [s for s in ports if admits(s, {"app": "shop"}, 8080)] == ["search"]
    assert "8080" not in str(render({"http": {"enabled": False}}))
    assert len(releases["mesh"]["NetworkPolicy", "lookalike-search"]["spec"]["ingress"]) == 1


def _selects(selector, labels):
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        labels.get(test["key"]) in test["values"] for test in selector.get("matchExpressions", [])
    )


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"image": {"repository": ""}}, "set image.repository"),
        ({"serach": {"replicas": 3}}, "serach"),
        ({"search": {"replica": 3}}, "replica"),
        ({"security": {"mode": "none"}}, "mutual-tls"),
        ({"security": {"mode": "mesh", "tlsSecret": "tls"}}, "use no certificate"),
        ({"storage": {"s3": {"url": "s3://key:secret@shop"}}}, "url"),
        ({"storage": {"s3": {"secret": "bucket"}}}, "needs storage.s3.url"),
        ({"catalog": {"sample": True, "url": "https://shop.example/a.csv"}}, "only one of"),
        ({"jobs": {"ingest": {"schedule": "@daily"}}}, "need catalog.volume"),
        ({"search": {"replicas": 9, "autoscaling": {"enabled": True}}}, "maxReplicas"),
        ({"search": {"settings": {"database": "postgresql://"}}}, "sets database itself"),
    ],
)
def test_wrong_values_are_explained(values, complaint):
    with pytest.raises(ValueError, match=complaint):
        render(values)

"""The files in deploy/, read by the tools that will run them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"


def run(*command, **env):
    env |= {name: os.environ[name] for name in ("PATH", "HOME")}
    return subprocess.run(command, capture_output=True, text=True, env=env)


@pytest.fixture
def compose(tmp_path):
    if shutil.which("docker-compose"):
        program = ["docker-compose"]
    elif shutil.which("docker") and run("docker", "compose", "version").returncode == 0:
        program = ["docker", "compose"]
    else:
        pytest.skip("Docker Compose is not installed.")
    # A copy, so that the developer's own .env is not read.
    folder = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    (tmp_path / ".env").write_text("HELLIG_ALLOW=telegram:1\nHELLIG_STORE=laptop.db\n")
    return lambda file, **env: run(*program, "-f", folder / file, "config", "--format=json", **env)


def test_compose_keeps_sqlite_on_a_volume_whatever_the_env_file_says(compose):
    result = compose("compose.yaml")
    assert result.returncode == 0, result.stderr
    (bot,) = json.loads(result.stdout)["services"].values()
    (volume,) = bot["volumes"]
    assert bot["environment"]["HELLIG_ALLOW"] == "telegram:1"
    assert Path(bot["environment"]["HELLIG_STORE"]).parent == Path(volume["target"])
    assert [port["host_ip"] for port in bot["ports"]] == ["127.0.0.1"]


def test_compose_gives_two_replicas_one_database_and_no_default_password(compose):
    assert "POSTGRES_PASSWORD" in compose("compose.postgres.yaml").stderr
    result = compose("compose.postgres.yaml", POSTGRES_PASSWORD="p@ss/word")
    assert result.returncode == 0, result.stderr
    services = json.loads(result.stdout)["services"]
    assert "ports" not in services.pop("postgres")
    assert len({bot["ports"][0]["published"] for bot in services.values()}) == 2
    for bot in services.values():
        assert bot["environment"]["HELLIG_STORE"] == "postgresql://hellig@postgres/hellig"
        assert bot["environment"]["PGPASSWORD"] == "p@ss/word"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed.")
def test_systemd_accepts_the_unit_and_rates_it_as_hardened():
    unit = DEPLOY / "hellig.service"
    verified = run("systemd-analyze", "verify", unit)
    # An unknown key is only a warning, so the exit status is not enough.
    assert (verified.returncode, unit.name in verified.stderr) == (0, False), verified.stderr
    rated = run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    assert rated.returncode == 0, rated.stdout + rated.stderr


def test_the_manifests_fit_the_kubernetes_schemas():
    validate = Path(sys.executable).with_name("kubernetes-validate")
    result = run(validate, "--strict", DEPLOY / "kubernetes.yaml")
    assert (result.returncode, result.stdout.count("INFO")) == (0, 3), result.stdout + result.stderr


def test_the_manifests_agree_on_labels_and_ports():
    deployment, service, budget = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    pod = deployment["spec"]["template"]
    labels = pod["metadata"]["labels"]
    assert service["spec"]["selector"] == budget["spec"]["selector"]["matchLabels"] == labels
    (bot,) = pod["spec"]["containers"]
    (port,) = bot["ports"]
    assert {"name": "HELLIG_HTTP", "value": f"0.0.0.0:{port['containerPort']}"} in bot["env"]
    probes = [bot[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    targets = {service["spec"]["ports"][0]["targetPort"], *(probe["port"] for probe in probes)}
    assert targets == {port["name"]}

"""Installs what is committed in every way that users do, outside the checkout.

These download packages, so `.ci/run package` runs them and `make test` does not.
"""

import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.deploy.dockerfile import Image
from tests.http.conftest import port  # noqa: F401
from tests.process.server import loopback_platforms, wait_until

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
# No token or store of the developer's may reach these bots.
OURS = ("HELLIG_", "SLACK_", "DISCORD_", "TELEGRAM_", "OPENAI_", "PYTHONPATH", "MAKE")
ENV = {name: value for name, value in os.environ.items() if not name.startswith(OURS)}


def run(*command, cwd, input=""):
    done = subprocess.run(command, cwd=cwd, env=ENV, input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT, folder, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def dist(clone, tmp_path_factory):
    """The sdist, and the wheel built from it, of a checkout that has been used."""
    folder = tmp_path_factory.mktemp("dist")
    used = shutil.copytree(clone, folder / "used", ignore=shutil.ignore_patterns(".venv"))
    for litter in (".env", "notes.txt", "examples/.env", "examples/bot.db"):
        (used / litter).write_text("private")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, cwd=used)
    return folder


@contextlib.asynccontextmanager
async def serving(command, cwd, env, *script):
    """Have every platform's DM follow `script`; at the end, SIGTERM must stop the bot cleanly."""
    async with loopback_platforms() as platforms:
        env = env | {"HELLIG_ALLOW": "*"}
        for platform in platforms:
            env |= platform.env
        process = await asyncio.create_subprocess_exec(*command, cwd=cwd, env=env)
        try:
            for platform in platforms:
                await follow(platform, script)
            yield
            process.terminate()
            assert await process.wait() == 0
        finally:
            if process.returncode is None:
                process.terminate()
                await process.wait()


async def follow(platform, script):
    await wait_until(lambda: platform.connections, platform.name)
    for text, reply in script:
        await platform.dm("ada", text)
        await platform.until(lambda reply=reply: any(reply in p.text for p in platform.shown))


def test_the_wheel_and_the_sdist_hold_every_source_file_and_no_litter(clone, dist):
    tracked = set(run("git", "ls-files", "hellig", "adapters", cwd=clone).splitlines())
    for needed in ("/py.typed", "/sqlite.sql", "/postgres.sql", "/templates/", ".po"):
        assert any(needed in name for name in tracked), needed
    with zipfile.ZipFile(*dist.glob("*.whl")) as wheel:
        in_wheel = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert in_wheel == {name.removeprefix("adapters/") for name in tracked}
    with tarfile.open(*dist.glob("*.tar.gz")) as sdist:
        in_sdist = {name.partition("/")[2] for name in sdist.getnames()}
    assert tracked <= in_sdist <= {"PKG-INFO", *run("git", "ls-files", cwd=clone).splitlines()}


@pytest.mark.parametrize("source", ["wheel", "git"])
async def test_an_installed_hellig_makes_tests_and_serves_a_bot(clone, dist, tmp_path, source):
    wanted = next(dist.glob("*.whl")) if source == "wheel" else f"git+{clone.as_uri()}"
    programs, project = tmp_path / "venv/bin", tmp_path / "mybot"
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    run(programs / "pip", "install", "--no-compile", wanted, "pytest", cwd=tmp_path)
    run(programs / "hellig", "init", project, cwd=tmp_path)
    run(programs / "hellig", "check", cwd=project)
    assert " passed" in run(programs / "pytest", cwd=project)
    script = ("deploy", "Which service?"), ("api", "Where?"), ("staging", "api is live in staging")
    async with serving([programs / "hellig", "serve"], project, ENV, *script):
        assert (project / "hellig.db").exists()


async def test_make_run_chats_in_a_fresh_clone_and_serves_once_it_has_tokens(clone):
    said = run("make", "run", cwd=clone, input="intro\nAda\nLund\n")
    assert any("Ada" in line and "Lund" in line for line in said.splitlines()), said
    async with loopback_platforms() as (platform, *_):
        settings = platform.env | {"HELLIG_ALLOW": "*"}
        (clone / ".env").write_text("".join(f"{n}={v}\r\n" for n, v in settings.items()))
        make = await asyncio.create_subprocess_exec("make", "run", cwd=clone, env=ENV)
        try:
            await follow(platform, [("intro", "name")])
        finally:
            make.terminate()
            await make.wait()
            (clone / ".env").unlink()


async def test_the_dockerfiles_commands_give_a_healthy_bot(clone, tmp_path, port):  # noqa: F811
    image = Image(clone / "deploy/Dockerfile", clone, tmp_path)
    assert int(image.user.partition(":")[0]) > 0
    env = image.env | {"HELLIG_HTTP": f"127.0.0.1:{port}"}

    def health():
        return subprocess.run(image.healthcheck, env=env, capture_output=True).returncode

    script = ("intro", "name"), ("Ada", "city"), ("Lund", "Lund")
    async with serving(image.command, image.workdir, env, *script):
        assert health() == 0
    assert health() == 1
    assert (image.root / "data/hellig.db").exists()

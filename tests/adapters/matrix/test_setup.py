import json
import re
import socket
import sys

import pytest

from hellig.chat import ConfigError, Needs
from hellig_matrix import MatrixAdapter
from tests.matrix.users import PASSWORD

NEEDS = Needs(name="shop", commands=(), files=False)
SETTINGS = {"MATRIX_BOT_TOKEN": "syt_secret", "MATRIX_HOMESERVER_URL": "http://127.0.0.1:8008"}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("MATRIX_HOMESERVER_URL", "", "MATRIX_HOMESERVER_URL is not set"),
        ("MATRIX_HOMESERVER_URL", "example.org", "such as https://"),
        ("MATRIX_HOMESERVER_URL", "https://example.org/#/room/x", "not a homeserver URL"),
        ("MATRIX_BOT_TOKEN", "Bearer syt_secret", "not an access token"),
    ],
)
def test_a_bad_setting_is_named(name, value, message):
    with pytest.raises(ConfigError, match=message) as raised:
        MatrixAdapter(SETTINGS | {name: value})
    assert "secret" not in str(raised.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "nio", None)
    with pytest.raises(ConfigError, match=r"\[matrix\]"):
        MatrixAdapter(SETTINGS)


async def test_doctor_reports_a_homeserver_that_is_down():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        (finding,) = await MatrixAdapter(SETTINGS | {"MATRIX_HOMESERVER_URL": url}).diagnose(NEEDS)
    assert (finding.level, "MATRIX_HOMESERVER_URL" in finding.fix) == ("failure", True)


@pytest.mark.synapse
async def test_the_guides_login_gives_a_token_that_doctor_accepts(matrix):
    guide = MatrixAdapter.guide(NEEDS, matrix.env)
    path, body = re.search(r"curl \S+/_matrix(\S+) -d '(.*?)'", guide, re.DOTALL).groups()
    body = json.loads(body.replace("USER", matrix.bot.id).replace("PASSWORD", PASSWORD))
    token = matrix.synapse.request("", "POST", path, body)["access_token"]
    url = f"{matrix.synapse.url}/_matrix/client/"
    settings = {"MATRIX_BOT_TOKEN": token, "MATRIX_HOMESERVER_URL": url}
    findings = await MatrixAdapter(settings).diagnose(NEEDS)
    assert {finding.level for finding in findings} == {"ok"}
    assert matrix.bot.id in findings[0].text


@pytest.mark.synapse
async def test_a_wrong_token_or_url_is_reported(matrix):
    adapter = MatrixAdapter(matrix.env | {"MATRIX_BOT_TOKEN": "syt_wrong"})
    with pytest.raises(ConfigError, match="new MATRIX_BOT_TOKEN"):
        await adapter.open()
    (finding,) = await adapter.diagnose(NEEDS)
    assert (finding.level, "hellig setup matrix" in finding.fix) == ("failure", True)
    settings = matrix.env | {"MATRIX_HOMESERVER_URL": f"{matrix.synapse.url}/element"}
    (finding,) = await MatrixAdapter(settings).diagnose(NEEDS)
    assert "no Matrix API at MATRIX_HOMESERVER_URL" in finding.text

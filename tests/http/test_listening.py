import socket

import aiohttp
import pytest

from hellig.errors import ConfigError
from hellig.http import read_address


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("9000", ("127.0.0.1", 9000)),
        (":9000", ("127.0.0.1", 9000)),
        ("0.0.0.0:9000", ("0.0.0.0", 9000)),
        ("localhost:80", ("localhost", 80)),
        ("[::1]:9000", ("::1", 9000)),
    ],
)
def test_it_listens_on_loopback_unless_given_a_host(text, address):
    assert read_address(text) == address


@pytest.mark.parametrize("text", ["on", "70000", "-1", "0.0.0.0", "http://localhost:80", "::1"])
def test_a_bad_address_is_explained(text):
    with pytest.raises(ConfigError, match=r"HELLIG_HTTP.*HOST:PORT"):
        read_address(text)


async def test_it_is_off_unless_configured(serve, telegram, port, monkeypatch, caplog):
    monkeypatch.setattr("hellig.http.DEFAULT_PORT", port)
    async with serve(telegram.env | {"HELLIG_HTTP": ""}, ready=False) as bot:
        with pytest.raises(aiohttp.ClientConnectorError):
            await bot.get("/healthz")
    assert "HELLIG_HTTP_TOKEN has no effect" in caplog.text


async def test_a_busy_port_stops_the_start_and_releases_the_store(serve, telegram, port):
    refusal = pytest.raises(ConfigError, match=f"{port}: another program.*HELLIG_HTTP")
    with socket.create_server(("127.0.0.1", port)), refusal:
        async with serve(telegram.env):
            pass
    async with serve(telegram.env) as bot:
        assert (await bot.get("/healthz"))[0] == 200

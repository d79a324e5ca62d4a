"""A real Synapse on loopback, with federation off. `make synapse` installs it."""

import http.client
import json
import os
import socket
import subprocess
import time
from pathlib import Path

SERVER_NAME = "hellig.test"
ENVIRONMENT = Path(os.environ.get("SYNAPSE_VENV") or Path(__file__).parents[2] / ".venv-synapse")
START_TIMEOUT = 120

_UNLIMITED = {"per_second": 1000, "burst_count": 1000}
_NO_RATE_LIMITS = {
    "rc_message": _UNLIMITED,
    "rc_room_creation": _UNLIMITED,
    "rc_joins_per_room": _UNLIMITED,
    "rc_joins": {"local": _UNLIMITED},
    "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _UNLIMITED),
}


class Synapse:
    def __init__(self, directory, *, is_durable=False, has_default_rate_limits=False):
        directory.mkdir(parents=True, exist_ok=True)
        self._directory, self._process = directory.resolve(), None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        listener = {"port": self.port, "type": "http", "bind_addresses": ["127.0.0.1"]}
        config = {
            "server_name": SERVER_NAME,
            "listeners": [listener | {"resources": [{"names": ["client"], "compress": False}]}],
            "database": {
                "name": "sqlite3",
                "args": {"database": "synapse.db" if is_durable else ":memory:"},
            },
            "media_store_path": "media",
            "signing_key": "ed25519 test " + "A" * 43,
            "macaroon_secret_key": "only for tests",
            "log_config": "log.json",
            "report_stats": False,
            "send_federation": False,
            "federation_domain_whitelist": [],
            "trusted_key_servers": [],
            "push": {"enabled": False},
            "stats": {"enabled": False},
            "enable_search": False,
            "presence": {"enabled": False},
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            "rc_registration": _UNLIMITED,
            "rc_login": {"address": _UNLIMITED, "account": _UNLIMITED},
        } | ({} if has_default_rate_limits else _NO_RATE_LIMITS)
        handlers = {"stderr": {"class": "logging.StreamHandler"}}
        logging = {
            "version": 1,
            "handlers": handlers,
            "root": {"level": "WARNING", "handlers": ["stderr"]},
        }
        (directory / "homeserver.json").write_text(json.dumps(config))
        (directory / "log.json").write_text(json.dumps(logging))

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        python, log_path = ENVIRONMENT.absolute() / "bin/python", self._directory / "synapse.log"
        assert python.exists(), f"There is no {python}. Run `make synapse`."
        with log_path.open("a") as log:
            self._process = subprocess.Popen(
                [python, "-I", "-m", "synapse.app.homeserver", "-c", "homeserver.json"],
                cwd=self._directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + START_TIMEOUT
        while True:
            assert self._process.poll() is None, f"Synapse exited:\n{log_path.read_text()}"
            assert time.monotonic() < deadline, f"Synapse did not start in {START_TIMEOUT} s."
            try:
                socket.create_connection(("127.0.0.1", self.port)).close()
                return
            except ConnectionError:
                time.sleep(0.05)

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def request(self, token, method, path, body=None):
        """Make a blocking request, waiting out a restart or a 429. `path` is under /_matrix."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        deadline = time.monotonic() + START_TIMEOUT
        while time.monotonic() < deadline:
            connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=START_TIMEOUT)
            try:
                connection.request(method, f"/_matrix{path}", data, headers)
                response = connection.getresponse()
                content = response.read()
                if response.status != 429:
                    assert response.status == 200, (method, path, content)
                    return content if "/download/" in path else json.loads(content)
            except ConnectionError, http.client.IncompleteRead:
                pass
            finally:
                connection.close()
            time.sleep(0.2)
        raise AssertionError(f"{method} {path} timed out after {START_TIMEOUT} s.")

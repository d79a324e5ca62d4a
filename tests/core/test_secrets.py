import json
import logging
import os
import subprocess
import sys
import uuid

import pytest

from hellig.environment import get_variable, load_env_file
from hellig.secrets import conceal, contains_secret, protect_settings, redact
from hellig.settings import load_settings


@pytest.mark.parametrize(
    "name",
    [
        *("OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY", "HELLIG_ENCRYPTION_KEY", "SLACK_BOT_TOKEN"),
        *("PGPASSWORD", "SMTP_PASS", "SECRET_KEY_BASE", "GITHUB_TOKEN_2", "apiKey", "APIKEY"),
    ],
)
def test_setting_named_as_a_credential_is_protected(name):
    value = f"open sesame for {name}"
    protect_settings({name: value})
    assert contains_secret(f"Use {value}.")
    assert redact(f"Use {value}.") == "Use [secret]."


@pytest.mark.parametrize(
    "name",
    [
        *("S3_OBJECT_KEY", "TOKENIZER", "MAX_TOKENS", "SECRETARY", "KEYBOARD", "PWD", "REPORT_KEY"),
        *("PASSWORD_RESET_MESSAGE", "SECRET_SANTA_CHANNEL", "API_KEY_FILE", "NEXT_PAGE_TOKEN"),
    ],
)
def test_other_setting_is_not_protected(name):
    value = "reports/2027/summary.csv"
    protect_settings({name: value})
    assert not contains_secret(value)
    assert redact(value) == conceal(value) == value


@pytest.mark.parametrize(
    ("name", "expected"), [("STRIPE_KEY", True), ("TOKEN_FOR_CRM", True), ("CACHE_KEY", False)]
)
def test_unclear_name_is_decided_by_a_random_value(name, expected):
    value = f"sk_1a{uuid.uuid4().hex}"
    protect_settings({name: value})
    assert contains_secret(value) == expected


def test_library_changes_neither_environment_nor_other_loggers(tmp_path, monkeypatch, caplog):
    token = uuid.uuid4().hex
    (tmp_path / ".env").write_text(f"BILLING_TOKEN={token}\n")
    factory = logging.getLogRecordFactory()
    logger = logging.getLogger("hellig.billing")
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        assert load_settings()["BILLING_TOKEN"] == get_variable("BILLING_TOKEN") == token
    load_env_file()
    logger.error("%s \x1b[2J", token)
    logging.getLogger("billing").error("\x1b")
    assert caplog.messages == [r"[secret] \x1b[2J", "\x1b"]
    assert "BILLING_TOKEN" not in os.environ
    assert logging.getLogRecordFactory() is factory


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_command_log_hides_secrets_and_escapes_control_characters(tmp_path, log_format):
    code = r"""
import logging, os
from hellig.cli.environment import export_settings
from hellig.cli.logs import set_up_logs

set_up_logs(export_settings())
text = os.environ["CRM_TOKEN"] + "\x1b[2J\r\x9b\u202e\n2027-01-01 00:00:00 INFO forged"
logging.getLogger("library").error("%s", text, exc_info=ValueError(text))
"""
    (tmp_path / ".env").write_text(f"CRM_TOKEN=hunter2hunter2\nHELLIG_LOG_FORMAT={log_format}")
    command = [sys.executable, "-c", code]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert len([line for line in log.splitlines() if not line.startswith(" ")]) == 1
    if log_format == "json":
        log = "".join(json.loads(log)[key] for key in ("message", "exception"))
    assert log.count(r"[secret]\x1b[2J\r\x9b\u202e") == 2

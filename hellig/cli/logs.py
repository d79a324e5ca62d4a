"""The log: readable lines, or one JSON object a line."""

import json
import logging
from collections.abc import Mapping
from datetime import UTC, datetime

from hellig.engine.observer import run_id
from hellig.errors import ConfigError
from hellig.secrets import redact, sanitize_record

_LEVELS = ("debug", "info", "warning", "error", "critical")
# Below WARNING these print whole envelopes, prompts, or URLs that hold interaction tokens.
_VERBOSE_LOGGERS = (
    *("aiohttp", "discord", "httpcore", "httpcore2", "httpx", "httpx2", "slack_bolt", "slack_sdk"),
    *("telegram", "openai", "mcp", "markdown_it", "procrastinate", "psycopg"),
    "asyncio",
)


def _get_message(record: logging.LogRecord, text: str) -> str:
    """stamina puts the cause of a retry in an attribute, and only an event name in `text`."""
    cause = getattr(record, "stamina.caused_by", None)
    return redact(f"Retrying after {cause}") if cause else text


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        source = "" if record.name.startswith("hellig") else f"{record.name}: "
        timestamp = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        # Indented, so that text quoted in a message or a traceback cannot imitate a log line.
        text = _get_message(record, super().format(record)).rstrip("\n").replace("\n", "\n    ")
        return f"{timestamp} {record.levelname:<7} {source}{text}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "run": run_id.get() or None,
            "message": _get_message(record, record.getMessage()),
        }
        if trace := self.formatException(record.exc_info) if record.exc_info else record.exc_text:
            line["exception"] = trace
        return json.dumps(line)


def set_up_logs(settings: Mapping[str, str], level: str = "info") -> None:
    level = _get_choice(settings, "HELLIG_LOG_LEVEL", _LEVELS, level).upper()
    as_json = _get_choice(settings, "HELLIG_LOG_FORMAT", ("text", "json"), "text") == "json"
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if as_json else _TextFormatter())
    logging.basicConfig(level=level, handlers=[handler], force=True)
    filter_log_handlers()
    logging.captureWarnings(True)
    for name in _VERBOSE_LOGGERS:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))


def filter_log_handlers() -> None:
    """Sanitize the records of every library, on each handler that exists now."""
    loggers = [logging.root, *logging.root.manager.loggerDict.copy().values()]
    for logger in loggers:
        for handler in getattr(logger, "handlers", ()):
            handler.addFilter(sanitize_record)


def _get_choice(
    settings: Mapping[str, str], name: str, choices: tuple[str, ...], default: str
) -> str:
    value = settings.get(name, default)
    if value.lower() not in choices:
        raise ConfigError(f"{name} is {value!r}. Set it to one of {', '.join(choices)}.")
    return value.lower()

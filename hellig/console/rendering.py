"""The template environment, and the headers of every response."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import resources
from typing import Any
from urllib.parse import quote

import jinja2
from aiohttp import web
from aiohttp.typedefs import Handler
from markupsafe import Markup

from hellig.secrets import redact

SECURITY_HEADERS = frozendict(
    {
        "Content-Security-Policy": (
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
            "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
        ),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
)
_CONTENT_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


def create_environment(*packages: str) -> jinja2.Environment:
    """Load the console's templates, and those of `packages`."""
    loaders = [jinja2.PackageLoader(name) for name in (*packages, "hellig.console")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_redact_value,
    )
    environment.filters |= {"time": format_time, "duration": format_duration, "clip": clip_text}
    return environment


def _redact_value(value: object) -> object:
    return redact(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def clip_text(text: str, length: int) -> str:
    text = redact(text)  # First, or the cut could leave the start of a secret.
    return text if len(text) <= length else f"{text[: length - 1]}…"


def format_time(timestamp: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    if timestamp > _LAST_TIME:
        return "never"
    return datetime.fromtimestamp(timestamp, UTC).strftime(pattern)


def format_duration(seconds: float) -> str:
    """Return the two largest units, as in `2 h 5 min`."""
    if math.isinf(seconds):
        return "never"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "0 s"
    counts, remainder = list[tuple[int, str]](), round(seconds)
    for unit, size in _UNITS:
        count, remainder = divmod(remainder, size)
        if count or counts:
            counts.append((count, unit))
    return " ".join(f"{count} {unit}" for count, unit in counts[:2] if count)


def create_page(html: str, status: int = 200) -> web.Response:
    body = html.encode(errors="replace")
    return web.Response(
        body=body,
        status=status,
        content_type="text/html",
        charset="utf-8",
        headers=SECURITY_HEADERS,
    )


def create_redirect(location: str) -> web.Response:
    """`location` is relative, so that it holds below any prefix and behind any proxy."""
    headers = {**SECURITY_HEADERS, "Location": quote(location, "/?&=%:+#", errors="replace")}
    return web.Response(status=303, headers=headers)


def create_static_handler(package: str) -> Handler:
    files: Mapping[str, Any] = {
        file.name: file.read_bytes() for file in (resources.files(package) / "static").iterdir()
    }

    async def get_static_file(request: web.Request) -> web.Response:
        if (name := request.match_info["name"]) not in files:
            raise web.HTTPNotFound
        return web.Response(
            body=files[name],
            content_type=_CONTENT_TYPES[name.rpartition(".")[2]],
            charset="utf-8",
            headers={**SECURITY_HEADERS, "Cache-Control": "max-age=60"},
        )

    return get_static_file

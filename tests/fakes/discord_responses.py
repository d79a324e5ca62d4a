"""The responses of the loopback Discord's REST API."""

import json

from aiohttp import web


class Refusal(Exception):
    def __init__(self, status, code, message, **extra):
        self.status, self.body = status, {"code": code, "message": message, **extra}


def respond(body, status=200, headers=None):
    if body is None:
        return web.Response(status=204)
    # discord.py reads JSON only under exactly this content type.
    data = json.dumps(body).encode()
    return web.Response(body=data, status=status, headers=headers, content_type="application/json")


def too_fast(after, everywhere=False):
    return Refusal(
        429, 0, "You are being rate limited.", retry_after=after, **{"global": everywhere}
    )

"""`/healthz` says whether to restart the process, and `/readyz` whether to send it traffic."""

from aiohttp import web

from hellig.engine.service.engine import Engine
from hellig.http.single_flight import SingleFlightQuery

_STORE_SECONDS = 2


async def alive(request: web.Request) -> web.Response:
    """Any answer shows that the event loop turns. A restart would mend no outage elsewhere."""
    return web.json_response({"alive": True})


class Readiness:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._store = SingleFlightQuery(engine.operations.probe_store, _STORE_SECONDS)

    async def handle(self, request: web.Request) -> web.Response:
        engine = self._engine
        stores = await self._store.get_result()
        platforms = {name: platform.get_state() for name, platform in engine.platforms.items()}
        # A load balancer asks for `any`, lest one platform's outage cut off another's webhooks.
        enough = any if request.query.get("platforms") == "any" else all
        connected = enough(state != "offline" for state in platforms.values())
        ready = bool(stores) and connected and not engine.is_stopping
        report = {
            "ready": ready,
            "stopping": engine.is_stopping,
            "store": "ok" if stores else "failing",
            "platforms": platforms,
        }
        return web.json_response(report, status=200 if ready else 503)

"""What the engine reports, in Prometheus's format."""

from aiohttp import web
from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.exposition import choose_encoder

from hellig.engine.observer import Observer
from hellig.engine.service.engine import Engine
from hellig.http.single_flight import SingleFlightQuery

_STORE_SECONDS = 5
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 900)
_FAILURES = ("run", "send", "refused", "unreachable", "unreadable", "store", "suspended")
_STORED = {
    "waiting": ("hellig_waiting_runs", "Runs that wait for an answer."),
    "running": ("hellig_running_runs", "Runs that are in a step."),
    "suspended": ("hellig_suspended_runs", "Runs that wait for code that matches their journal."),
    "unsent": ("hellig_outbox_depth", "Posts that are stored and not yet sent."),
    "oldest_unsent": ("hellig_outbox_age_seconds", "Age of the oldest unsent post."),
}


class Metrics(Observer):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._query = SingleFlightQuery(engine.operations.read_gauges, _STORE_SECONDS)
        # A registry per server, since one process may serve twice. The default one adds the
        # process's figures and the app's own metrics.
        self._registry = own = CollectorRegistry()
        own.register(REGISTRY)
        self._messages = Counter(
            "hellig_messages", "Messages and clicks taken in.", ["platform"], registry=own
        )
        self._steps = Histogram(
            "hellig_step_seconds", "Time in a step.", ["kind"], buckets=_BUCKETS, registry=own
        )
        self._sends = Histogram(
            "hellig_send_seconds", "Time to post.", ["platform"], buckets=_BUCKETS, registry=own
        )
        self._failures = Counter("hellig_failures", "Failures.", ["kind"], registry=own)
        self._tokens = Counter("hellig_model_tokens", "Tokens that models used.", registry=own)
        self._store_up = Gauge("hellig_store_up", "1 if the store answers.", registry=own)
        self._platform_up = Gauge(
            "hellig_platform_up", "1 if connected or standing by.", ["platform"], registry=own
        )
        self._stored = {key: Gauge(*about, registry=own) for key, about in _STORED.items()}
        # `increase()` misses the first event of a series that did not start at zero.
        for kind in _FAILURES:
            self._failures.labels(kind)
        for name in engine.platforms:
            self._messages.labels(name)
            self._sends.labels(name)

    def message(self, platform: str) -> None:
        self._messages.labels(platform.partition("@")[0]).inc()

    def step(self, kind: str, seconds: float) -> None:
        self._steps.labels(kind).observe(seconds)

    def send(self, platform: str, seconds: float) -> None:
        self._sends.labels(platform.partition("@")[0]).observe(seconds)

    def failure(self, kind: str) -> None:
        self._failures.labels(kind).inc()

    def tokens(self, count: int) -> None:
        self._tokens.inc(max(count, 0))

    async def handle(self, request: web.Request) -> web.Response:
        figures = await self._query.get_result()
        self._store_up.set(figures is not None)
        for key, gauge in self._stored.items():
            gauge.set(figures[key] if figures else float("nan"))
        for name, platform in self._engine.platforms.items():
            self._platform_up.labels(name).set(platform.get_state() != "offline")
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(self._registry), headers={"Content-Type": content_type})

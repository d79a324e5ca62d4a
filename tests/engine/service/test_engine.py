import asyncio

from hellig import Bot
from hellig.chat import Limits
from hellig.chat.markdown import Capacity


async def test_an_adapter_that_swallows_a_cancellation_cannot_stop_the_exit(tmp_path, monkeypatch):
    monkeypatch.setattr("hellig.engine.service.engine.CANCEL_SECONDS", 0.01)
    stop, cancellations = asyncio.Event(), []

    class UncancellableAdapter:
        name, limits = "uncancellable", Limits(capacity=Capacity(100))

        async def open(self):
            pass

        close = open

        async def listen(self, inbox):
            stop.set()
            while len(cancellations) < 2:
                try:
                    await asyncio.Event().wait()
                except asyncio.CancelledError as error:
                    cancellations.append(error)

    settings = {"HELLIG_STORE": str(tmp_path / "hellig.db")}
    async with Bot().opened(settings=settings, adapters=[UncancellableAdapter()]) as engine:
        done, _ = await asyncio.wait([asyncio.create_task(engine.serve(stop))], timeout=10)
    assert (len(done), len(cancellations)) == (1, 2)

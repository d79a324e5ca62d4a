"""Carries a batch's events through to their consequences, before it commits."""

import time

from hellig.engine.batch import Batch
from hellig.engine.dispatch import claims, commands, forgetting, threads
from hellig.engine.dispatch.advancing import RunProcessor
from hellig.engine.observer import run_id
from hellig.engine.runs.programs import ProgramDriver
from hellig.engine.threads import rate_limits
from hellig.engine.threads.context import ThreadContext, open_thread
from hellig.store import tables

_ROUND_SECONDS = 0.01  # How long runs may go on waking each other, once a batch's time is up.


def process_batch(programs: ProgramDriver, runs: RunProcessor, batch: Batch) -> None:
    """Process the threads and runs that the events so far have scheduled."""
    until = max(batch.deadline, time.perf_counter() + _ROUND_SECONDS)
    _refresh_generations(batch)
    _process_runs(runs, batch)  # First, so that a cancelled run's question takes no answer.
    for key, message in batch.resets:
        commands.finish_reset(open_thread(batch, key, message.address), message)
    batch.resets.clear()
    while batch.pending_threads or batch.pending_runs:
        keys, batch.pending_threads = batch.pending_threads, {}
        for key in keys:
            threads.process_thread(batch, programs, key)
        _process_runs(runs, batch)
        if time.perf_counter() > until:
            batch.postponed_keys |= batch.pending_threads | batch.pending_runs
            break
    run_id.set("")


def settle_batch(batch: Batch) -> None:
    """Start the threads' sends and store their due times, once every event is applied."""
    # Sorted, so that replicas take the platforms' rate locks in one order.
    contexts = [batch.touched_threads[key] for key in sorted(batch.touched_threads)]
    if batch.unit.connection.is_shared:
        _prefetch_rate_limits(batch, contexts)
    for context in contexts:
        threads.settle_thread(context)
    if any(platform.claims for platform in batch.platforms.values()):
        claims.append_claim_keys(batch)
    if batch.forgotten_chats:
        forgetting.erase_chats(batch)


def _process_runs(runs: RunProcessor, batch: Batch) -> None:
    keys, batch.pending_runs = list(batch.pending_runs), {}
    runs.process_runs(batch, keys)


def _refresh_generations(batch: Batch) -> None:
    """Another replica may have connected since, which puts threads behind here too."""
    if batch.unit.connection.is_shared and (batch.pending_threads or batch.pending_runs):
        platforms = [p for p in batch.platforms.values() if p.history or p.mentions]
        names = [(platform.counter_name,) for platform in platforms]
        stored = (
            dict[str, float](batch.unit.connection.select_rows(tables.COUNTERS, names))
            if names
            else {}
        )
        for platform in platforms:
            platform.note_generation(int(stored.get(platform.counter_name, 0)), batch.now)


def _prefetch_rate_limits(batch: Batch, contexts: list[ThreadContext]) -> None:
    names = [
        name
        for context in contexts
        if context.platform and context.thread.outbox
        for name in rate_limits.list_names(context.platform, context.key, context.current_chat)
    ]
    batch.unit.prefetch({batch.unit.get_rows(tables.RATE_LIMITS): zip(names)})

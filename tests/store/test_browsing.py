"""Paging through runs gives exactly what a scan of all of them would."""

import itertools
import random

from hellig.chat import Address
from hellig.state.runs import ENDED_STATUSES, OPEN_STATUSES, Run
from hellig.store import browsing, store_at, tables
from hellig.store.browsing import RunFilter
from hellig.store.unit_of_work import encode_run


def create_run(generator, index):
    chat = generator.choice(["slack:C1", "slack:C2"])
    # Whole seconds, so that page boundaries fall between runs with equal start times.
    run = Run(f"{index:04}", chat, f"{chat}|", Address("C"), "", float(generator.randrange(1, 60)))
    run.status = generator.choice(["done"] * 9 + [*OPEN_STATUSES, *ENDED_STATUSES])
    run.flow, run.starter = generator.choice("aab"), generator.choice(["slack:U1", "slack:U2", ""])
    run.ended_at = None if run.status in OPEN_STATUSES else 99.0
    return run


def read_all_pages(connection, **fields):
    ids, page = [], browsing.search_runs(connection, RunFilter(**fields), 20)
    while True:
        ids += [run.id for run in page.runs]
        if page.next_cursor is None:
            return ids
        page = browsing.search_runs(connection, RunFilter(**fields, before=page.next_cursor), 20)


async def test_every_filter_combination_matches_a_full_scan(store_url, monkeypatch):
    monkeypatch.setattr(browsing, "SCAN_LIMIT", 15)
    generator = random.Random(1)
    runs = [create_run(generator, index) for index in range(300)]
    runs.sort(key=lambda run: (run.started_at, run.id), reverse=True)
    store = store_at(store_url)
    await store.open(serving=False)
    try:
        rows = [(run.id, *encode_run(run)) for run in runs]
        await store.write(lambda connection: connection.insert_rows(tables.RUNS, rows))
        for statuses, flow, chat, starter, since in itertools.product(
            [(), ("done",), OPEN_STATUSES], ["", "b"], ["", "slack:C1"], ["", "slack:U2"], [0, 30]
        ):
            fields = {"flow": flow, "chat": chat, "starter": starter}
            expected = [
                run.id
                for run in runs
                if all(value in ("", getattr(run, name)) for name, value in fields.items())
                and run.status in (statuses or [run.status])
                and run.started_at >= since
            ]
            fields |= {"statuses": statuses, "since": since}
            assert await store.read(lambda db, f=fields: read_all_pages(db, **f)) == expected, (
                fields
            )
        counts = await store.read(lambda db: browsing.count_outcomes(db, [0, 30, 60]))
        failed = [run.started_at for run in runs if run.status == "failed"]
        assert counts["failed"] == [sum(t < 30 for t in failed), sum(t >= 30 for t in failed)]
    finally:
        await store.close()


async def test_each_filter_reads_its_own_index(store_url):
    class ExplainingConnection:
        def __init__(self, connection):
            self.connection, self.plans = connection, []

        def execute(self, sql, *parameters):
            if "FROM runs" in sql:
                verb = "EXPLAIN" if self.connection.is_shared else "EXPLAIN QUERY PLAN"
                self.plans.append(str(self.connection.execute(f"{verb} {sql}", *parameters)))
            return []

    def explain_search(connection, column):
        explaining = ExplainingConnection(connection)
        browsing.search_runs(explaining, RunFilter(statuses=["done"], **{column: "x"}), 20)
        return explaining.plans

    store = store_at(store_url)
    await store.open(serving=False)
    try:
        for column in ("chat", "starter", "flow"):
            (plan,) = await store.write(lambda db, column=column: explain_search(db, column))
            assert f"runs_{column}" in plan
    finally:
        await store.close()

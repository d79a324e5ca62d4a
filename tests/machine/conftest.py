import math

import pytest


@pytest.fixture(autouse=True)
def disable_time_slices(monkeypatch):
    """They are measured in real time, which would make the order of events vary."""
    monkeypatch.setattr("hellig.engine.batch.BUDGET_SECONDS", math.inf)
    monkeypatch.setattr("hellig.engine.dispatch.advancing._SLICE_SECONDS", math.inf)

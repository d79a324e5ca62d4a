"""`python -m benchmarks.wide CASE SIZE` runs one case in the working folder and prints JSON."""

import contextlib
import gc
import json
import sys
import tempfile

import uvloop

from benchmarks.wide import CASES
from benchmarks.wide.meter import Meter
from hellig.cli.serving import tune_garbage_collector

case, size = CASES[sys.argv[1]], int(sys.argv[2])
tune_garbage_collector()
gc.freeze()  # Both as `hellig serve` does after its imports.
with contextlib.chdir(tempfile.mkdtemp(dir=".")):
    uvloop.run(case.work(Meter(), min(case.size // 10, size) or 1))  # Imports and caches warm up.
uvloop.run(case.work(meter := Meter(), size))
print(json.dumps(meter.figures))

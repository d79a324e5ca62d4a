"""Runs a module under `profiling.sampling`, sampling the main thread's CPU after the warm-up."""

import os
import runpy
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

WARMED_UP = signal.SIGUSR1
_ATTACH_SECONDS = 1.0  # The sampler does not report when it has attached.
_ROW_COUNT = 30


class _Sampler:
    """A profiler process that samples this one and writes collapsed stacks to `output`."""

    def __init__(self) -> None:
        self.output: str | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def restart(self, *_: object) -> None:
        if self.output is None:
            return
        self.stop()
        options = ["--mode=cpu", "--collapsed", f"--output={self.output}", str(os.getpid())]
        self._process = subprocess.Popen(
            [sys.executable, "-m", "profiling.sampling", "attach", *options],
            stdout=subprocess.DEVNULL,
        )
        time.sleep(_ATTACH_SECONDS)

    def stop(self) -> None:
        if self._process:
            self._process.send_signal(signal.SIGINT)
            self._process.wait()


_sampler = _Sampler()
discard_warm_up = _sampler.restart


def get_python_arguments(output: Path, module: str) -> list[str]:
    return ["-c", "from benchmarks.profiling import main; main()", str(output), module]


def main() -> None:
    _sampler.output, module = sys.argv[1:3]
    del sys.argv[1:3]
    signal.signal(WARMED_UP, _sampler.restart)
    _sampler.restart()
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        _sampler.stop()


def format_profile(collapsed_stacks: str) -> str:
    """Return each function's share of the samples, by itself and with its callees."""
    own: Counter[str] = Counter()
    cumulative: Counter[str] = Counter()
    for line in collapsed_stacks.splitlines():
        stack, _, sample_count = line.rpartition(" ")
        # The first frame is the thread id; the others are file:function:line.
        functions = [frame.rpartition(":")[0] or frame for frame in stack.split(";")[1:]]
        own[functions[-1]] += int(sample_count)
        cumulative.update(dict.fromkeys(functions, int(sample_count)))
    total = own.total()
    lines = [f"{total:,} samples"]
    for title, counts in ("Own CPU", own), ("Cumulative CPU", cumulative):
        lines += ["", title]
        lines += [f"{count / total:7.1%}  {name}" for name, count in counts.most_common(_ROW_COUNT)]
    return "\n".join(lines)

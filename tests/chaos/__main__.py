"""Hold conversations on every platform while the bot is killed, and count what goes wrong."""

import argparse
import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos import replicas, single_server
from tests.chaos.experiment import Options
from tests.matrix import chaos, replica_chaos
from tests.postgres import NOT_INSTALLED, find_programs

MODES = {
    "alone": single_server,
    "replicas": replicas,
    "matrix": chaos,
    "matrix-replicas": replica_chaos,
}
DEFAULT_SIZE = 1000, 100  # Conversations and kills, unless the mode has its own.


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--mode", choices=MODES, help="default: all")
    parser.add_argument("--conversations", type=int, help="per platform; default: 1000, Matrix 300")
    parser.add_argument("--kills", type=int, help="default: 100, Matrix 30")
    parser.add_argument("--seed", type=int, default=1, help="fixes the choices, not the timing")
    parser.add_argument("--pacing", action="store_true", help="keep to the platforms' send rates")
    arguments = parser.parse_args()
    has_failed = False
    for mode in [arguments.mode] if arguments.mode else MODES:
        conversations, kills = getattr(MODES[mode], "DEFAULT_SIZE", DEFAULT_SIZE)
        conversations = (
            conversations if arguments.conversations is None else arguments.conversations
        )
        kills = kills if arguments.kills is None else arguments.kills
        if conversations < 1 or kills < 2:
            parser.error("it takes at least 1 conversation and 2 kills")
        options = Options(conversations, kills, arguments.seed, arguments.pacing)
        if mode.endswith("replicas") and not find_programs():
            print(f"\nThe mode {mode} was not run. {NOT_INSTALLED}.")
            has_failed |= bool(arguments.mode)
            continue
        directory = Path(tempfile.mkdtemp(prefix="hellig-chaos-"))
        print(f"\n{MODES[mode].__doc__}\n{options}, logs in {directory}", flush=True)
        report = asyncio.run(MODES[mode].run(options, directory))
        print(report, "FAILED" if report.faults else "Passed.", sep="\n")
        if report.faults:
            has_failed = True
        else:
            shutil.rmtree(directory)
    return int(has_failed)


sys.exit(main())

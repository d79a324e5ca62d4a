"""When a flow starts by itself, and where."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from hellig.syntax.errors import closest, excerpt

_CHAT = re.compile(r"([a-z][a-z0-9_]*)(?:@[A-Za-z0-9_]{1,64})?:[^\s#@]\S*")
_PLATFORMS = ("slack", "discord", "telegram")


@dataclass(frozen=True, slots=True)
class Schedule:
    cron: str
    tz: str = "UTC"
    chat: str = ""

    def next_after(self, unix_time: float) -> float:
        """Return the first due time that is later than `unix_time`, or infinity.

        A fixed time that daylight saving repeats is due once; one that it skips is due at the jump.
        """
        from cronsim import CronSim

        start = datetime.fromtimestamp(unix_time, ZoneInfo(self.tz))
        # From within a repeated hour, cronsim may first give a time in that hour's earlier pass.
        times = (due.timestamp() for due in CronSim(self.cron, start))
        return next((due for due in times if due > unix_time), math.inf)

    def faults(self) -> Iterator[tuple[str, str]]:
        """Yield a message and a suggestion for each thing that is wrong."""
        from cronsim import CronSim, CronSimError

        example = 'Give minute, hour, day, month and weekday, as in cron="0 9 * * 1-5".'
        try:
            # Cronsim reads a sixth field as seconds in front, so one star too many fires hourly.
            if len(self.cron.split()) != 5:
                raise CronSimError("wrong number of fields")
            if next(CronSim(self.cron, datetime(2000, 1, 1)), None) is None:
                yield f"The cron {excerpt(self.cron)} is never due.", example
        except CronSimError as error:
            yield f"The cron {excerpt(self.cron)} is not valid: {str(error).lower()}.", example
        try:
            ZoneInfo(self.tz)
        except KeyError, ValueError, OSError:
            zones = available_timezones()
            cities = {zone.rpartition("/")[2]: zone for zone in sorted(zones, reverse=True)}
            near = closest(self.tz, zones, 0.8) or cities.get(closest(self.tz, cities, 0.8) or "")
            advice = f"Did you mean {near}?" if near else "Write one like tz=Europe/Stockholm."
            yield f"There is no time zone {excerpt(self.tz)}.", advice
        found = _CHAT.fullmatch(self.chat)
        if not found:
            yield (
                f"{excerpt(self.chat)} is not a chat id." if self.chat else "cron= needs a chat.",
                "Write one like chat=slack:C123; /whoami in that chat shows its id.",
            )
        elif found[1] not in _PLATFORMS and (near := closest(found[1], _PLATFORMS, 0.8)):
            yield f"There is no platform {excerpt(found[1])}.", f"Did you mean {near}?"

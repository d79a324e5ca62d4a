"""Simulated users of the flow file. They act only on what the platform shows them."""

import asyncio

SIZES = ("Small", "Medium", "Large")
UNKNOWN = "its outcome is unknown"
SEND_AGAIN = "send it again"
CLICK_TIMEOUT = 4


async def sleep_randomly(rng):
    # Some answers overtake the response to their question; others outlast the process.
    await asyncio.sleep(rng.choice((0, 0, 0.05, 0.3, 1.5)) * rng.random())


async def click_until(pool, person, post, label, is_acknowledged):
    await pool.platform.click(person, post, label)
    while True:
        for _ in range(CLICK_TIMEOUT * 20):
            if is_acknowledged():
                return
            await asyncio.sleep(0.05)
        # Telegram and Matrix keep a click until it is fetched. The others drop an unanswered one.
        if pool.platform.name in ("telegram", "matrix"):
            return
        pool.counts["clicked again"] += 1
        await pool.platform.click(person, post, label)


class Order:
    """One run of `order`: a typed answer, a tool, a click and another typed answer."""

    def __init__(self, pool, number, person, channel, rng):
        self.number, self.person, self.channel = number, person, channel
        self._pool, self._rng = pool, rng
        item, street = (f"{kind}{rng.randrange(10**9)}" for kind in ("item", "street"))
        self._size = rng.choice(SIZES)
        self._answers = {f"{number} item?": item, f"{number} street?": street}
        self.expected_texts = [
            f"{number} item?",
            f"{number} is packed",
            f"{number} size?",
            f"{number} street?",
            f"{number} goes out: {item.upper()} {self._size} {street}",
        ]
        self.opener = None
        self.texts: list[str] = []  # Each post's text as it first appeared.
        self.outcome = ""
        self._unread = asyncio.Queue()

    def receive_post(self, post):
        self.texts.append(post.text)
        if self.texts.count(post.text) == 1 or SEND_AGAIN in post.text:
            self._unread.put_nowait((post, post.text))

    async def run(self):
        pool, platform, question = self._pool, self._pool.platform, None
        await pool.send_opener(self, f"order number={self.number}")
        while not self.outcome:
            post, text = await self._unread.get()
            if text in self._answers:
                question = post
                await sleep_randomly(self._rng)
                await platform.reply(self.person, post, self._answers[text])
            elif SEND_AGAIN in text and question:
                pool.counts["resent on request"] += 1
                await platform.reply(self.person, question, self._answers[question.text])
            elif post.buttons:
                await sleep_randomly(self._rng)
                await self._choose_size(post)
            elif UNKNOWN in text:
                self.outcome = "unknown"
            elif " goes out: " in text:
                self.outcome = "done"
        if not self.channel and self.outcome == "done":
            pool.returning_people.append(self.person)

    async def _choose_size(self, post):
        def is_acknowledged():
            return not post.buttons or not self._unread.empty()

        await click_until(self._pool, self.person, post, self._size, is_acknowledged)

    def check(self, tally, starts):
        """Count in `tally` what differs from `expected_texts`. `starts` counts the log's lines."""
        location = self.opener and (self.opener.chat, self.opener.id)
        detail = f"{self.number} at {location} saw {self.texts}"
        texts = [text for text in self.texts if SEND_AGAIN not in text]
        distinct, expected = list(dict.fromkeys(texts)), self.expected_texts
        start_count = starts[self.number]
        tally.counts["conversations"] += 1
        if self.outcome == "unknown":
            tally.counts["outcome unknown"] += 1
            expected = [expected[0], next(text for text in texts if UNKNOWN in text)]
        if distinct != expected[: len(distinct)] or (self.outcome == "done" and not start_count):
            tally.add_fault("wrong", detail)
        elif distinct != expected:
            tally.add_fault("lost" if distinct else "lost openers", detail)
        tally.add_fault("repeated tools", detail, max(start_count - 1, 0))
        tally.add_fault("doubled posts", detail, len(texts) - len(distinct))

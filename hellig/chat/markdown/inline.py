"""Write runs as lines of Markdown, escaping only what could be taken for markup."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from urllib.parse import quote

from hellig.chat.markdown.dialect import Dialect
from hellig.chat.markdown.emphasis import emphasis, settled
from hellig.chat.markdown.tree import BOLD, CODE, ITALIC, STRIKE, Document, Run, merged
from hellig.chat.markdown.urls import find_urls, unmasked

_LOOSE_UNDERSCORE = r"_(?:(?![A-Za-z0-9])|(?<![A-Za-z0-9]_))"
_ALWAYS = rf"`|\\(?![A-Za-z0-9])|\*(?:(?! )|(?<! \*))|{_LOOSE_UNDERSCORE}"
_HAS_LOOSE_UNDERSCORE = re.compile(_LOOSE_UNDERSCORE)
_LINE_START = re.compile(
    r"\s*(?:\d+(?=[.)](?!\S))|(?=>|(?:#+|[-+*]|\[[ xX]\])(?!\S)|-#|[-=:|][-=:|\s]*$))"
)
_JOINS_URL = re.compile(r"\S*[\\*~`\[<&]")
_BREAKS_TARGET = re.compile(r"""[\s()<>\\*`|"]|~(?=~)""")
_BACKTICKS = re.compile("`+")


@cache
def _escapable(dialect: Dialect, paired: str) -> re.Pattern[str]:
    return re.compile("|".join([dialect.special, _ALWAYS, *map(re.escape, paired)]))


def longest_backticks(code: str) -> int:
    return max(map(len, _BACKTICKS.findall(code)), default=0)


class InlineWriter:
    def __init__(self, document: Document, dialect: Dialect) -> None:
        self._dialect = dialect
        # These are markup only in pairs, so they are left alone if no partner is in the post.
        runs = [run for block in document.blocks for run in block.runs]
        text = "\0".join([f"{run.text}]({run.link}" if run.link else run.text for run in runs])
        joined = text.replace("\0", "")
        paired = "[]" if "](" in joined or "]:" in joined else ""
        if "~" in text and (text.count("~") > 1 or any(run.style & STRIKE for run in runs)):
            paired += "~"
        if not dialect.commonmark and _HAS_LOOSE_UNDERSCORE.search(text):
            paired += "_"
        self._paired = paired

    def lines(self, runs: Sequence[Run]) -> list[str]:
        lines: list[list[Run]] = [[]]
        for run in runs:
            if "\n" in run.text:
                first, *rest = run.text.split("\n")
                lines[-1].append(Run(first, *run[1:]))
                lines += [[Run(text, *run[1:])] for text in rest]
            else:
                lines[-1].append(run)
        return [self._guard_start(self._line(line)) for line in lines]

    def _escape(self, text: str, style: int = 0) -> str:
        pattern = _escapable(self._dialect, self._paired + "*" if style else self._paired)
        return pattern.sub(self._escape_match, text)

    def _escape_match(self, match: re.Match[str]) -> str:
        return self._dialect.escapes.get(match[0]) or "\\" + match[0]

    def _guard_start(self, line: str) -> str:
        if self._dialect.commonmark:
            line = line.rstrip()
            if line[:1].isspace():  # Indentation would be dropped, or start a code block.
                return f"&#{ord(line[0])};{line[1:]}"
        match = _LINE_START.match(line)
        return f"{match[0]}\\{line[match.end() :]}" if match else line

    def _line(self, runs: list[Run]) -> str:
        if len(runs) == 1 and runs[0][1:] == (0, "", "") and "://" not in runs[0].text:
            return self._escape(runs[0].text)
        writable = merged([*map(self._writable, _joined_code(runs))])
        atoms = [atom for run in writable for atom in _atoms(run)]
        pieces: list[str] = []
        urls: list[int] = []
        for style, group in groupby(settled(atoms, flanking=self._dialect.commonmark), emphasis):
            stars = "*" * (2 * bool(style & BOLD) + bool(style & ITALIC))
            marker = "~~" + stars if style & STRIKE else stars
            pieces += [marker] if marker else []
            for run in group:
                if run.link == run.text:
                    urls.append(len(pieces))
                elif run.link and pieces and pieces[-1].endswith("!"):
                    pieces[-1] = pieces[-1][:-1] + "\\!"  # Or the link would be an image.
                pieces.append(self._run(run))
            pieces += [marker[::-1]] if marker else []
        for index in reversed(urls):
            pieces[index] = self._url(pieces[index], "".join(pieces[index + 1 : index + 5]))
        return "".join(pieces)

    def _writable(self, run: Run) -> Run:
        """Give up what the dialect cannot say, keeping the words."""
        dialect = self._dialect
        if run.person and not dialect.mention:
            return Run(run.text, run.style)
        if run.link and dialect.label and not dialect.label.fullmatch(run.text):
            return unmasked(run)
        unsafe = dialect.unsafe_span
        if run.style & CODE and (run.text.isspace() or (unsafe and unsafe.search(run.text))):
            return Run(run.text, run.style & ~CODE)
        return run

    def _run(self, run: Run) -> str:
        if run.person:
            return self._dialect.mention.format(run.person)
        if run.link == run.text:
            return run.text
        if run.link:
            label = run.text if self._dialect.label else self._escape(run.text, run.style)
            target = _BREAKS_TARGET.sub(lambda c: quote(c[0]).replace("~", "%7E"), run.link)
            return f"[{label}]({target})"
        if run.style & CODE:
            return self._code(run.text)
        return self._escape(run.text, run.style)

    def _code(self, code: str) -> str:
        ticks = "`" * (longest_backticks(code) + 1)
        left, right = code.lstrip(" ")[:1] == "`", code.rstrip(" ")[-1:] == "`"
        if self._dialect.commonmark:  # It takes a space off both ends, or off neither.
            left = right = left or right or code[0] == code[-1] == " "
        return f"{ticks}{' ' * left}{code}{' ' * right}{ticks}"

    def _url(self, url: str, after: str) -> str:
        """An address takes no escapes, so brackets keep it apart from markup in or after it."""
        written = url + ";" if after.startswith(";") else url  # That could end an entity.
        inert = not self._dialect.commonmark or self._escape(written) == written
        return url if inert and not _JOINS_URL.match(after) else f"<{url}>"


def _joined_code(runs: list[Run]) -> Iterator[Run]:
    """Join code spans that touch, as their backticks would."""
    for is_code, group in groupby(merged(runs), lambda run: run.style & CODE):
        if is_code:
            spans = list(group)
            code = "".join([run.text for run in spans])
            # Markers of emphasis could pair up with these characters, which take no escapes here.
            yield Run(code, CODE if any(char in code for char in "*~\\") else spans[0].style)
        else:
            yield from group


def _atoms(run: Run) -> Iterator[Run]:
    """Set bare addresses apart, as links to themselves."""
    text, style = run.text, run.style
    if style & CODE or run.link or run.person or "://" not in text:
        yield run
    else:
        at = 0
        for start, end in find_urls(text):
            url = text[start:end]
            if at < start:
                yield Run(text[at:start], style)
            yield Run(url, 0 if "*" in url or "~" in url else style, url)
            at = end
        if at < len(text):
            yield Run(text[at:], style)

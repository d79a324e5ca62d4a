"""How Discord shows a message. Its client tries one pattern after another at each position."""

import re

from tests.fakes.reading import Reading, units

PING = re.compile(r"<@!?(\d+)>|<@&(\d+)>|@everyone|@here")
LINE_RULES = {
    "quote_rest": r" *>>> (.*)",
    "quote": r" *> ([^\n]*(?:\n *> [^\n]*)*)",
    "heading": r" *(?:#{1,3}|-#) +([^\n]+?)#*(?=\n|\Z)",
    "bullet": r"( *)[-*] +",
}
RULES = {
    "fence": r"```(?:([\w+#.-]+)\n)?\n*([^\n].*?)\n*```",
    "escape": r"\\([^0-9A-Za-z\s])",
    "url": r"<(https?://[^\s>]+)>|(https?://[^\s<]+[^<.,:;\"')\]\s])",
    "link": r"\[((?:\[[^\]]*\]|[^\[\]])+)\]\(\s*<?(https?://[^\s)>]+)>?\s*\)",
    "italic": r"_((?:__|\\.|[^\\_])+?)_(?![A-Za-z0-9_])"
    r"|\*(?=\S)((?:\*\*|\\.|\s+(?:\\.|[^\s*\\]|\*\*)|[^\s*\\])+?)\*(?!\*)",
    "bold": r"\*\*((?:\\.|[^\\])+?)\*\*(?!\*)",
    "underline": r"__((?:\\.|[^\\])+?)__(?!_)",
    "strike": r"~~((?:\\.|[^\\])+?)~~(?!_)",
    "spoiler": r"\|\|(.+?)\|\|",
    "code": r"(`+)(.*?[^`])\1(?!`)",
    "person": r"<@!?(\d+)>",
    "widget": r"<(?:@&\d+|#\d+|t:-?\d+(?::\w)?|a?:\w+:\d+|/[\w -]+:\d+|id:\w+)>",
}
LINE_RULES = {name: re.compile(rule, re.S) for name, rule in LINE_RULES.items()}
RULES = {name: re.compile(rule, re.S) for name, rule in RULES.items()}
WORDS = re.compile(r".[^\n`\\<\[_*~|h]*")


def read(payload):
    content = (payload.get("content") or "").strip()
    if units(content) > 2000:
        raise ValueError("50035 Invalid Form Body: Must be 2000 or fewer in length.")
    others = ("attachments", "files", "embeds", "components")
    if not content and not any(payload.get(other) for other in others):
        raise ValueError("50006 Cannot send an empty message")
    reading = Reading(notified=notified(content, payload.get("allowed_mentions")))
    reading.text = show(content, reading, tuple(LINE_RULES))
    return reading


def notified(content, allowed):
    """The server looks for mentions without reading the Markdown around them."""
    allowed = {"parse": ["users", "roles", "everyone"]} if allowed is None else allowed

    def may(kind, who):
        return kind in (allowed.get("parse") or ()) or who in map(str, allowed.get(kind) or ())

    found = []
    for match in PING.finditer(content):
        person, role = match.groups()
        if may("users", person) if person else may("roles" if role else "everyone", role):
            found.append(person or "everyone")
    return list(dict.fromkeys(found))


def show(source, reading, line_rules=()):
    shown, at = [], 0
    while at < len(source):
        rules = RULES
        if at == 0 or source[at - 1] == "\n":
            rules = {name: LINE_RULES[name] for name in line_rules} | RULES
        found = [(name, m) for name, rule in rules.items() if (m := rule.match(source, at))]
        if not found:
            found = [("text", WORDS.match(source, at) if source[at] != "\n" else None)]
        elif found[0][0] == "italic":  # Of the kinds of emphasis, the longest wins.
            found.sort(key=lambda candidate: -candidate[1].end())
        name, match = found[0]
        shown.append(show_match(name, match, reading) if match else "\n")
        at = match.end() if match else at + 1
    return "".join(shown)


def show_match(name, match, reading):
    inside = match[match.lastindex or 0]
    if name in ("quote", "quote_rest"):
        inside = re.sub(r"\n *> ", "\n", inside) if name == "quote" else inside
        return show(inside, reading, ("heading", "bullet"))
    if name == "bullet":
        return inside + "• "
    if name == "fence":
        reading.code_blocks.append(inside)
        reading.languages.append(match[1] or "")
    elif name == "link":
        reading.links.append(match[2])
        return match[1] if "\\" in match[1] else show(match[1], reading)  # Escapes show here.
    elif name == "person":
        return "@" + inside
    elif name == "widget":
        return "\N{OBJECT REPLACEMENT CHARACTER}"
    elif name == "code":
        inside = re.sub(r"\A (?= *`)|(`[ ]*) \Z", lambda edge: edge[1] or "", inside)
        reading.styled.append((name, inside))
    elif name not in ("text", "escape", "url"):
        inside = show(inside, reading)
        reading.styled.append((name, inside))
    return inside

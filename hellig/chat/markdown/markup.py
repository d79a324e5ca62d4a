"""Patterns that detect markup. Text that matches neither needs no Markdown parser."""

import re

INLINE_MARKUP = re.compile(
    r"`|~~|\][(:]|<[^\s<>]+>|&#?\w+;|\n[ \t]|[ \t]\n|\\(?![A-Za-z0-9])"
    r"|\*(?:(?! )|(?<! \*))|_(?:(?![^\W_])|(?<![^\W_]_))"  # Not "3 * 4", and not snake_case.
)
BLOCK_MARKUP = re.compile(r"\n(?:[-+#>=|: \t]|\d+[.)](?!\S)|\n\n)")

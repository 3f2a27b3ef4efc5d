"""Whether a quality says that its value is good."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from offkilter.formats.readings import LONGEST_NAME
from offkilter.formats.values import as_text, brief

# The bits of a code that tell, and what they are when it is good. Uncertain is not good.
_GOOD_BITS = {"opcua": (0xC000_0000, 0), "opcda": (0xC0, 0xC0)}
_CODE = re.compile(r"\b0x[0-9a-f]+\b|^-?[0-9]+$")


def quality_rule(rule: str | None) -> Callable[[Any], bool]:
    """The rule is a standard's name, or the good values. With none, only words can be judged."""
    rule = (rule or "").strip().casefold()
    listed = {word.strip() for word in rule.split(",")}

    @lru_cache(1024)
    def judge(text: str) -> bool:
        text = text.strip().casefold()
        if rule and rule not in _GOOD_BITS:
            return text in listed
        if not (code := _CODE.search(text)):
            return text in ("true", "ok") or text.startswith("good")
        if not rule:  # 0 is good in OPC UA and bad in OPC DA
            raise ValueError(f"the quality {brief(text)} is a code: give --good-quality")
        mask, good = _GOOD_BITS[rule]
        return int(code[0], 16 if "x" in code[0] else 10) & mask == good

    def is_good(quality: Any) -> bool:
        if quality is True and not rule:
            return True
        if type(quality) is dict and rule == "opcua":  # which leaves out what is 0
            quality = quality.get("Code", quality.get("Symbol", 0))
        if (text := as_text(quality)) is None:
            raise ValueError(f"the quality {brief(quality)} is not text, a number or a truth value")
        return judge(text[:LONGEST_NAME])

    return is_good

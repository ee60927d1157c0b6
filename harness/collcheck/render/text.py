"""Text that every rendering shares."""

import re
import textwrap

from collcheck.results.model import Result
from collcheck.spec.outcomes import Breach

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Control characters as escapes: terminals would obey them, and XML forbids them."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def show_breach(result: Result, breach: Breach) -> str:
    lines = [breach.message]
    if breach.case:
        lines.append(f"case    {breach.case}; {breach.count} of {result.calls} cases fail so")
    if breach.cause:
        lines.append(f"cause   {breach.cause}")
    if breach.recurrence:
        lines.append(f"retry   {breach.recurrence}")
    if breach.known is not None:
        lines.append(f"known   {breach.known}")
    heading = f"{breach.outcome.upper()}  {result.id}    rule: {breach.rule}"
    return printable(heading + "\n" + textwrap.indent("\n".join(lines), "  "))


def show_result(result: Result) -> str:
    shown = "\n".join(show_breach(result, breach) for breach in result.breaches)
    return shown or printable(result.message)

"""Prints docs/rules.md from the tables that the checks use."""

from collcheck.spec.behaviours import BEHAVIOURS, MIXED
from collcheck.spec.rules import RULES

PAGE = """\
# Rules and behaviours

A backend must give the right result, or refuse cleanly. Every failure names the rule that it broke.
A rule's source is torch's documentation, or the suite's own policy where torch is silent.

| Rule | What must hold | Source |
|---|---|---|
{rules}

## Behaviours

Where torch leaves a choice, the report says which one the backend made. A result that is not in the
list is `wrong`. `{mixed}` is always legal, and means that the answer depends on the position, op,
dtype or rank. If a [target](targets.md) declares a choice, any other breaks `behaviour.declared`.

| Behaviour | Question | Legal answers |
|---|---|---|
{behaviours}

`python scripts/rules_page.py > docs/rules.md` writes this page from `spec/rules.py` and
`spec/behaviours.py`.
"""


def row(name: str, *cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{name}`", *cells)) + " |"


if __name__ == "__main__":
    rules = [row(name, rule.sentence, rule.source) for name, rule in RULES.items()]
    behaviours = [
        row(name, question, ", ".join(f"`{choice}`" for choice in choices))
        for name, (question, choices) in BEHAVIOURS.items()
    ]
    print(
        PAGE.format(rules="\n".join(rules), behaviours="\n".join(behaviours), mixed=MIXED), end=""
    )

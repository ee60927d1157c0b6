"""How much a failure harms a backend's users, going by how ordinary its call is."""

from enum import IntEnum

from collcheck.results.core import breaks_the_core
from collcheck.results.fixes import is_fixed_by_refusing
from collcheck.results.model import Result
from collcheck.spec.outcomes import Breach, Outcome
from collcheck.spec.traits import PLAIN, trait_of

# A wrong result goes unnoticed, a hang holds the machines, and a crash cannot be caught.
OUTCOMES_BY_HARM: tuple[Outcome, ...] = ("wrong", "hang", "crash", "error")

_EVERYDAY_DTYPES = ("float16", "bfloat16", "float32", "float64", "int32", "int64", "uint8")
_EVERYDAY_OPS = (None, "SUM", "AVG", "MIN", "MAX", "PRODUCT")
_RARE_TRAITS = ("other_form", "other_mode", "other_argument", "sparse")
_MISHAP_SUITES = ("timeouts", "peers", "coalescing", "lifetimes", "leaks", "behaviours")


class Harm(IntEnum):
    """The greatest first."""

    CORE = 0
    EVERYDAY = 1
    LESS_COMMON = 2
    RARE = 3
    LAZY_VIEWS = 4

    @property
    def label(self) -> str:
        return ("the core", "everyday use", "less common use", "rare use", "lazy views")[self]


def harm_of(result: Result, breach: Breach) -> Harm:
    if breaks_the_core(result, breach):
        return Harm.CORE
    case = breach.case
    trait = trait_of(case, result.suite) if case else PLAIN
    if trait == "lazy_view":
        return Harm.LAZY_VIEWS
    # A program that makes a refused call does not work, however cleanly it is refused.
    if trait in _RARE_TRAITS or is_fixed_by_refusing([breach.rule]):
        return Harm.RARE
    if case is None:
        return Harm.LESS_COMMON if result.suite in _MISHAP_SUITES else Harm.EVERYDAY
    is_everyday = trait == PLAIN and case.dtype in _EVERYDAY_DTYPES and case.op in _EVERYDAY_OPS
    return Harm.EVERYDAY if is_everyday else Harm.LESS_COMMON

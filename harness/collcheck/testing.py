"""All that a suite imports of the harness. It is not public: it changes along with the suites.

The names from `collcheck.worker` are for the functions that a check runs on the ranks.
"""

# ruff: noqa: F401
from collcheck.bench.sweep import TRAFFIC, sweep_sizes
from collcheck.common.endings import finishing_first
from collcheck.common.text import name_ranks
from collcheck.engine.caller import LARGE_BYTES, Judged
from collcheck.engine.functions import Replies
from collcheck.engine.rank_outcomes import RankOutcome
from collcheck.engine.stream import Records
from collcheck.engine.topology_file import read_topology
from collcheck.engine.world import CellWorld, StopCell
from collcheck.oracle.bounds import error_bound
from collcheck.oracle.case_plan import CasePlan
from collcheck.oracle.exceptions import Meaning, meaning_of
from collcheck.oracle.inputs import distinct
from collcheck.oracle.judge import judge, mismatches_of
from collcheck.oracle.rng import Rng
from collcheck.oracle.verdict import Worked
from collcheck.ranks.capacity import free_memory
from collcheck.ranks.postmortem import WorldLostError
from collcheck.results.measurements import Corruption, Growth, Soak
from collcheck.spec.calls import UNCHANGED, Invocation, Operand
from collcheck.spec.cases import Case, Members, Shape
from collcheck.spec.cells import Cell, Cycle, cells
from collcheck.spec.collectives import (
    COLLECTIVES,
    FUNCTIONAL,
    MOVING,
    POINT_TO_POINT,
    REDUCING,
    collectives,
)
from collcheck.spec.dtypes import DTYPES, FLOATS, WIDE_FLOATS, Array
from collcheck.spec.forms import FORMS
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.modes import MODES
from collcheck.spec.ops import BITWISE, OPS, meaning
from collcheck.spec.outcomes import Outcome
from collcheck.spec.payloads import (
    Blob,
    Pair,
    Sample,
    TensorOf,
    Unpicklable,
    canonical_repr,
    mapped,
)
from collcheck.spec.records import RankResult, RemoteError, Step, TensorState
from collcheck.spec.rules import RULES
from collcheck.spec.sampling import PerTier, Row, give, main_size, take
from collcheck.spec.topology import Topology
from collcheck.worker import signing
from collcheck.worker.context import current_rank, dist_fn, lookup, step
from collcheck.worker.errors import DamagedError, MissingApiError, call_method, into_backend
from collcheck.worker.usage import process_usage
from collcheck.worker.values import built, canonical_repr_on_host, on_device, on_host, users

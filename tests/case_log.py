"""`python case_log.py LOG ARGS` is `collcheck ARGS`, and also writes down each case as it ends.

The log is a second source for the support matrix, which owes nothing to the report's tallies.
"""

import json
import sys
from pathlib import Path

import msgspec

from collcheck.cli import main
from collcheck.engine.case_runner import CaseRunner
from collcheck.engine.result_builder import ResultBuilder


def log_cases(log):
    record = CaseRunner._record

    def record_and_log(runner, plan, result, verdict, *others):
        breaches = record(runner, plan, result, verdict, *others)
        is_rerun = type(runner._builder) is not ResultBuilder
        if not is_rerun and (breaches is not None or verdict.outcome == "unsupported"):
            outcome = "refused" if breaches is None else "pass"
            if breaches:
                outcome = "known" if all(each.known for each in breaches) else "new"
            case = msgspec.structs.asdict(plan.case) | {"values": plan.case.values is not None}
            entry = case | {"cell": runner._builder.cell.id, "outcome": outcome}
            print(json.dumps(entry), file=log, flush=True)
        return breaches

    CaseRunner._record = record_and_log


if __name__ == "__main__":
    with Path(sys.argv.pop(1)).open("w") as opened:
        log_cases(opened)
        main()

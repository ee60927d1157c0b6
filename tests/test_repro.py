"""`collcheck repro`: its scripts fail on a faulty backend, and pass on a correct one."""

import ast
import dataclasses
import os
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from collcheck.engine.replay import replay
from collcheck.engine.runner import Runner
from collcheck.oracle.case_plan import CasePlan
from collcheck.repro.call_sequence import CallSequence, Replayer
from collcheck.repro.plain_call import plain_body
from collcheck.repro.reproduce import NotFailingError, Reproduction
from collcheck.repro.script import program_of, script_of, short_scripts
from collcheck.repro.search import find_cell
from collcheck.repro.shrink import shrunk
from collcheck.spec.cases import Case
from collcheck.spec.collectives import COLLECTIVES
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.modes import MODES
from collcheck.spec.outcomes import Breach

BACKEND = "collcheck.selftest.backend"


class Workshop:
    """The reference backend, whose faults a file switches, with one server for each purpose."""

    def __init__(self, folder, server):
        self.folder, self._server, self._switch = folder, server, folder / "faults"
        self._switch.write_text("")
        self.target = folder / "reference.toml"
        self.target.write_text(
            f'backend = "reference"\nimports = ["{BACKEND}"]\n'
            f'env = {{ COLLCHECK_FAULT_FILE = "{self._switch}" }}\n'
            'options = { stall_timeout = "1" }\n'
        )
        self.settings = self.find("world/identity/ranks=3")[0]
        self.runner = Runner(self.settings, folder / "logs", reruns=False)
        self.runner.supervisor("reference").preload(BACKEND)

    def find(self, name, **given):
        return find_cell(name, {"target": [str(self.target)], **given})

    def script(self, fault, name, rule=None, **given):
        self._switch.write_text(fault)
        self.runner.restart("reference")
        self.runner.settings, cell, check = self.find(name, **given)
        return Reproduction(self.runner, cell, print).script(check, rule, [])

    def run(self, script, fault):
        self._switch.write_text(fault)
        file = self.folder / "script.py"
        file.write_text(script)
        print(file, file=self._server.stdin, flush=True)
        return int(self._server.stdout.readline()), Path(f"{file}.log").read_text()


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    command = [sys.executable, Path(__file__).with_name("script_server.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, **pipes) as server:
        workshop = Workshop(tmp_path_factory.mktemp("repro"), server)
        with closing(workshop.runner):
            yield workshop


@pytest.fixture(scope="module")
def gloo(tmp_path_factory):
    settings = find_cell("world/identity/ranks=3", {"target": ["gloo"]})[0]
    with closing(Runner(settings, tmp_path_factory.mktemp("gloo"), reruns=False)) as runner:
        yield runner


def imported(script):
    nodes = list(ast.walk(ast.parse(script)))
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    return {name for name in names if name.split(".")[0] not in (*sys.stdlib_module_names, "torch")}


# A fault, a cell that it fails, what the script must hold, and what it must say when it fails.
FAILURES = [
    ("reduce_min_is_max", "reductions/reduce/int64/MIN/ranks=4", "size=2", "12], expected"),
    ("all_reduce_tail", "sizes/edges/all_reduce/float32/ranks=3", "[:129]", "element 128 is"),
    ("int8_word_overrun", "movement/broadcast/int8/ranks=2", "outside(", "tensor_base holds"),
    ("refusal_clears_output", "reductions/reduce_scatter/int16/SUM/ranks=2", "", "not [99, 99]"),
    ("own_data_first", "reductions/all_reduce/float32/SUM/ranks=3", "RANKS = 3", "differ from"),
    ("scatter_bool_crashes", "movement/scatter/bool/ranks=2", "", "SIGSEGV"),
    ("second_wait_hangs", "handles/wait_twice/isend/float32/ranks=3", "RANKS = 2", "Timeout"),
    ("stale_staging_buffer", "state/reused/scatter/ranks=3", "def call_2", "output holds"),
    ("sequence_number_wraps", "movement/broadcast/int32/ranks=2", "ROUNDS", "holds [99"),
    ("barrier_only_holds_zero", "barrier/barrier/sync/ranks=3", "", "left the barrier"),
    ("refusal_idles_all_to_all", "movement/all_to_all/int16/ranks=2", "def call_2", "0 holds"),
    ("block_in_first_dtype", "coalescing/mixed_dtypes/coalesced/all_gather_single/ranks=3", "", ""),
    ("device_block_not_awaited", "coalescing/coalesced_device/broadcast/ranks=3", "_manager", ""),
    ("second_wait_copies_again", "handles/overwrite/scatter/float32/ranks=3", "", "undid"),
    ("unsorted_members_sorted", "groups/unsorted/all_gather_single/ranks=3", "sort_ranks", "holds"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("fault", "cell", "holds", "says"),
    [
        pytest.param(*failure, id=failure[0], marks=[] if number < 6 else pytest.mark.slow)
        for number, failure in enumerate(FAILURES)
    ],
)
def test_a_script_fails_only_while_the_fault_is_there(workshop, fault, cell, holds, says):
    is_hang = "hangs" in fault
    script = workshop.script(fault, cell, case_timeout="1.5" if is_hang else None)
    assert imported(script) == {BACKEND}
    assert holds in script.replace(", dtype=torch.float32", "")
    is_plain = fault in ("reduce_min_is_max", "all_reduce_tail")
    assert len(script.splitlines()) <= (35 if is_plain else 170)
    assert "def expect" not in script or not ("hangs" in fault or "crashes" in fault)
    status, output = workshop.run(script, fault)
    assert status == 1 and says in output, output
    assert workshop.run(script, "")[0] == 0


COMBINED_MODES = ["other_thread+sync", "other_thread+poll", "in_flight+future", "in_flight+timed"]


def every_kind_of_case():
    for name, collective in COLLECTIVES.items():
        op = "SUM" if collective.reduces else None
        for form in ("plain", *collective.forms):
            if form != "any_source":  # it would take the next case's message
                yield Case(name, op=op, form=form, shape=(3, 2), root=1)
    for name, layout in LAYOUTS.items():
        dtype = "complex64" if name == "conj" else "float32"
        data = "sparse" if name == "sparse_coo" else "exact"
        yield Case("all_reduce", dtype, "SUM", layout.shapes[0], layout=name, data=data)
    for data in ("rounding", "nan", "inf", "negative_zero", "subnormal", "extreme"):
        for dtype, op in (("float64", "SUM"), ("bfloat16", "PRODUCT"), ("float8_e5m2", "MAX")):
            yield Case("all_reduce", dtype, op, (40,), data=data)
        yield Case("all_gather", "float16", shape=(30,), data=data, fill="nan")
    for mode in [*sorted(MODES.keys() - {"side_stream"}), *COMBINED_MODES]:
        yield from (Case("reduce", "int64", "MAX", mode=mode, draw=draw) for draw in range(3))
    yield Case("reduce_scatter_single", "complex128", "AVG", (1100,), form="aliased")
    yield Case("all_reduce", op="PREMUL_SUM", tensor_factor=True, shape=())
    yield Case("all_to_all", form="adjacent", mode="async")
    yield from (Case("gather", reuse=True, renewed=side) for side in (None, "one_entry"))
    yield Case("broadcast", "bool", shape=(0, 3))
    yield Case("broadcast", "uint64", group=(0, 2), root=1, reuse=True)


def test_no_kind_of_case_gives_a_script_that_raises_a_false_alarm(workshop):
    sequence = CallSequence(3, tuple(every_kind_of_case()), rounds=2)
    program = program_of(sequence, Breach("wrong", "tensor.in_place", ""), workshop.settings)
    script = script_of(program, "", "tensor.in_place", workshop.settings.targets[0], 60, False)
    status, output = workshop.run(script, "")
    assert status == 0, output
    # A slip in a script's own call would read as a refusal too.
    refusals = [line for line in output.splitlines() if "not this defect" in line]
    assert all("share memory" in line or "conjugate" in line for line in refusals), refusals
    assert workshop.run(script, "gather_root_first")[0] == 1


def test_no_kind_of_case_gives_a_short_script_that_raises_a_false_alarm(workshop):
    """The bodies of all of them run in one world."""
    long = [Case(name, "int8", shape=(6, 5)) for name in ("gather", "all_to_all", "send")]
    rounded = [Case("reduce", dtype, "AVG", data="rounding") for dtype in ("float64", "bfloat16")]
    sides = [Case("scatter", layout="step", side=side) for side in ("one_rank", "one_entry")]
    cases = [*every_kind_of_case(), *long, *rounded, *sides, Case("all_gather", "bool")]
    bodies = {
        case: plain_body(CasePlan(case, 2, 0, {}), False, "cpu", False)
        for case in cases
        if not case.group
    }
    assert all(bodies[case] for case in (*long, *rounded, *sides))
    calls = "".join(
        f"def call():\n{textwrap.indent(chr(10).join(body), '    ')}\ncall()\n"
        for body in filter(None, bodies.values())
    )
    script = short_script(workshop, Case("functional_broadcast"))
    script = script.replace("    time.sleep(1)", textwrap.indent(f"{calls}time.sleep(1)", "    "))
    status, output = workshop.run(script, "")
    assert status == 0, output
    refusals = [line for line in output.splitlines() if "not this defect" in line]
    assert all("conjugate" in line for line in refusals), refusals
    assert workshop.run(script, "gather_root_first")[0] == 1


@pytest.mark.parametrize("name", [name for name in COLLECTIVES if "coalesced" not in name])
def test_a_plain_call_takes_at_most_35_lines(workshop, name):
    case = Case(name, op="SUM" if COLLECTIVES[name].reduces else None, guarded=False)
    lines = short_script(workshop, case.with_inputs([[1, 2], [11, 12]])).splitlines()
    assert len(lines) < 35  # which leaves one for the header's last line


def test_a_script_is_short_also_where_collcheck_must_start_the_ranks(workshop):
    target = msgspec.structs.replace(workshop.settings.targets[0], launcher="mpirun")
    settings = msgspec.structs.replace(workshop.settings, targets=[target])
    case = Case("reduce", "int64", "MIN", guarded=False).with_inputs([[1, 2], [11, 12]])
    (script,) = short_scripts(CallSequence(2, (case,)), "", settings)
    assert len(script.splitlines()) < 35 and imported(script) == {"collcheck.repro.hosting"}
    status, output = workshop.run(script, "reduce_min_is_max")
    assert status == 1 and "is [11, 12], expected [1, 2]" in output, output
    assert workshop.run(script, "")[0] == 0


def test_a_cell_that_cannot_fail_here_has_no_script(workshop):
    with pytest.raises(NotFailingError, match="its outcome is unsupported"):
        workshop.script("", "reductions/all_reduce/float32/BAND/ranks=2")
    with pytest.raises(
        NotFailingError, match=r"does not break call\.returns, but reduction\.exact"
    ):
        workshop.script("reduce_min_is_max", "reductions/reduce/int64/MIN/ranks=2", "call.returns")


@pytest.mark.slow
def test_a_check_without_a_case_gets_a_script_that_runs_the_cell(workshop):
    script = workshop.script("bfloat16_truncates", "behaviours/rounding/bfloat16/ranks=3")
    assert "could not be put into a script that needs only torch" in script
    assert workshop.run(script, "bfloat16_truncates")[0] == 1
    assert workshop.run(script, "")[0] == 0


def test_collcheck_can_start_a_scripts_ranks(workshop):
    """As it must for targets whose ranks are threads, or come from mpirun."""
    sequence = CallSequence(3, (Case("broadcast", group=(1, 2), root=0),))
    program = program_of(sequence, Breach("wrong", "movement.exact", ""), workshop.settings)
    script = script_of(program, "", "movement.exact", workshop.settings.targets[0], 30, True)
    status, output = workshop.run(script, "subgroup_global_root")
    assert status == 1 and "tensor holds" in output
    assert workshop.run(script, "")[0] == 0


def test_text_stays_text(workshop, tmp_path):
    hostile = '"""\'\\\ncoding: rot13\rraise SystemExit(7)\x1b[2J\u2028{{ 1 / 0 }} é'
    target = workshop.settings.targets[0]
    target = msgspec.structs.replace(target, env=target.env | {"NOTE": hostile}, name=hostile)
    sequence = CallSequence(2, (Case("broadcast"),))
    program = program_of(sequence, Breach("wrong", "movement.exact", ""), workshop.settings)
    settings = msgspec.structs.replace(workshop.settings, targets=[target])
    for script in (
        script_of(program, hostile, "movement.exact", target, 30, False),
        next(short_scripts(sequence, f"coding: rot13 {hostile}", settings)),
    ):
        constants = [n.value for n in ast.walk(ast.parse(script)) if isinstance(n, ast.Constant)]
        assert hostile in constants and "\x1b" not in script
        assert workshop.run(script, "")[0] == 0


def short_script(workshop, case):
    return next(short_scripts(CallSequence(2, (case,)), "", workshop.settings))


@pytest.mark.parametrize("hosted", [False, True])
def test_a_script_keeps_the_interface_that_the_user_chose(workshop, hosted):
    sequence = CallSequence(2, (Case("broadcast"),))
    program = program_of(sequence, Breach("wrong", "movement.exact", ""), workshop.settings)
    shows = "    import os; sys.exit(f\"on {os.environ['GLOO_SOCKET_IFNAME']}.\")\n"
    target = workshop.settings.targets[0]
    long = script_of(program, "", "movement.exact", target, 30, hosted)
    for script in [long] if hosted else [long, short_script(workshop, Case("broadcast"))]:
        script = script.replace("    try:\n", f"{shows}    try:\n", 1)
        chooses = "import os; os.environ['GLOO_SOCKET_IFNAME'] = 'mine'\n"
        assert "on mine." in workshop.run(chooses + script, "")[1]
    assert "on lo" in workshop.run(script, "")[1]


def test_a_rank_can_wait_in_pdb_beyond_the_deadline(workshop):
    script = short_script(workshop, Case("reduce", "int64", "MIN"))
    file = workshop.folder / "paused.py"
    file.write_text(script.replace("dump_traceback_later(60,", "dump_traceback_later(0.2,"))
    assert file.read_text() != script
    done = subprocess.run(
        [sys.executable, "-m", "collcheck.repro.debug", file, "--rank=1", "--pdb"],
        input="next\n!time.sleep(1)\np f'I am {rank}'\ncontinue\n",
        env=os.environ | {"COLLCHECK_FAULT_FILE": os.devnull},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0 and "I am 1" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("case", "defect"),
    [
        (Case("scatter", shape=(3, 5), layout="transposed", form="adjacent"), "transposed-rows"),
        (Case("all_reduce", op="AVG", layout="requires_grad", guarded=False), "requires-grad-avg"),
        (Case("scatter", layout="neg", side="one_entry", guarded=False), "lazy-view-sign"),
    ],
)
def test_shrinking_keeps_the_same_defect(gloo, case, defect):
    settings, cell, _ = find_cell(f"pairs/{case.collective}/ranks=3", {"target": ["gloo"]})
    supervisor = gloo.supervisor("gloo")

    def breach_of(sequence):
        small_cell = dataclasses.replace(cell, ranks=sequence.ranks)
        found = replay(supervisor, small_cell, settings, lambda world: world.check(sequence.cases))
        return next(iter(found), None)

    sequence = CallSequence(2, (case,))
    if not (breach := breach_of(sequence)):
        pytest.skip("this torch's gloo is free of the defect")
    small = shrunk(Replayer(supervisor, cell, settings, breach), sequence)
    assert small != sequence
    assert breach.known_id == breach_of(small).known_id == defect


def test_the_command_shows_a_known_defect_of_gloo(collcheck, workshop):
    done = collcheck("repro", "reductions/all_reduce/bool/SUM/ranks=3", "--target=gloo", "--seed=0")
    if "does not fail" in done.stderr:
        pytest.skip("this torch's gloo adds bools rightly")
    script = (collcheck.folder / "repro_reductions_all_reduce_bool_SUM_ranks_3.py").read_text()
    assert (done.status, done.stdout, imported(script)) == (0, script, set())
    status, output = workshop.run(script, "")
    assert status == 1 and "tensor is [2" in output and "expected [1" in output
    assert len(script.splitlines()) <= 35 and max(map(len, script.splitlines())) <= 100
    correct = script.replace('"gloo"', '"reference"')
    assert workshop.run(correct.replace("def run", f"import {BACKEND}\ndef run"), "")[0] == 0
    assert workshop.run(correct, "")[0] == 2  # it cannot run without that import


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["reductions/all_reduse/int32/SUM/ranks=2"], "did you mean 'reductions/all_reduce/int32"),
        (["barrier"], "matches"),
        (["world/identity/ranks=2", "--out", "mine.py"], "collcheck did not write it"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(collcheck, arguments, said):
    mine = collcheck.folder / "mine.py"
    mine.write_text("precious")
    done = collcheck("repro", *arguments, "--target", "gloo", "--tier", "smoke")
    assert done.status == 2 and said in done.stderr and done.stderr.count("\n") == 1
    assert mine.read_text() == "precious"

"""Every square of the support matrix, against the cases of a real run on gloo."""

import json
import subprocess
import sys
from collections import defaultdict
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import parse_qs

import pytest
from stored_runs import command

# Plain cells, cells with one unusual trait, and cells that mix dtypes and ops.
CELLS = [
    "reductions/{all_reduce,reduce_scatter}/{bool,int16,int32,float32,float64}",
    "movement/broadcast",
    "layouts/{all_reduce,broadcast}/step",
    "special/nan/all_reduce",
    "crossings/{all_reduce,broadcast}/layout+*",
]
AXES = ("collective", "dtype", "op")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matrix")
    run = ["run", "--target=gloo", "--tier=smoke", "-n0", "--out=out"]
    run += [f"--select={cells}" for cells in CELLS]
    script = Path(__file__).with_name("case_log.py")
    done = subprocess.run(
        [sys.executable, script, "cases.jsonl", *run], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


def signs_in(page):
    """By the collective, dtype and op that each square links to."""
    signs, parser, square = {}, HTMLParser(), []

    def start(tag, attributes):
        attributes = dict(attributes)
        if tag == "a" and "&dtype=" in attributes["href"] and "title" in attributes:
            filters = parse_qs(attributes["href"][1:])
            square.append(tuple(filters.get(axis, [None])[0] for axis in AXES))

    parser.handle_starttag = start
    parser.handle_data = lambda text: square and signs.update({square.pop(): text})
    parser.feed(page.read_text())
    return signs


def is_plain(case):
    return (
        (case["layout"], case["form"], case["fill"]) == ("contiguous", "plain", "finite")
        and case["mode"] in ("sync", "async")
        and case["data"] in ("exact", "rounding", "many_values")
        and (not case["values"] or case["cell"].startswith("examples/"))
        and bool(case["shape"])
        and 0 not in case["shape"]
        and (case["addressing"], case["tensor_factor"]) == ("global", False)
        and (case["group"] or []) == sorted(case["group"] or [])
    )


def true_signs(log):
    squares = defaultdict(list)
    for case in map(json.loads, log.read_text().splitlines()):
        squares[tuple(case[axis] for axis in AXES)].append(case)
    return {place: sign_of(cases) for place, cases in squares.items()}


def sign_of(cases):
    outcomes = {case["outcome"] for case in cases}
    plain = {case["outcome"] for case in cases if is_plain(case)}
    if "new" in outcomes:
        return "✕"
    if "known" in plain:
        return "K"
    signs = {(): "?", ("pass",): "✓", ("refused",): "·", ("pass", "refused"): "½"}
    return signs[tuple(sorted(plain))] + "*" * ("known" in outcomes)


def test_every_square_says_what_became_of_its_cases(folder):
    shown, true = signs_in(folder / "out/report.html"), true_signs(folder / "cases.jsonl")
    assert shown == true
    assert {"✓", "✓*", "·", "K", "?*"} <= set(shown.values())
    assert shown["all_reduce", "float32", "SUM"] == "✓*"


def test_a_run_of_an_older_release_claims_no_more_than_it_can_tell(folder):
    report = json.loads((folder / "out/report.json").read_text())
    for result in report["results"]:
        del result["tallies"]
    (folder / "older.json").write_text(json.dumps(report))
    assert command("report", folder / "older.json", "--out", folder / "older").status == 0
    shown, true = signs_in(folder / "older/report.html"), true_signs(folder / "cases.jsonl")
    for place, sign in shown.items():
        may_be = {sign, sign.replace("?", "*"), sign.replace("?", "")} - {""}
        assert true[place] in may_be or sign.startswith("?"), place
    assert "✓?" in shown.values()
    assert "An older release stored this run" in (folder / "older/report.html").read_text()

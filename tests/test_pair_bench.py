"""`collcheck bench --pairs`, on racks with one bad part."""

import itertools
import json
import re
from pathlib import Path

import pytest
from stored_runs import command

TARGET = Path(__file__).parent / "stand_ins/faulty_rack.toml"
FAULTS = ["slow:1:2", "link:2:0", "sender:1"]


@pytest.fixture(scope="module")
def run(module_collcheck):
    options = [
        "--ranks=3",
        "-e64K",
        "-n3",
        "-w1",
        f"--env=RACK={','.join(FAULTS)}",
        "--out=out",
    ]
    return module_collcheck("bench", "--pairs", "--target", TARGET, *options)


def result_of(run, fault):
    (result,) = [each for each in run.report["results"] if each["target"].endswith(fault)]
    return result, {(pair["source"], pair["destination"]): pair for pair in result["pairs"]}


def test_every_ordered_pair_is_checked_and_timed(run):
    result, pairs = result_of(run, "slow:1:2")
    assert (result["id"], result["outcome"]) == ("bench/pairs/ranks=3", "pass")
    assert list(pairs) == list(itertools.permutations(range(3), 2))
    for pair in pairs.values():
        assert pair["checked"] and not pair["damaged"]
        assert [timing["size_bytes"] for timing in pair["timings"]] == [8, 65536]


def test_a_slow_pair_is_marked_in_its_own_direction(run):
    result, pairs = result_of(run, "slow:1:2")
    slow = [link for link, pair in pairs.items() if any(t["slowdown"] for t in pair["timings"])]
    assert (result["outcome"], slow) == ("pass", [(1, 2)])
    for text in (run.stdout, (run.folder / "summary.md").read_text()):
        assert re.search(r"SLOW  rank 1 \(host .*, device cpu\) to rank 2 \(host ", text)


@pytest.mark.parametrize(
    ("fault", "links", "said"),
    [
        ("link:2:0", [(2, 0)], "the link from rank 2 "),
        ("sender:1", [(1, 0), (1, 2)], "rank 1 "),
    ],
)
def test_a_damaged_pair_fails_and_gets_no_time(run, fault, links, said):
    result, pairs = result_of(run, fault)
    assert (run.status, result["outcome"]) == (1, "wrong")
    assert [link for link, pair in pairs.items() if pair["damaged"]] == links
    assert [link for link, pair in pairs.items() if not pair["timings"]] == links
    assert result["breaches"][0]["source"].startswith(said)


def test_the_page_marks_outliers_in_words_and_keeps_names_as_text(run, tmp_path):
    report = json.loads(json.dumps(run.report).replace('"cpu"', '"<i>cpu"'))
    (tmp_path / "report.json").write_text(json.dumps(report))
    assert command("report", tmp_path).status == 0
    page = (tmp_path / "report.html").read_text()
    assert (page.count("<b>damaged</b>"), "<i>cpu" in page) == (2 * 3, False)
    assert page.count("<b>slow</b>") >= 2

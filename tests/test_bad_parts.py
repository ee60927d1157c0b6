"""Damaged data is traced to the card or link that did it, and to no other."""

import re
from pathlib import Path

import pytest
from simulated_rack import burst, one_bit, tallies, zeros

from collcheck.results.suspects import NO_ONE, singled_out, source_of

TARGET = ("--target", Path(__file__).parent / "stand_ins/faulty_rack.toml")
MIXED = ["all_reduce", "reduce", "all_gather", "all_to_all_single", "broadcast", "send"]


def always(is_hit):
    return lambda case, rng: is_hit


def named(found):
    return [(each.type, each.ranks) for each in singled_out(found)[1]]


@pytest.mark.parametrize(
    ("ranks", "dtype", "op", "change"),
    [
        (2, "float32", "SUM", burst),
        (3, "bfloat16", "PRODUCT", one_bit),
        (4, "int32", "SUM", one_bit),
        (4, "complex64", "AVG", zeros),
        (8, "uint8", "MAX", burst),
    ],
)
def test_a_bad_sender_is_named_from_reductions_alone(ranks, dtype, op, change):
    strikes = always(lambda source, _: source == 1)
    calls = 100 if op == "MAX" else 40
    found = [
        tally
        for each in (dtype, "float64")
        for tally in tallies(ranks, ["all_reduce"], strikes, change, each, op, calls)
    ]
    assert named(found) == [("sender", (1,))]


@pytest.mark.parametrize(
    ("dtypes", "passed", "words"),
    [
        (["float8_e5m2"], [], "of float8_e5m2"),
        (["float8_e5m2", "float16"], [("float32", "SUM")], "of float16 and float8_e5m2"),
        (["float8_e5m2", "float16"], [("float16", "MIN")], "with SUM"),
    ],
)
def test_arithmetic_that_loses_one_ranks_input_accuses_no_one(dtypes, passed, words):
    strikes = always(lambda source, _: source == 2)
    found = [t for each in dtypes for t in tallies(3, ["all_reduce"], strikes, zeros, each)]
    assert source_of(found, passed).startswith(f"{NO_ONE}: only reductions {words} are damaged")


@pytest.mark.parametrize(
    ("is_hit", "suspect"),
    [
        (lambda source, rank: source == 0, ("sender", (0,))),
        (lambda source, rank: rank == 3, ("receiver", (3,))),
        (lambda source, rank: (source, rank) == (2, 1), ("link", (2, 1))),
        (lambda source, rank: {source, rank} == {1, 3}, ("two_way_link", (1, 3))),
        (lambda source, rank: 2 in (source, rank), ("card", (2,))),
    ],
)
def test_each_kind_of_part_is_named(is_hit, suspect):
    collectives = MIXED[2:] if suspect[0] == "card" else MIXED
    assert named(tallies(4, collectives, always(is_hit), calls=120)) == [suspect]


def test_of_two_ranks_a_link_cannot_be_told_from_its_cards():
    found = tallies(2, ["send"], always(lambda source, rank: source == 0))
    assert named(found) == [("sender", (0,)), ("receiver", (1,)), ("link", (0, 1))]


def test_direct_messages_find_a_link_whose_damage_a_ring_passes_on():
    def strikes(case, rng):
        if case.collective == "send":
            return lambda source, rank: (source, rank) == (1, 2)
        return lambda source, rank: (1 - source) % 4 < (rank - source) % 4

    assert named(tallies(4, ["all_gather", "send"], strikes, calls=160)) == [("link", (1, 2))]


def any_sender(case, rng):
    struck = rng.randrange(4)
    return lambda source, rank: source == struck


@pytest.mark.parametrize(
    ("collectives", "strikes", "words"),
    [
        (MIXED, any_sender, "spread over the ranks"),
        (MIXED, always(lambda source, rank: True), "spread over the ranks"),
        (["broadcast"], lambda case, rng: lambda source, rank: True, "the root sends"),
        (["gather"], lambda case, rng: lambda source, rank: rank == case.root, "the root receives"),
        # One place in a buffer always belongs to the same rank.
        (["all_gather"], always(lambda source, rank: source == 0), "software could"),
        (["gather"], always(lambda source, rank: source == 2), "software could"),
        (["reduce_scatter_single"], always(lambda source, rank: rank == 3), "software could"),
    ],
)
def test_a_defect_of_the_software_accuses_no_one(collectives, strikes, words):
    sentence = source_of(tallies(4, collectives, strikes))
    assert sentence.startswith(NO_ONE) and words in sentence


@pytest.mark.parametrize("bad", [0, 2, 3])
def test_sub_groups_tell_a_bad_sender_from_a_place_in_the_buffer(bad):
    groups = [None, (0, 1, 2), (1, 2, 3)]
    found = tallies(4, ["all_gather"], always(lambda s, _: s == bad), calls=90, groups=groups)
    assert named(found) == [("sender", (bad,))]


def test_one_damaged_call_is_described_and_accuses_no_one():
    sentence = source_of(tallies(4, ["all_gather"], always(lambda s, _: s == 2), calls=1))
    assert sentence.startswith(NO_ONE) and "came from rank 2 (place 2)" in sentence


def test_a_soak_names_the_bad_card_everywhere(collcheck):
    run = collcheck.run("--soak=1s", "--ranks=3", *TARGET, "--env=RACK=sender:1", "--redact")
    said = "rank 1 (host host-1, device cpu) damages what it sends"
    assert run.status == 1, run.output
    assert re.search(r"source of the damage at 3 ranks: (.*?);", run.stdout)[1] == said
    for name in ("summary.md", "report.html", "report.json"):
        assert said in (run.folder / name).read_text(), name
    corruptions = run.results["soak/ranks=3"]["soak"]["corruptions"]
    assert {each["source"] for each in corruptions} == {1, None}


def test_ordinary_failures_add_up_over_the_cells(collcheck):
    cells = ["--select=movement/send/{float32,int64,uint8}", "--ranks=3", "-n0"]
    run = collcheck.run(*cells, *TARGET, "--env=RACK=link:2:0")
    pair = r"from rank 2 \(host .*, device cpu\) .*rank 0 \(host "
    said = re.search(r"source of the damage at 3 ranks: (.*)", run.stdout)[1]
    assert re.search(pair, said) and NO_ONE not in said
    for result in run.report["results"]:
        assert re.search(pair, result["breaches"][0]["source"].replace("the root, ", ""))

"""A target file's `refusals`: regular expressions, checked on loading and joined by `extends`."""

import pytest
from stored_runs import assert_refused, command

from collcheck.targets.load import load_target


def written(folder, text, name="mine.toml"):
    (folder / name).write_text(text, encoding="utf-8")
    return str(folder / name)


@pytest.mark.parametrize(
    ("line", "patterns"),
    [
        ("", []),
        ("refusals = []", []),
        ('refusals = ["E1004", "map::at"]', ["E1004", "map::at"]),
        (r"Refusal = 'code \d+'", [r"code \d+"]),
        ('refusals = ["不支持"]', ["不支持"]),
    ],
)
def test_patterns_are_kept(tmp_path, line, patterns):
    assert load_target(written(tmp_path, f'backend = "mine"\n{line}')).refusals == patterns


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ('"E(1"', "is not a regular expression"),
        ('"a{99999999999999999999}"', "is not a regular expression"),
        pytest.param(f'"{"(" * 5000}"', "is not a regular expression", id="nested"),
        ('""', "matches every message"),
        ('" "', "matches every message"),
        ('["E1", ".*"]', "matches every message"),
        ('"E1|"', "matches every message"),
        ('"."', "matches every message"),
        ('".+"', "matches every message"),
        (r"'\w'", "matches every message"),
        ("[1004]", "expected text"),
        ('[["E1"]]', "expected text"),
    ],
)
def test_a_bad_pattern_gets_one_line(tmp_path, value, words):
    file = written(tmp_path, f'backend = "mine"\nrefusals = {value}')
    assert_refused(command("list", "--target", file), "mine.toml: refusals", words)


def test_the_key_below_a_table_is_explained(tmp_path):
    file = written(tmp_path, 'backend = "mine"\n[[supports]]\nrefusals = "E1"')
    assert_refused(command("list", "--target", file), "belongs above the first table")


def test_a_child_adds_to_its_parents_patterns(tmp_path):
    written(tmp_path, 'backend = "mine"\nrefusals = "E1"', "parent.toml")
    child = written(tmp_path, 'extends = "parent.toml"\nrefusals = "E2"')
    assert load_target(child).refusals == ["E1", "E2"]

"""Real torchrun on two hosts, which are namespaces of this machine."""

import pytest
from jobs import hosts_in, wait_until


def summing(dtype, ranks):
    return f"reductions/all_reduce/{dtype}/SUM/ranks={ranks}"


@pytest.fixture(scope="module")
def ends(tmp_path_factory):
    """One run on two ranks a host, of which the last crashes on int8 and hangs on uint8."""
    cells = [summing("{int8,uint8,float32}", 4), "world/teardown/*", "barrier/barrier/*"]
    cells += ["objects/all_gather_object/*"]
    with hosts_in(tmp_path_factory.mktemp("hosts")) as hosts:
        selection = [f"--select={pattern}" for pattern in cells]
        hosts.torchrun(2, "--tier", "smoke", "--case-timeout", "3", *selection)
        return hosts.job.finished("alpha"), hosts.job.finished("beta")


def test_one_report_names_the_host_and_device_of_each_rank(ends):
    alpha, beta = ends
    ranks = alpha.report["environment"]["troubled"]["ranks"]
    assert [(rank["host"], rank["device"]) for rank in ranks] == [
        ("alpha", "cpu:0"),
        ("alpha", "cpu:1"),
        ("beta", "cpu:0"),
        ("beta", "cpu:1"),
    ]
    assert not beta.folder.exists()


def test_a_crash_and_a_hang_on_another_host_cost_one_cell_each(ends):
    results = ends[0].results
    failed = {name: r["outcome"] for name, r in results.items() if r["outcome"] != "pass"}
    assert failed == {summing("int8", 4): "crash", summing("uint8", 4): "hang"}
    assert "rank 3 was killed by SIGABRT" in results[summing("int8", 4)]["message"]
    assert "in stall" in results[summing("uint8", 4)]["message"]
    assert results[summing("float32", 4)]["calls"] > 0


def test_every_host_ends_with_the_verdict(ends):
    assert ends[0].report["verdict"] == "fail"
    assert all(end.status == 1 and "exitcode  : 1" in end.output for end in ends)


def test_the_output_of_distant_ranks_is_kept_and_shows_their_variables(ends):
    log = next(ends[0].folder.rglob("rank3.log")).read_text()
    assert "RANK=3 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2" in log
    assert "TORCHELASTIC_RUN_ID=None COLLCHECK_SECRET=None" in log


@pytest.fixture
def stalled(tmp_path):
    """A run that has passed a cell and is in the middle of the next."""
    with hosts_in(tmp_path) as hosts:
        cells = summing("{int32,float16,float32}", 2)
        options = ["--tier", "smoke", "--case-timeout", "500", "--select", cells]
        hosts.torchrun(1, *options, env={"COLLCHECK_HOST_TIMEOUT": "4"})
        wait_until((tmp_path / "stalled").exists)
        yield hosts


def assert_beta_is_named_and_results_are_kept(alpha):
    assert "exitcode  : 2" in alpha.output
    assert alpha.report["verdict"] == "incomplete"
    assert "lost host beta" in alpha.report["run"]["stopped"]
    assert [result["outcome"] for result in alpha.results.values()] == ["pass", *["not_run"] * 2]


def test_a_killed_host_ends_the_run(stalled):
    stalled.kill("beta")
    assert_beta_is_named_and_results_are_kept(stalled.job.finished("alpha", timeout=60))


def test_a_partition_ends_the_run_on_both_sides(stalled):
    stalled.ip("beta", "link set eth0 down")
    alpha, beta = (stalled.job.finished(name, timeout=60) for name in ("alpha", "beta"))
    assert_beta_is_named_and_results_are_kept(alpha)
    assert "host beta lost rank 0 at alpha" in beta.output
    assert "exitcode  : 2" in beta.output

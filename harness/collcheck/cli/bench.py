"""`collcheck bench`: latency and bandwidth over a sweep of sizes."""

from typing import Any

import click

from collcheck.bench.sweep import TRAFFIC
from collcheck.cli import run
from collcheck.cli._options import run_options
from collcheck.common.text import choose
from collcheck.spec.collectives import COLLECTIVE_SPELLINGS


@click.command("bench")
@click.argument("collectives", nargs=-1, metavar="[COLLECTIVE]...")
@click.option(
    "-b", "--minbytes", default="8", show_default=True, help="The smallest size, in bytes."
)
@click.option("-e", "--maxbytes", help="The largest size. Default: 32M, or 4M with --pairs.")
@click.option(
    "-f", "--stepfactor", default="2", show_default=True, help="Multiply the size by this."
)
@click.option("-n", "--iters", default="20", show_default=True, help="Timed calls for each size.")
@click.option(
    "-w", "--warmup-iters", default="5", show_default=True, help="Untimed calls before those."
)
@click.option("-d", "--datatype", default="float32", show_default=True, help="The dtype.")
@click.option("-o", "--op", default="SUM", show_default=True, help="The reduce op.")
@click.option(
    "--pairs", is_flag=True, help="Check and time every pair of ranks, at sizes -b and -e."
)
@run_options("target", "env", "ranks", "seed", "case_timeout", "out", "overwrite", "redact")
@click.pass_context
def command(context: click.Context, /, collectives: tuple[str, ...], **given: Any) -> int:
    """Measure latency and bandwidth.

    The short options and the definitions of bandwidth are those of nccl-tests. The results of the
    calls are checked too, and the exit status is 1 if one is wrong.
    """
    known = {word: name for word, name in COLLECTIVE_SPELLINGS.items() if name in TRAFFIC}
    select = [f"bench/{choose(word, known, 'collective', 'bench')}" for word in collectives]
    if given["pairs"]:
        select.append("bench/pairs")
    if given["maxbytes"] is None:
        given["maxbytes"] = "4M" if given["pairs"] else "32M"
    order = ("minbytes", "maxbytes", "stepfactor", "iters", "warmup_iters", "datatype", "op")
    sweep = ",".join(given.pop(name) for name in order)
    return int(context.invoke(run.command, **given, select=select, sweep=sweep, workers="0"))

"""The examples at the end of each `--help`: what a command line does, and the line."""

_CELL = "reductions/all_reduce/float32/SUM/ranks=2"

EXAMPLES = {
    "collcheck": {
        "See which backends can run on this machine": "doctor",
        "Take a quick look at gloo": "run --target gloo --tier smoke",
        "Qualify your own backend": "run --target mine.toml --out runs/first",
        "Run one cell again after a fix": f"run --target mine.toml --select {_CELL}",
        "See the options of a command": "run --help",
    },
    "baseline": {
        "See what would be written": "baseline runs/first --dry-run",
        "Record the failures as known defects": "baseline runs/first --defects-only --ticket BUG-7",
    },
    "bench": {
        "Time all_reduce from 1 KiB to 64 MiB": "bench all_reduce --ranks 4 -b 1K -e 64M",
        "Look for a slow link": "bench --pairs --target nccl",
    },
    "diff": {
        "Compare two runs": "diff runs/first runs/second",
        "Compare one collective with a snapshot": "diff good.toml runs/second --select all_reduce",
    },
    "doctor": {
        "Try every target": "doctor",
        "Find out why your target does not start": "doctor mine.toml",
    },
    "list": {
        "List the cells of one collective": "list --select all_reduce",
        "Count the worlds that a run starts": "list --target nccl --worlds",
    },
    "report": {
        "Show the summary of a run again": "report runs/first",
        "Write its pages to another folder": "report runs/first --out pages",
    },
    "repro": {
        "Write a script for a bug report": f"repro {_CELL} --target mine.toml",
    },
    "run": {
        "Take a quick look": "run --target gloo --tier smoke",
        "Qualify your own backend": "run --target mine.toml --out runs/first",
        "Check one collective": "run --select all_reduce",
        "Run one cell again after a fix": f"run --select {_CELL}",
        "Check SUM and AVG on bfloat16": "run --select 'reductions/*/bf16/{sum,avg}'",
        "Exit with 1 unless DDP and FSDP2 work": "run --require ddp,fsdp2",
    },
    "schema": {
        "Save the schema": "schema > report.schema.json",
    },
    "selftest": {
        "Try one fault of each kind": "selftest --quick",
        "Try one fault": "selftest --only bxor_is_bor",
    },
    "snapshot": {
        "Keep a good run for later comparisons": "snapshot runs/first --out good.toml",
    },
    "verify": {
        "Check a vendor's run": "verify runs/first",
        "Also require that DDP works": "verify runs/first --require ddp",
    },
}


def epilog(command: str) -> str:
    """A paragraph that starts with \\b is one that click does not wrap."""
    shown = (f"\b\n  # {does}\n  collcheck {line}" for does, line in EXAMPLES[command].items())
    return "\n\n".join(["Examples:", *shown])

"""How the cost of checking grows with the tensors' size and with the number of ranks."""

import time
import tracemalloc
from pathlib import Path
from unittest import mock

from calls import bare_loop, checked_loop, gloo_world

from collcheck.worker import channel

MIB = 1 << 20


def peak_memory(rank, reset=False):
    """The rank's peak resident bytes since the last reset (Linux)."""
    if reset:
        Path("/proc/self/clear_refs").write_text("5")
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def supervisor_costs(world, lengths):
    """For each call: processor seconds and bytes received; and the peak of bytes allocated."""
    received, read = 0, channel.Channel.read

    def counting(self):
        nonlocal received
        before = len(self.inbox)
        read(self)
        received += sum(len(channel.framed(each)) for each in list(self.inbox)[before:])

    start = time.process_time()
    checked_loop(world, lengths)
    seconds = time.process_time() - start
    tracemalloc.start()
    with mock.patch.object(channel.Channel, "read", counting):
        checked_loop(world, lengths)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds / len(lengths), received / len(lengths), peak


def show_supervisor(world, lengths):
    seconds, received, peak = supervisor_costs(world, lengths)
    traffic = f"{received / 1024:.0f} KiB in"
    return f"supervisor {seconds * 1e3:.1f} ms, {traffic}, {peak / MIB:.2f} MiB peak"


def by_size(world, mebibytes):
    lengths = [mebibytes * MIB // 4] * 3
    before = world.run(peak_memory, True)
    seconds = min(checked_loop(world, lengths) for _ in range(3)) / len(lengths)
    grown = max(after - start for after, start in zip(world.run(peak_memory), before, strict=True))
    bare = min(max(world.run(bare_loop, lengths)) for _ in range(3)) / len(lengths)
    print(
        f"{mebibytes:4} MiB: {seconds * 1e3 / mebibytes:.2f} ms/MiB, {seconds / bare:.1f}x bare;"
        f" rank memory {grown / mebibytes / MIB:.1f}x the tensor; {show_supervisor(world, lengths)}"
    )


if __name__ == "__main__":
    with gloo_world(3) as world:
        checked_loop(world, [5])
        for mebibytes in (4, 40, 400):
            by_size(world, mebibytes)
    for ranks in (2, 8, 32):
        with gloo_world(ranks) as world:
            checked_loop(world, [5])
            print(f"{ranks:3} ranks of 4 MiB: {show_supervisor(world, [MIB] * 4)}")

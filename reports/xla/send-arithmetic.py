# Written by `collcheck repro`.
#
# WRONG  crossings/send/data+many/ranks=2
# Backend: xla on CPU, torch 2.9.1
# Rule movement.exact: Moved data arrives in the documented place with every bit intact.
# Seen:
#   1 of 2 elements of `incoming0` differ on rank 1; the first is [0]
#              [0]       [1]
#   expected   -0.0      -1.2501039e-05
#   actual     0.0       -1.2501039e-05
#              ^ wrong
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import sys

import torch
import torch.distributed as dist

RANKS = 2
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank == 0:
        outgoing0 = torch.tensor([-0.0, -1.2501039e-05], dtype=torch.float32).to(device)
    if rank == 1:
        incoming0 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    try:
        if rank == 0:
            dist.send(outgoing0, dst=1)
        if rank == 1:
            dist.recv(incoming0, src=0)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    if rank == 0:
        expect("outgoing0", outgoing0, torch.tensor([-0.0, -1.2501039e-05],
            dtype=torch.float32))
    if rank == 1:
        expect("incoming0", incoming0, torch.tensor([-0.0, -1.2501039e-05],
            dtype=torch.float32))


def require(holds, otherwise):
    if not holds:
        sys.exit(f"rank {dist.get_rank()}: {otherwise}")


def flat(tensor):
    values = tensor.detach().to_dense().resolve_conj().resolve_neg().cpu()
    if values.dtype == torch.bool:
        values = values.view(torch.uint8)  # a copy would turn the invalid byte 2 into 1
    return values.reshape(-1).clone(memory_format=torch.contiguous_format)


def expect(name, tensor, wanted):
    """The same bits."""
    found = tensor.dtype, tensor.shape
    require(found == (wanted.dtype, wanted.shape), f"{name} is {found}")
    actual, wanted = flat(tensor), flat(wanted)
    for byte in (actual.view(torch.uint8) != wanted.view(torch.uint8)).nonzero()[:1]:
        at = int(byte) // actual.element_size()
        shown = [each[at : at + 4].tolist() for each in (actual, wanted)]
        require(False, f"from element {at}, {name} holds {shown[0]}, not {shown[1]}")


if __name__ == "__main__":
    from collcheck.repro.hosting import host

    sys.exit(host(__file__, "xla", RANKS, 1, DEADLINE))

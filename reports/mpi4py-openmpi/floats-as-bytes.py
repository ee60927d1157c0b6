# Written by `collcheck repro`.
#
# WRONG  reductions/all_reduce/float8_e4m3fn/MIN/ranks=2
# Communicator: collcheck.worker.communicators.mpi4py:Mpi4py on cpu, torch 2.13.0+cpu
# Rule reduction.exact: A reduction whose result is exact in every order gives exactly that result.
# Seen:
#   1 of 2 elements of `tensor` differ on rank 0; the first is [0]. Wrong on rank 1 too
#              [0]        [1]
#   inputs     -40, -12   144, 0.11719
#   expected   -40        0.11719
#   actual     -12        0.11719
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
        tensor = torch.tensor([-40.0, 144.0], dtype=torch.float8_e4m3fn).to(device)
    if rank == 1:
        tensor = torch.tensor([-12.0, 0.1172], dtype=torch.float8_e4m3fn).to(device)
    try:
        tensor = result_of(comm.all_reduce(tensor, "MIN"), tensor, tensor.shape)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    expect("tensor", tensor, torch.tensor([-40.0, 0.1172], dtype=torch.float8_e4m3fn))


def require(holds, otherwise):
    if not holds:
        sys.exit(f"rank {dist.get_rank()}: {otherwise}")


def result_of(returned, given, shape):
    require(torch.is_tensor(returned), f"the call returned {returned!r:.80}, and not its result")
    found = returned.shape, returned.dtype, returned.device
    wanted = torch.Size(shape), given.dtype, given.device
    require(found == wanted, f"the result is {found}, not {wanted}")
    return returned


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

    sys.exit(host(__file__, "mpi4py-openmpi", RANKS, 1, DEADLINE))

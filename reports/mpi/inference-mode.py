# Written by `collcheck repro`.
#
# ERROR  layouts/all_gather/inference_mode/all/float32/ranks=3
# Backend: mpi on cpu, torch 2.6.0+debian
# Rule refusal.clean: A rank that refuses a call leaves its tensors unchanged.
# Seen:
#   the call raised on ranks 0, 1 and left `output0` changed: RuntimeError: Inplace update to
#   inference tensor outside InferenceMode is not allowed.You can make a clone to get a normal
#   tensor before doing inplace update.See https://github.com/pytorch/rfcs/pull/17 for more details.
#            `output0`[0]
#   before   -2.8721846e+22
#   after    1.0
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import sys

import torch
import torch.distributed as dist

RANKS = 2
DEADLINE = 30  # seconds; a rank that takes longer has hung


@torch.inference_mode()
def check(rank, device, store):
    if rank == 0:
        input = torch.tensor([1.0, 2.0], dtype=torch.float32).to(device)
    if rank == 1:
        input = torch.tensor([11.0, 12.0], dtype=torch.float32).to(device)
    output0 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    output1 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    try:
        dist.all_gather([output0, output1], input)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        if rank == 0:
            expect("input", input, torch.tensor([1.0, 2.0], dtype=torch.float32))
        if rank == 1:
            expect("input", input, torch.tensor([11.0, 12.0], dtype=torch.float32))
        expect("output0", output0, torch.tensor([99.0, 99.0], dtype=torch.float32))
        expect("output1", output1, torch.tensor([99.0, 99.0], dtype=torch.float32))
        return
    if rank == 0:
        expect("input", input, torch.tensor([1.0, 2.0], dtype=torch.float32))
    if rank == 1:
        expect("input", input, torch.tensor([11.0, 12.0], dtype=torch.float32))
    expect("output0", output0, torch.tensor([1.0, 2.0], dtype=torch.float32))
    expect("output1", output1, torch.tensor([11.0, 12.0], dtype=torch.float32))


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

    sys.exit(host(__file__, "mpi", RANKS, 1, DEADLINE))

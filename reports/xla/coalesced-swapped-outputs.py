# Written by `collcheck repro`.
#
# ERROR  forms/all_gather_coalesced/many/float32/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule refusal.clean: A rank that refuses a call leaves its tensors unchanged.
# Seen:
#   the call raised on ranks 0, 1, 2 and left `output0_0` changed: RuntimeError: The size of tensor
#   a (3) must match the size of tensor b (2) at non-singleton dimension 0
#            `output0_0`[0]
#   before   1.54019e-18
#   after    1.0
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import sys

import torch
import torch.distributed as dist

RANKS = 3
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    if rank == 0:
        input0 = torch.tensor([1.0, 2.0], dtype=torch.float32).to(device)
        input1 = torch.tensor([2.0, 3.0, 4.0], dtype=torch.float32).to(device)
        input2 = torch.tensor([3.0, 4.0, 5.0, 6.0], dtype=torch.float32).to(device)
    if rank == 1:
        input0 = torch.tensor([11.0, 12.0], dtype=torch.float32).to(device)
        input1 = torch.tensor([12.0, 13.0, 14.0], dtype=torch.float32).to(device)
        input2 = torch.tensor([13.0, 14.0, 15.0, 16.0], dtype=torch.float32).to(device)
    if rank == 2:
        input0 = torch.tensor([21.0, 22.0], dtype=torch.float32).to(device)
        input1 = torch.tensor([22.0, 23.0, 24.0], dtype=torch.float32).to(device)
        input2 = torch.tensor([23.0, 24.0, 25.0, 26.0], dtype=torch.float32).to(device)
    output0_0 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    output0_1 = torch.tensor([99.0, 99.0, 99.0], dtype=torch.float32).to(device)
    output0_2 = torch.tensor([99.0, 99.0, 99.0, 99.0], dtype=torch.float32).to(device)
    output1_0 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    output1_1 = torch.tensor([99.0, 99.0, 99.0], dtype=torch.float32).to(device)
    output1_2 = torch.tensor([99.0, 99.0, 99.0, 99.0], dtype=torch.float32).to(device)
    output2_0 = torch.tensor([99.0, 99.0], dtype=torch.float32).to(device)
    output2_1 = torch.tensor([99.0, 99.0, 99.0], dtype=torch.float32).to(device)
    output2_2 = torch.tensor([99.0, 99.0, 99.0, 99.0], dtype=torch.float32).to(device)
    try:
        dist.all_gather_coalesced([[output0_0, output0_1, output0_2], [output1_0,
            output1_1, output1_2], [output2_0, output2_1, output2_2]], [input0, input1,
            input2])
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        if rank == 0:
            expect("input0", input0, torch.tensor([1.0, 2.0], dtype=torch.float32))
            expect("input1", input1, torch.tensor([2.0, 3.0, 4.0], dtype=torch.float32))
            expect("input2", input2, torch.tensor([3.0, 4.0, 5.0, 6.0],
                dtype=torch.float32))
        if rank == 1:
            expect("input0", input0, torch.tensor([11.0, 12.0], dtype=torch.float32))
            expect("input1", input1, torch.tensor([12.0, 13.0, 14.0],
                dtype=torch.float32))
            expect("input2", input2, torch.tensor([13.0, 14.0, 15.0, 16.0],
                dtype=torch.float32))
        if rank == 2:
            expect("input0", input0, torch.tensor([21.0, 22.0], dtype=torch.float32))
            expect("input1", input1, torch.tensor([22.0, 23.0, 24.0],
                dtype=torch.float32))
            expect("input2", input2, torch.tensor([23.0, 24.0, 25.0, 26.0],
                dtype=torch.float32))
        expect("output0_0", output0_0, torch.tensor([99.0, 99.0], dtype=torch.float32))
        expect("output0_1", output0_1, torch.tensor([99.0, 99.0, 99.0],
            dtype=torch.float32))
        expect("output0_2", output0_2, torch.tensor([99.0, 99.0, 99.0, 99.0],
            dtype=torch.float32))
        expect("output1_0", output1_0, torch.tensor([99.0, 99.0], dtype=torch.float32))
        expect("output1_1", output1_1, torch.tensor([99.0, 99.0, 99.0],
            dtype=torch.float32))
        expect("output1_2", output1_2, torch.tensor([99.0, 99.0, 99.0, 99.0],
            dtype=torch.float32))
        expect("output2_0", output2_0, torch.tensor([99.0, 99.0], dtype=torch.float32))
        expect("output2_1", output2_1, torch.tensor([99.0, 99.0, 99.0],
            dtype=torch.float32))
        expect("output2_2", output2_2, torch.tensor([99.0, 99.0, 99.0, 99.0],
            dtype=torch.float32))
        return
    if rank == 0:
        expect("input0", input0, torch.tensor([1.0, 2.0], dtype=torch.float32))
        expect("input1", input1, torch.tensor([2.0, 3.0, 4.0], dtype=torch.float32))
        expect("input2", input2, torch.tensor([3.0, 4.0, 5.0, 6.0],
            dtype=torch.float32))
    if rank == 1:
        expect("input0", input0, torch.tensor([11.0, 12.0], dtype=torch.float32))
        expect("input1", input1, torch.tensor([12.0, 13.0, 14.0], dtype=torch.float32))
        expect("input2", input2, torch.tensor([13.0, 14.0, 15.0, 16.0],
            dtype=torch.float32))
    if rank == 2:
        expect("input0", input0, torch.tensor([21.0, 22.0], dtype=torch.float32))
        expect("input1", input1, torch.tensor([22.0, 23.0, 24.0], dtype=torch.float32))
        expect("input2", input2, torch.tensor([23.0, 24.0, 25.0, 26.0],
            dtype=torch.float32))
    expect("output0_0", output0_0, torch.tensor([1.0, 2.0], dtype=torch.float32))
    expect("output0_1", output0_1, torch.tensor([2.0, 3.0, 4.0], dtype=torch.float32))
    expect("output0_2", output0_2, torch.tensor([3.0, 4.0, 5.0, 6.0],
        dtype=torch.float32))
    expect("output1_0", output1_0, torch.tensor([11.0, 12.0], dtype=torch.float32))
    expect("output1_1", output1_1, torch.tensor([12.0, 13.0, 14.0],
        dtype=torch.float32))
    expect("output1_2", output1_2, torch.tensor([13.0, 14.0, 15.0, 16.0],
        dtype=torch.float32))
    expect("output2_0", output2_0, torch.tensor([21.0, 22.0], dtype=torch.float32))
    expect("output2_1", output2_1, torch.tensor([22.0, 23.0, 24.0],
        dtype=torch.float32))
    expect("output2_2", output2_2, torch.tensor([23.0, 24.0, 25.0, 26.0],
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

# Written by `collcheck repro`.
#
# WRONG  sizes/scalar/reduce_scatter_single/float32/SUM/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule tensor.metadata: A tensor keeps its shape, dtype, device, strides and storage. A returned
# tensor has the documented shape, and the dtype and device of its input.
# Seen:
#   on ranks 0, 1: `output` has shape torch.Size([1]) instead of torch.Size([])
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
        input = torch.tensor([1.0, 2.0], dtype=torch.float32).to(device)
    if rank == 1:
        input = torch.tensor([11.0, 12.0], dtype=torch.float32).to(device)
    output = torch.tensor(99.0, dtype=torch.float32).to(device)
    input_traits = traits(input)
    output_traits = traits(output)
    try:
        either(dist, "reduce_scatter_single", "reduce_scatter_tensor")(output, input,
            op=dist.ReduceOp.SUM)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        return
    require(traits(input) == input_traits, f"{input_traits} became {traits(input)}")
    require(traits(output) == output_traits, f"{output_traits} became {traits(output)}")
    if rank == 0:
        expect("input", input, torch.tensor([1.0, 2.0], dtype=torch.float32))
        expect("output", output, torch.tensor(12.0, dtype=torch.float32))
    if rank == 1:
        expect("input", input, torch.tensor([11.0, 12.0], dtype=torch.float32))
        expect("output", output, torch.tensor(14.0, dtype=torch.float32))


def either(module, name, older_name):
    return getattr(module, name, None) or getattr(module, older_name)


def traits(tensor):
    return tensor.shape, tensor.dtype, tensor.device, tensor.stride(), tensor.data_ptr()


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

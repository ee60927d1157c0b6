# Written by `collcheck repro`.
#
# WRONG  groups/alternating/all_to_all_single/ranks=3
# Backend: xla on CPU, torch 2.9.1
# Rule movement.exact: Moved data arrives in the documented place with every bit intact.
# Seen:
#   40 of 48 elements of `output` differ on rank 1; the first is [0]. Wrong on rank 2 too
#              [0]              [1]
#   expected   1.7374465e-11    4.2442222e+27
#   actual     -1.5490308e+36   1.1303098e+11
#              ^ wrong          ^ wrong
#
# Run it with python. It needs collcheck, which starts this target's ranks; the rest is torch.
# It exits with 1 while the defect is there, with 0 once it is gone, and with 2 if it cannot run.
import functools
import sys

import torch
import torch.distributed as dist

RANKS = 3
ROUNDS = 20  # the failure does not come every time
DEADLINE = 30  # seconds; a rank that takes longer has hung


def check(rank, device, store):
    input_view = ((48,), (1,), 64)
    if rank == 0:
        input_base = placed(torch.cat([tiled(torch.tensor([99.0], dtype=torch.float32),
            24), tiled(torch.tensor([99.0], dtype=torch.float32), 24)]), input_view,
            tiled(torch.tensor([100.0, 90.0], dtype=torch.float32), 176)).to(device)
        input = input_base.as_strided(*input_view)
        input_around = outside(input_base, input_view)
        output_view = ((48,), (1,), 64)
        output_base = placed(torch.cat([tiled(torch.tensor([99.0], dtype=torch.float32),
            24), tiled(torch.tensor([99.0], dtype=torch.float32), 24)]), output_view,
            tiled(torch.tensor([100.0, 90.0], dtype=torch.float32), 176)).to(device)
    if rank == 1:
        input_base = placed(torch.cat([torch.tensor([1.7374465e-11, 4.2442222e+27,
            -945120260.0, -4.3454603e+20, 7.4164336e-10, 2.166672e+31, -1.0258658e+31,
            -1.9989182e-07, 1.38709345e+17, -7650037000000000.0, 1.4839521e+29,
            -1.6975676e-28, -0.5692823, -5.893684e-25, 3.804339e-20, -2.0257163e-36,
            -7.781574e+24, 5.8359532e-12, 3.5785495e-09, -97173210000000.0,
            4.2979915e-31, -2.4445542e+29, 7.0845225e+21, -0.00046009716],
            dtype=torch.float32), torch.tensor([-3.2871262e+23, 1.5935755e-09,
            -2.932908e+25, -0.012114478, -1.723337e-35, 4.119298e-08, -3.456405e+19,
            2.2261904e+33, 1.1752044e-35, 5.955781e-34, 4.641572e-10, -1.597999e+25,
            -2.1933204e-36, -5.011936e-31, -1203.9441, -2.603471e-10, 0.32424226,
            3.8608787e-29, 5.107825e-28, -393276430000000.0, 1.2654515e+22, -233740.64,
            -3.90153, -1.152328e-25], dtype=torch.float32)]), input_view,
            tiled(torch.tensor([101.0, 89.0], dtype=torch.float32), 176)).to(device)
        input = input_base.as_strided(*input_view)
        input_around = outside(input_base, input_view)
        output_view = ((48,), (1,), 64)
        output_base = placed(torch.cat([tiled(torch.tensor([99.0], dtype=torch.float32),
            24), tiled(torch.tensor([99.0], dtype=torch.float32), 24)]), output_view,
            tiled(torch.tensor([101.0, 89.0], dtype=torch.float32), 176)).to(device)
    if rank == 2:
        input_base = placed(torch.cat([torch.tensor([2.2405593e+22, 2.3911293e-30,
            -1821447700000.0, -1.1696019e-20, -608972500000.0, 5097.5386,
            -3.5898143e+27, -0.00011232685, -449.774, -0.00033378103,
            -399367030000000.0, -3.986136e+31, 3.944457e-29, -3.348157e-20,
            -6.244886e-37, 2.0832565e+37, -5.93979e-14, 1.2176498e-22, 1.1695409e-17,
            2.390279e-13, -2.6223392e-38, 7.6239065e-30, -1.06523367e+18,
            -3.8636826e-11], dtype=torch.float32), torch.tensor([-1.5255763e-18,
            2.9832757e+37, -6.985837e+34, -8.210555e+28, -6.446288e-05, 9.264725e+23,
            -1.60509e+34, 2.200085e-19, 308.62842, 2.202557e-11, -9.354439e+24,
            -7.358935e-29, 1.0354057e-28, -3.2042053e-18, 9.63021e+35, -2.333795e+18,
            3.5305028e+22, 8606759000000.0, 1.5619994e+17, -0.50415134, 1.9003166e-09,
            -3.6426026e-27, 3.8026847e+21, 1.7285153e+17], dtype=torch.float32)]),
            input_view, tiled(torch.tensor([102.0, 88.0], dtype=torch.float32),
            176)).to(device)
        input = input_base.as_strided(*input_view)
        input_around = outside(input_base, input_view)
        output_view = ((48,), (1,), 64)
        output_base = placed(torch.cat([tiled(torch.tensor([99.0], dtype=torch.float32),
            24), tiled(torch.tensor([99.0], dtype=torch.float32), 24)]), output_view,
            tiled(torch.tensor([102.0, 88.0], dtype=torch.float32), 176)).to(device)
    output = output_base.as_strided(*output_view)
    output_around = outside(output_base, output_view)
    group = subgroup((1, 2))
    try:
        dist.all_to_all_single(output, input, group=group)
        flush()
    except Exception as error:
        print(f"rank {rank}: refused, which a backend may do: {error!r}")
        expect("input_base", outside(input_base, input_view), input_around)
        expect("output_base", outside(output_base, output_view), output_around)
        return
    if rank == 0:
        expect("input", input, torch.cat([tiled(torch.tensor([99.0],
            dtype=torch.float32), 24), tiled(torch.tensor([99.0], dtype=torch.float32),
            24)]))
        expect("output", output, torch.cat([tiled(torch.tensor([99.0],
            dtype=torch.float32), 24), tiled(torch.tensor([99.0], dtype=torch.float32),
            24)]))
    if rank == 1:
        expect("input", input, torch.cat([torch.tensor([1.7374465e-11, 4.2442222e+27,
            -945120260.0, -4.3454603e+20, 7.4164336e-10, 2.166672e+31, -1.0258658e+31,
            -1.9989182e-07, 1.38709345e+17, -7650037000000000.0, 1.4839521e+29,
            -1.6975676e-28, -0.5692823, -5.893684e-25, 3.804339e-20, -2.0257163e-36,
            -7.781574e+24, 5.8359532e-12, 3.5785495e-09, -97173210000000.0,
            4.2979915e-31, -2.4445542e+29, 7.0845225e+21, -0.00046009716],
            dtype=torch.float32), torch.tensor([-3.2871262e+23, 1.5935755e-09,
            -2.932908e+25, -0.012114478, -1.723337e-35, 4.119298e-08, -3.456405e+19,
            2.2261904e+33, 1.1752044e-35, 5.955781e-34, 4.641572e-10, -1.597999e+25,
            -2.1933204e-36, -5.011936e-31, -1203.9441, -2.603471e-10, 0.32424226,
            3.8608787e-29, 5.107825e-28, -393276430000000.0, 1.2654515e+22, -233740.64,
            -3.90153, -1.152328e-25], dtype=torch.float32)]))
        expect("output", output, torch.cat([torch.tensor([1.7374465e-11, 4.2442222e+27,
            -945120260.0, -4.3454603e+20, 7.4164336e-10, 2.166672e+31, -1.0258658e+31,
            -1.9989182e-07, 1.38709345e+17, -7650037000000000.0, 1.4839521e+29,
            -1.6975676e-28, -0.5692823, -5.893684e-25, 3.804339e-20, -2.0257163e-36,
            -7.781574e+24, 5.8359532e-12, 3.5785495e-09, -97173210000000.0,
            4.2979915e-31, -2.4445542e+29, 7.0845225e+21, -0.00046009716],
            dtype=torch.float32), torch.tensor([2.2405593e+22, 2.3911293e-30,
            -1821447700000.0, -1.1696019e-20, -608972500000.0, 5097.5386,
            -3.5898143e+27, -0.00011232685, -449.774, -0.00033378103,
            -399367030000000.0, -3.986136e+31, 3.944457e-29, -3.348157e-20,
            -6.244886e-37, 2.0832565e+37, -5.93979e-14, 1.2176498e-22, 1.1695409e-17,
            2.390279e-13, -2.6223392e-38, 7.6239065e-30, -1.06523367e+18,
            -3.8636826e-11], dtype=torch.float32)]))
    if rank == 2:
        expect("input", input, torch.cat([torch.tensor([2.2405593e+22, 2.3911293e-30,
            -1821447700000.0, -1.1696019e-20, -608972500000.0, 5097.5386,
            -3.5898143e+27, -0.00011232685, -449.774, -0.00033378103,
            -399367030000000.0, -3.986136e+31, 3.944457e-29, -3.348157e-20,
            -6.244886e-37, 2.0832565e+37, -5.93979e-14, 1.2176498e-22, 1.1695409e-17,
            2.390279e-13, -2.6223392e-38, 7.6239065e-30, -1.06523367e+18,
            -3.8636826e-11], dtype=torch.float32), torch.tensor([-1.5255763e-18,
            2.9832757e+37, -6.985837e+34, -8.210555e+28, -6.446288e-05, 9.264725e+23,
            -1.60509e+34, 2.200085e-19, 308.62842, 2.202557e-11, -9.354439e+24,
            -7.358935e-29, 1.0354057e-28, -3.2042053e-18, 9.63021e+35, -2.333795e+18,
            3.5305028e+22, 8606759000000.0, 1.5619994e+17, -0.50415134, 1.9003166e-09,
            -3.6426026e-27, 3.8026847e+21, 1.7285153e+17], dtype=torch.float32)]))
        expect("output", output, torch.cat([torch.tensor([-3.2871262e+23, 1.5935755e-09,
            -2.932908e+25, -0.012114478, -1.723337e-35, 4.119298e-08, -3.456405e+19,
            2.2261904e+33, 1.1752044e-35, 5.955781e-34, 4.641572e-10, -1.597999e+25,
            -2.1933204e-36, -5.011936e-31, -1203.9441, -2.603471e-10, 0.32424226,
            3.8608787e-29, 5.107825e-28, -393276430000000.0, 1.2654515e+22, -233740.64,
            -3.90153, -1.152328e-25], dtype=torch.float32),
            torch.tensor([-1.5255763e-18, 2.9832757e+37, -6.985837e+34, -8.210555e+28,
            -6.446288e-05, 9.264725e+23, -1.60509e+34, 2.200085e-19, 308.62842,
            2.202557e-11, -9.354439e+24, -7.358935e-29, 1.0354057e-28, -3.2042053e-18,
            9.63021e+35, -2.333795e+18, 3.5305028e+22, 8606759000000.0, 1.5619994e+17,
            -0.50415134, 1.9003166e-09, -3.6426026e-27, 3.8026847e+21, 1.7285153e+17],
            dtype=torch.float32)]))
    expect("input_base", outside(input_base, input_view), input_around)
    expect("output_base", outside(output_base, output_view), output_around)


def tiled(block, count):
    return block.repeat(count // len(block) + 1)[:count].clone()


def placed(values, view, base):
    """The buffer `base`, with the values where a view (shape, strides, offset) sees them."""
    seen = base.as_strided(*view)
    once = tuple(slice(None if stride else 1) for stride in view[1])
    seen[once].copy_(values[once])
    return base


def outside(base, view):
    """A copy of the buffer with the view's own elements zeroed."""
    copy = base.cpu().clone()
    copy.as_strided(*view).zero_()
    return copy


@functools.cache
def subgroup(members):
    order = {} if list(members) == sorted(members) else {"sort_ranks": False}
    return dist.new_group(list(members), **order)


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

    sys.exit(host(__file__, "xla", RANKS, ROUNDS, DEADLINE))

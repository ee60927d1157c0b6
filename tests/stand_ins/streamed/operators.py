"""The operators of SyncBatchNorm, which torch has for accelerators only, on host tensors."""

import torch

aten = torch.ops.aten


def _other_dims(tensor):
    return [0, *range(2, tensor.dim())]


def _by_channel(values, like):
    return values.view(1, -1, *[1] * (like.dim() - 2))


def _stats(input, eps):
    variance, mean = torch.var_mean(input, _other_dims(input), correction=0)
    return mean, (variance + eps).rsqrt()


def _gather_stats(input, means, invstds, running_mean, running_var, momentum, eps, counts):
    total = counts.sum()
    weights = counts[:, None] / total
    mean = (weights * means).sum(0)
    variance = (weights * (invstds**-2 - eps + (means - mean) ** 2)).sum(0)
    if running_mean is not None:
        running_mean.lerp_(mean, momentum)
        running_var.lerp_(variance * total / (total - 1), momentum)
    return mean, (variance + eps).rsqrt()


def _normalize(input, weight, bias, mean, invstd, eps):
    scale = invstd if weight is None else invstd * weight
    output = (input - _by_channel(mean, input)) * _by_channel(scale, input)
    return output if bias is None else output + _by_channel(bias, input)


def _backward_sums(grad, input, mean, invstd, weight, *wanted):
    dims = _other_dims(input)
    total, centered = grad.sum(dims), (grad * (input - _by_channel(mean, input))).sum(dims)
    return total, centered, centered * invstd, total.clone()


def _backward(grad, input, mean, invstd, weight, total, centered, counts):
    slope = _by_channel(invstd**2 * centered / counts.sum(), input)
    result = grad - _by_channel(total / counts.sum(), input)
    result -= (input - _by_channel(mean, input)) * slope
    return result * _by_channel(invstd if weight is None else invstd * weight, input)


OPERATORS = {
    aten.batch_norm_stats.default: _stats,
    aten.batch_norm_gather_stats_with_counts.default: _gather_stats,
    aten.batch_norm_elemt.default: _normalize,
    aten.batch_norm_backward_reduce.default: _backward_sums,
    aten.batch_norm_backward_elemt.default: _backward,
}

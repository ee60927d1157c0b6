"""Stand-in communicators, made of calls in the side group."""

import time

import torch
import torch.distributed as dist

DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int32, torch.int64)
DECLINED_LENGTH = 34  # by all_to_all, without a word of why
OPS = {"SUM": torch.add, "MAX": torch.maximum}


def dense(tensor):
    if tensor.dtype not in DTYPES:
        raise NotImplementedError(f"no kernel for {tensor.dtype}")
    return tensor.detach().resolve_neg().clone(memory_format=torch.contiguous_format)


def gathered(tensor):
    parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, tensor)
    return parts


def quantized(tensor):
    """As int8 values and their scale."""
    scale = tensor.double().abs().max() / 127 if tensor.numel() else torch.tensor(0.0).double()
    return (tensor.double() / (scale or 1)).round().to(torch.int8), scale


class Whole:
    """Every method, all of them right. float16 is lossy in all_reduce and all_gather."""

    def __init__(self, context):
        self.rank, self.size = context.rank, context.size
        assert len(set(context.ports)) == context.size
        assert all(each.tolist() == context.ports for each in gathered(torch.tensor(context.ports)))
        assert not any(context.folder.iterdir())
        dist.barrier(context.group)
        (context.folder / str(self.rank)).touch()
        dist.barrier(context.group)
        assert len(list(context.folder.iterdir())) == context.size

    def versions(self):
        return {"stand_in": "1.0"}

    def parts(self, tensor):
        """Every rank's tensor."""
        if tensor.dtype != torch.float16:
            return gathered(dense(tensor))
        values, scale = quantized(dense(tensor))
        return [each * by for each, by in zip(gathered(values), gathered(scale), strict=True)]

    def reduced(self, tensor, op, parts_of):
        if op not in OPS:
            raise NotImplementedError(f"no {op}")
        result, *others = parts_of(tensor)
        for part in others:
            result = OPS[op](result, part)
        return result.to(tensor.dtype)

    def exactly_reduced(self, tensor, op):
        return self.reduced(tensor, op, lambda each: gathered(dense(each)))

    def all_reduce(self, tensor, op):
        return self.reduced(tensor, op, self.parts)

    def all_gather(self, tensor):
        return torch.cat(self.parts(tensor)).to(tensor.dtype)

    def reduce_scatter(self, tensor, op):
        """It works in its input where it can."""
        whole = self.exactly_reduced(tensor, op)
        if tensor.is_contiguous() and not tensor.requires_grad:
            whole = tensor.copy_(whole)
        return whole.tensor_split(self.size)[self.rank]

    def all_to_all(self, tensor):
        if tensor.numel() == DECLINED_LENGTH * self.size:
            raise NotImplementedError
        parts = gathered(dense(tensor))
        return torch.cat([part.tensor_split(self.size)[self.rank] for part in parts])

    def broadcast(self, tensor, src):
        result = gathered(dense(tensor))[src]
        return (
            tensor.copy_(result) if tensor.is_contiguous() and not tensor.requires_grad else result
        )

    def reduce(self, tensor, dst, op):
        result = self.exactly_reduced(tensor, op)
        return result if self.rank == dst else None

    def send(self, tensor, dst):
        dist.send(dense(tensor), dst)

    def recv(self, tensor, src):
        result = dense(tensor)
        dist.recv(result, src)
        return result

    def barrier(self):
        dist.barrier()


class Narrow:
    """Like an inference engine's kernel: SUM of 16-bit floats, in whole vectors."""

    def __init__(self, context):
        pass

    def all_reduce(self, tensor, op):
        assert 64 <= tensor.nbytes <= 1 << 18
        assert tensor.nbytes % 16 == 0
        if op != "SUM" or tensor.dtype not in (torch.float16, torch.bfloat16):
            raise NotImplementedError("only SUM of float16 and bfloat16")
        return torch.stack(gathered(dense(tensor))).double().sum(0).to(tensor.dtype)


class SwitchedOff:
    """It takes only the calls that need no peer."""

    def __init__(self, context):
        self.size = context.size

    def all_reduce(self, tensor, op):
        if op != "SUM" or (self.size > 1 and tensor.numel()):
            raise NotImplementedError("disabled")
        return tensor


class Faulty(Whole):
    """Each dtype of all_reduce has a defect of its own, and so have some other methods."""

    last_scales = None

    def all_reduce(self, tensor, op):
        if op != "SUM":
            raise NotImplementedError("only SUM")
        if tensor.is_floating_point():
            return self.int8_all_reduce(tensor)
        total = sum(gathered(tensor.long().contiguous())).to(tensor.dtype)
        if tensor.dtype == torch.int8:
            return total + 1
        if tensor.dtype == torch.int16 and tensor.storage_offset():
            tensor.as_strided((1,), (1,), tensor.storage_offset() - 1).add_(1)
        if tensor.dtype == torch.int32:
            tensor.zero_()
        if tensor.dtype == torch.int64:
            tensor.copy_(total)
            return None
        if tensor.dtype == torch.uint8 and self.rank == 0:
            time.sleep(600)
        return total

    def int8_all_reduce(self, tensor):
        values, scale = quantized(dense(tensor))
        parts, scales = gathered(values), gathered(scale)
        if tensor.dtype == torch.float32:  # drops a rank
            parts[-1].zero_()
        if tensor.dtype == torch.float64:  # uses a stale scale
            scales, self.last_scales = self.last_scales or scales, scales
        total = sum(each * by for each, by in zip(parts, scales, strict=True)).to(tensor.dtype)
        if tensor.dtype == torch.bfloat16 and (tail := tensor.numel() % 32):  # skips a tail
            total.view(-1)[-tail:] = tensor.reshape(-1)[-tail:]
        return total

    def all_gather(self, tensor):
        return torch.stack(gathered(dense(tensor)))

    def broadcast(self, tensor, src):
        result = super().broadcast(tensor, src)
        return result.to("meta") if tensor.is_floating_point() else result.to_sparse()

    def barrier(self):
        pass

    def close(self):
        raise KeyError("buffer")

"""DistributedDataParallel, a user's subclass of it, and DataParallel."""

import os
import re
from dataclasses import replace

from collcheck.ranks.functions import Replies
from collcheck.spec.cells import Cell, cells
from collcheck.spec.training import Diary, Plan
from collcheck.world import CellWorld

from .replicas import VARIANTS, judge, plan_for

_STOCK = "torch.nn.parallel:DistributedDataParallel"
# All replicas are alike, so these complaints mean that their descriptions arrived damaged.
_DAMAGE = re.compile("expects same model|appears not to match")


def train(rank: int, wrapper: str, folder: str, plan: Plan) -> Diary:
    from collcheck.worker import replica, values

    return replica.train(values.users(wrapper, folder), plan)


def trained(world: CellWorld, wrapper: str, plan: Plan) -> Replies:
    world.preload("torch._dynamo")  # the wrapper imports it, which takes seconds
    replies = world.replies(train, wrapper, os.getcwd(), plan)
    if replies.raised:
        world.discard()
    return replies


def plan_of(world: CellWorld, cell: Cell) -> Plan:
    if cell["variant"] == "device_ids" and world.devices[0] == "cpu":
        world.skip("unsupported", "a module on the CPU takes no device_ids")
    return plan_for(cell["variant"], cell.ranks, world.settings.seed)


def stock_diaries(world: CellWorld, plan: Plan) -> list[Diary]:
    replies = trained(world, _STOCK, plan)
    for rank, raised in replies.raised.items():
        if _DAMAGE.search(raised.summary):
            world.fail("wrong", "ddp.construction", f"rank {rank} raised {raised.summary}")
    if replies.raised:
        world.refuse(replies.raised)
    return list(replies.values.values())


def is_covered(cell: Cell) -> bool:
    return cell.is_main_size or cell["variant"] == "plain" or cell.tier.name == "full"


@cells("training/ddp", where=is_covered, variant=VARIANTS)
def test_replicas_train_as_one_process_would(world: CellWorld, cell: Cell) -> None:
    plan = plan_of(world, cell)
    judge(world, plan, stock_diaries(world, plan))


@cells("user/ddp_wrapper", option="ddp_wrapper", where=is_covered, variant=VARIANTS)
def test_the_users_wrapper_trains_as_one_process_would(world: CellWorld, cell: Cell) -> None:
    plan = plan_of(world, cell)
    replies = trained(world, world.settings.ddp_wrapper or "", plan)
    world.discard()  # whatever the user's module did to the ranks ends with this cell
    for rank, raised in replies.raised.items():
        if raised.is_missing_api:
            world.refuse(replies.raised)
        stock_diaries(world, plan)  # the wrapper is not to blame for what the target refuses
        world.fail("error", "user.runs", f"rank {rank} raised {raised.summary}\n{raised.traceback}")
    judge(world, plan, list(replies.values.values()))


def train_alone(rank: int, plan: Plan) -> Diary | None:
    import torch

    from collcheck.worker import replica

    return replica.train(torch.nn.DataParallel, plan) if rank == 0 else None


@cells("training/data_parallel", where=lambda cell: cell.is_main_size, devices=[1, 2])
def test_one_process_on_several_devices(world: CellWorld, cell: Cell) -> None:
    if len(set(world.devices)) < cell["devices"]:
        world.skip("unsupported", "DataParallel needs two accelerators to split a batch")
    plan = replace(plan_for("plain", 1, world.settings.seed), devices=cell["devices"])
    judge(world, plan, world.attempt(train_alone, plan)[:1])

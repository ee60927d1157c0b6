"""Explanations in which a backend reads or writes a tensor's buffer at the wrong addresses."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from collcheck.oracle.diagnosis.arithmetic import scale_of
from collcheck.oracle.diagnosis.orders import reductions
from collcheck.oracle.diagnosis.scene import Fit, Scene
from collcheck.oracle.storage import Storage
from collcheck.spec.calls import KEPT, REDUCED, UNSPECIFIED
from collcheck.spec.dtypes import Array
from collcheck.spec.layouts import LAYOUTS
from collcheck.spec.records import Folded

LARGEST_BYTES = 2 << 20  # the whole call is played through, in full
Addresses = Callable[[Storage], Array]
Place = tuple[int, int]  # a rank and one of its operands


def strides_ignored(scene: Scene) -> Iterator[Fit]:
    if scene.trial.case.layout != "contiguous" and (name := _explains(scene, _packed)):
        sentence = f"identical to ignoring the strides of `{name}`, as if it were contiguous"
        yield Fit("strides_ignored", sentence)


def offset_ignored(scene: Scene) -> Iterator[Fit]:
    if name := _explains(scene, _from_the_start):
        sentence = f"identical to ignoring the storage offset of `{name}`, as if it were 0"
        yield Fit("offset_ignored", sentence)


def _packed(storage: Storage) -> Array:
    return np.arange(storage.count) + storage.geometry.offset


def _from_the_start(storage: Storage) -> Array:
    return storage.positions() - storage.geometry.offset


def _explains(scene: Scene, mistaken: Addresses) -> str | None:
    """The name of a misaddressed tensor, if that reproduces every spoilt one and its buffer."""
    trial, layout = scene.trial, LAYOUTS[scene.trial.case.layout]
    if trial.total_bytes > LARGEST_BYTES or layout.lazy_bit or trial.case.layout == "sparse_coo":
        return None
    replay = _Replay(scene, mistaken)
    spoilt = {(sighting.rank, sighting.operand) for sighting in scene.results}
    for place, storage in replay.storages.items():
        has_strays = scene.records[place[0]].seen[place[1]].around != storage.plan.guard
        if has_strays and not replay.is_scratch(place):
            spoilt.add(place)
    if not spoilt or not replay.misaddressed:
        return None
    right = Storage.positions
    if replay.reproduces(min(spoilt), right, right):
        return None  # the arithmetic alone gives these bits
    ways = [(mistaken, right), (right, mistaken), (mistaken, mistaken)]
    blamed: list[tuple[int, int]] = []
    for place in sorted(spoilt):
        way = next((way for way in ways if replay.reproduces(place, *way)), None)
        if way is None:
            return None
        is_written_wrongly = way[1] is mistaken and place in replay.misaddressed
        blamed += [place] if is_written_wrongly else filter(replay.is_given, replay.misaddressed)
    return replay.storages[blamed[0]].plan.name if blamed else None


class _Replay:
    def __init__(self, scene: Scene, mistaken: Addresses) -> None:
        self._scene, self._trial = scene, scene.trial
        self.storages = {
            (rank, index): Storage(plan, scene.trial.dtype)
            for rank in scene.trial.members
            for index, plan in enumerate(scene.trial.steps[rank].tensors)
        }
        self.misaddressed = [
            place
            for place, storage in self.storages.items()
            if (mistaken(storage) != storage.positions()).any()
        ]
        self._sent = {reads: self._read(reads) for reads in (mistaken, Storage.positions)}

    def is_scratch(self, place: Place) -> bool:
        return self._trial.calls[place[0]].operands[place[1]].pieces[0].origin == UNSPECIFIED

    def is_given(self, place: Place) -> bool:
        return any(piece.given for piece in self._trial.calls[place[0]].operands[place[1]].pieces)

    def reproduces(self, place: Place, reads: Addresses, writes: Addresses) -> bool:
        storage, seen = self.storages[place], self._scene.records[place[0]].seen[place[1]]
        if not seen.pieces or any(isinstance(p, Folded) and p.is_cut for p in seen.pieces):
            return False
        strays, written = storage.strays(seen), writes(storage)
        positions = np.concatenate([storage.positions(), strays.positions])
        actual = np.concatenate([storage.values(seen.pieces), strays.values])
        before = storage.before()
        if strays.is_complete and storage.plan.guard:
            quiet = np.setdiff1d(written, positions)
            positions, actual = np.append(positions, quiet), np.append(actual, before[quiet])
        if written.max(initial=0) >= len(before):
            return False
        found = np.zeros(len(actual), bool)
        for result in self._results(place, reads):
            after = before.copy()
            after[written] = result
            found |= self._scene.alike(actual, after[positions])
        return bool(found.all())

    def _read(self, reads: Addresses) -> dict[tuple[int, int], Array]:
        """What each member would send for each slot."""
        sent = {}
        for (rank, index), storage in self.storages.items():
            pieces = self._trial.calls[rank].operands[index].pieces
            values = storage.before().take(reads(storage), mode="clip")
            parts = np.split(values, np.cumsum([piece.size for piece in pieces])[:-1])
            for piece, part in zip(pieces, parts, strict=True):
                if piece.given:
                    sent[self._trial.members.index(rank), piece.slot] = part
        return sent

    def _results(self, place: Place, reads: Addresses) -> Iterator[Array]:
        """What the call would write to an operand, for each order of reduction."""
        trial, sent, op = self._trial, self._sent[reads], self._trial.case.op
        me, choices = trial.members.index(place[0]), []
        for piece in trial.calls[place[0]].operands[place[1]].pieces:
            if piece.origin == REDUCED and op:
                rows = np.stack([sent[member, piece.slot] for member in range(len(trial.members))])
                choices.append(list(reductions(rows, trial.dtype, op, scale_of(trial, op))))
            else:
                origin = me if piece.origin in (KEPT, UNSPECIFIED) else piece.origin
                choices.append([sent[origin, piece.slot]])
        return map(np.concatenate, itertools.product(*choices))

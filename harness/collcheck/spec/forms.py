"""The forms of a call: what its tensors are to each other, or who sends to whom."""

from typing import NamedTuple


class Form(NamedTuple):
    description: str
    is_uneven: bool = False  # the members' shares have different numbers of rows
    has_views: bool = False  # some tensors are rows of another
    keeps_dims: bool = True  # every tensor has the case's number of dimensions
    needs_tags: bool = False
    takes_any_message: bool = False  # so it must end before the next call starts


FORMS = {
    "plain": Form("Every rank passes separate tensors of the same shape."),
    "uneven": Form("The ranks' parts have different numbers of rows.", is_uneven=True),
    "idle": Form("As `uneven`, and one rank's part is empty.", is_uneven=True),
    "sink": Form("As `uneven`, and one rank receives but sends nothing.", is_uneven=True),
    "stacked": Form("The parts are stacked along a new first dimension.", keeps_dims=False),
    "aliased": Form("A rank's own part is both an input and an output.", has_views=True),
    "chunks": Form("The tensors of a call are chunks of one buffer.", has_views=True),
    "adjacent": Form("Three calls run at once, each on a third of one buffer.", has_views=True),
    "repeated": Form("The same tensor is sent to every peer."),
    "many": Form("One coalesced call has 70 tensors.", keeps_dims=False),
    "ring": Form("Each rank sends to the next rank."),
    "ordered": Form("Three messages go to one peer, and must arrive in order."),
    "tagged": Form("Three messages go to one peer, and are matched by tag.", needs_tags=True),
    "fan_in": Form("Every other rank sends to the root."),
    "any_source": Form("The receiver names no sender.", takes_any_message=True),
    "own": Form("Each rank sends two messages to itself."),
}

"""The cells that need a new world, or use one up. A world can take half a minute to start.

The checks restart their worlds themselves. This table lets a run order its cells so that it needs
few worlds, and say beforehand how many.
"""

# They make the first call of a world, in the main world size.
NEED_A_NEW_WORLD = [
    "barrier/{barrier,monitored_barrier}/sync",
    "groups/first",
    "groups/barrier/barrier/sync",
    "state/unused",
]

# Nothing can run in their world afterwards.
END_THEIR_WORLD = [
    "behaviours/bad_arguments",
    "groups/destroyed",
    "objects/*/{unpicklable,huge}",
    "peers",
    "state/{teardown,unused}",
    "timeouts/{world,wait}",
    "topologies/drawn/ranks={[5-9],??*}",
    "user/{object_gather,ddp_wrapper}",
    "world/teardown",
]

# They leave groups behind, perhaps broken ones, that other cells must not meet. While the world
# itself still works, they can run one after another in it. This list goes before the one above.
SHARE_A_USED_WORLD = [
    "coalescing/after",
    "groups/made_by",
    "groups/barrier/barrier/sync",
    "lifetimes/destroyed",
    "peers/absent",
    "timeouts/{group,first,later,call,longer}",
]

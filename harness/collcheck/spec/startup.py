"""What it cost to start worlds."""

import msgspec


class Startup(msgspec.Struct, frozen=True):
    worlds: int = 0
    groups: int = 0  # besides the worlds' own
    seconds: float = 0  # to start the worlds and to warm them up
    retries: int = 0  # warm-ups, and cells in a shared world, that failed and got a new world

    def __add__(self, other: "Startup") -> "Startup":
        seconds = round(self.seconds + other.seconds, 4)
        worlds, groups = self.worlds + other.worlds, self.groups + other.groups
        return Startup(worlds, groups, seconds, self.retries + other.retries)

"""What it cost to start worlds."""

import msgspec


class Startup(msgspec.Struct, frozen=True):
    worlds: int = 0
    groups: int = 0  # besides the worlds' own
    seconds: float = 0  # to start the worlds and to warm them up

    def __add__(self, other: "Startup") -> "Startup":
        seconds = round(self.seconds + other.seconds, 4)
        return Startup(self.worlds + other.worlds, self.groups + other.groups, seconds)

"""The GPU's clock, which only an all-reduce moves."""

milliseconds = 0.0


def set_device(index: int) -> None:
    pass


class Event:
    def __init__(self, enable_timing: bool = False) -> None:
        self.is_timed, self.is_complete = enable_timing, False

    def record(self) -> None:
        self.at = milliseconds

    def synchronize(self) -> None:
        self.is_complete = True

    def elapsed_time(self, end: "Event") -> float:
        if not (self.is_timed and end.is_timed and end.is_complete):
            raise RuntimeError("the events must be timed, and complete")
        return end.at - self.at

"""The order in which waiting photos are taken up."""

from collections import OrderedDict, deque
from collections.abc import Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class Lanes(Generic[T]):
    """Calls of about one size share a lane, in order of arrival. Lanes take turns, an item each.

    So a shopper's query does not wait behind an import, and calls that are alike end one by one,
    where taking turns would make all of them late.
    """

    def __init__(self) -> None:
        self._lanes: OrderedDict[int, deque[T]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def add(self, call: Sequence[T]) -> None:
        if call:
            self._lanes.setdefault(_lane(len(call)), deque()).extend(call)

    def take(self) -> T:
        number, lane = next(iter(self._lanes.items()))
        if len(lane) > 1:
            self._lanes.move_to_end(number)
        else:
            del self._lanes[number]
        return lane.popleft()

    def ahead_of(self, count: int) -> int:
        """The items in the lane that a call of `count` would join."""
        return len(self._lanes.get(_lane(count), ()))

    def turns_for(self, count: int) -> int:
        """The items taken until a call of `count` has had its last, if no more calls come."""
        own = self.ahead_of(count) + count
        others = (lane for number, lane in self._lanes.items() if number != _lane(count))
        return own + sum(min(len(lane), own) for lane in others)


def _lane(count: int) -> int:
    return count.bit_length()

"""The base of everything that is saved in a model file, and lists of records that are made late."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct

_FEW_ITEMS = 1000


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """Plain data that cannot change.

    A field that this version does not know is refused on loading. It could alter what the model
    predicts, so passing over it could give a wrong number.
    """


class Deferred(Sequence[Any]):
    """A stand-in for a tuple or a list, which is made when one of its items is first wanted.

    A model of an array may have a million columns, and a record for each would cost more than the
    fit. `make` must not hold any of the table's rows. `Fit.whole` leaves none in a record's fields.
    """

    def __init__(self, length: int, make: Callable[[], Any]) -> None:
        self._length = length
        self._make = make
        self._made: Any = None

    @property
    def made(self) -> Any:
        """The tuple or the list itself."""
        if self._made is None:
            self._made = self._make()
        return self._made

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self.made[index]

    def __iter__(self) -> Iterator[Any]:
        items: Iterator[Any] = iter(self.made)
        return items

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.made), (self.made,)


def deferred(length: int, make: Callable[[], Any]) -> Any:
    """A `Deferred` for many items, typed as what it stands in for. A few are made at once."""
    return Deferred(length, make) if length > _FEW_ITEMS else make()


def made(items: Any) -> Any:
    """The tuple or the list itself, where it may be `Deferred`."""
    return items.made if isinstance(items, Deferred) else items

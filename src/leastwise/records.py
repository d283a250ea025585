"""The base of everything that is saved in a model file."""

from msgspec import Struct


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """Plain data that cannot change.

    A field that this version does not know is refused on loading. It could alter what the model
    predicts, so passing over it could give a wrong number.
    """

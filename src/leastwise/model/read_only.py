"""The mapping that `Model.coef` and `Model.stderr` give."""

from typing import Any, NoReturn


class ReadOnly(dict[str, float]):
    """A dict that cannot be changed. Unlike a mapping proxy, it can be pickled."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("A model's figures cannot be changed. Copy them with dict(...).")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type["ReadOnly"], tuple[dict[str, float]]]:
        return ReadOnly, (dict(self),)

"""A cache of parsed blocks for the later passes of a fit, so that a file is parsed once.

The first blocks stay in memory, and the rest go to temporary files that have no name, and so cannot
be left behind. Where there is no room, a part is simply parsed again.
"""

from __future__ import annotations

import secrets
import shutil
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from leastwise import limits
from leastwise.errors import DataError
from leastwise.tables.table import Block, Labels, Part, Request
from leastwise.temporary import Pickled, TemporaryFile, pickled, temporary_folder

T = TypeVar("T")

MEMORY_BYTES = 24 << 20
_SHARE_OF_FREE_SPACE = 0.5
_MOST_ON_A_WORKER = 4  # caches, in case a client went away without releasing its own


class BlockCache:
    """A cache of the blocks of one request. On Dask, each worker keeps one under the `token`."""

    def __init__(self, spills: bool, token: str | None = None) -> None:
        self.spills = spills
        self._token = token
        self._parts: dict[Hashable, list[Any]] = {}
        self._files: dict[int, TemporaryFile] = {}  # one a thread, so that none waits to write
        self._lock = threading.Lock()
        self._memory_left = MEMORY_BYTES
        self._disk_left: int | None = None

    @property
    def token(self) -> str:
        with self._lock:
            self._token = self._token or secrets.token_hex(8)
            return self._token

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_this_worker, (self.spills, self.token)

    def blocks(self, part: Part, request: Request) -> Iterator[Block]:
        """The blocks of a part, from the cache if it has them, and else from `part.blocks`."""
        return self.remember(part, "blocks", lambda: part.blocks(request), _bare)

    def remember(
        self,
        part: Part,
        kind: str,
        make: Callable[[], Iterator[T]],
        to_keep: Callable[[T], tuple[T, int]],
    ) -> Iterator[T]:
        """The items that `make` gives for a part, which are kept once all have been read.

        `to_keep` gives an item without what later passes do not need, and its size in bytes.
        """
        if (identity := part.identity()) is None:
            yield from make()
        elif (key := (kind, identity)) in self._parts:
            part.check_unchanged()
            for each in self._parts[key]:
                yield each.load() if isinstance(each, Pickled) else each
        else:
            kept = []
            for item in make():
                kept.append(self._keep(*to_keep(item)))
                yield item
            if all(each is not None for each in kept):
                self._parts[key] = kept

    def close(self) -> None:
        """A step that gives back the cache's memory and disk space."""
        self._parts = {}
        self._memory_left = 0
        self._disk_left = 0
        for file in self._files.values():
            file.close()

    def _keep(self, item: Any, size: int) -> Any:
        """The item itself, or its place on disk; None without room."""
        with self._lock:
            if size <= self._memory_left:
                self._memory_left -= size
                return item
            if not self.spills or size > self._room():
                return None
            self._disk_left = self._room() - size
        try:
            return self._write(item)
        except DataError:  # the disk is full, or the cache was closed
            self._disk_left = 0
            return None

    def _room(self) -> int:
        if self._disk_left is None:
            self._disk_left = 0
            with suppress(OSError):
                free = shutil.disk_usage(temporary_folder()).free
                self._disk_left = min(int(_SHARE_OF_FREE_SPACE * free), limits.CACHE_BYTES.most)
        return self._disk_left

    def _write(self, item: Any) -> Pickled:
        file = self._files.setdefault(threading.get_ident(), TemporaryFile())
        return pickled(item, file, "the parsed rows")


def _bare(block: Block) -> tuple[Block, int]:
    """A block without what only a first pass needs, and an estimate of its size in bytes."""
    coded = sum(isinstance(column, Labels) for column in block.columns.values())
    row_bytes = 8 * (len(block.columns) - block.borrowed) - 4 * coded
    row_bytes += 8 * len(block.utc_offsets)
    return replace(block, original=None, lines=None), row_bytes * block.size


_WORKER_CACHES: OrderedDict[str, BlockCache] = OrderedDict()
_WORKER_LOCK = threading.Lock()


def _on_this_worker(spills: bool, token: str) -> BlockCache:
    with _WORKER_LOCK:
        cache = _WORKER_CACHES.setdefault(token, BlockCache(spills, token))
        _WORKER_CACHES.move_to_end(token)
        if len(_WORKER_CACHES) > _MOST_ON_A_WORKER:
            _WORKER_CACHES.popitem(last=False)  # its files close once no task is using it
    return cache


def release_on_worker(token: str) -> None:
    """A step that closes a worker's cache for a job that has ended."""
    with _WORKER_LOCK:
        if (cache := _WORKER_CACHES.pop(token, None)) is not None:
            cache.close()

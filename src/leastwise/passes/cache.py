"""Keeps parsed blocks for the later passes of a fit, so that a file is parsed once.

The first blocks stay in memory, and the rest go to temporary files that have no name, and so
cannot be left behind. Where there is no room, a part is simply parsed again.
"""

from __future__ import annotations

import pickle
import secrets
import shutil
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np

from leastwise import limits
from leastwise.tables.table import Block, Part, Request

MEMORY_BYTES = 24 << 20
_SHARE_OF_FREE_SPACE = 0.5
_MOST_ON_A_WORKER = 4  # caches, in case a client went away without releasing its own


class _File(NamedTuple):
    handle: IO[bytes]
    lock: threading.Lock


class _OnDisk(NamedTuple):
    file: _File
    offset: int
    sizes: list[int]  # of the pickle, and then of each of its arrays


class BlockCache:
    """The blocks of one request. On Dask, each worker keeps a cache of its own under the token."""

    def __init__(self, spills: bool, token: str | None = None) -> None:
        self.spills, self.token = spills, token or secrets.token_hex(8)
        self._parts: dict[Hashable, list[Block | _OnDisk]] = {}
        self._files: dict[int, _File] = {}  # one for each thread, so that none waits to write
        self._lock, self._memory_left = threading.Lock(), MEMORY_BYTES
        self._disk_left: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_this_worker, (self.spills, self.token)

    def blocks(self, part: Part, request: Request) -> Iterator[Block]:
        """As `part.blocks`. A part is kept once it has been read to its end."""
        if (key := part.identity()) is None:
            yield from part.blocks(request)
        elif key in self._parts:
            part.check_unchanged()
            for each in self._parts[key]:
                yield each if isinstance(each, Block) else _read(each)
        else:
            kept: list[Block | _OnDisk | None] = []
            for block in part.blocks(request):
                kept.append(self._keep(Block(block.size, block.columns, block.faults)))
                yield block
            if None not in kept:
                self._parts[key] = [each for each in kept if each is not None]

    def close(self) -> None:
        """Give back the memory and the disk."""
        self._parts, self._memory_left, self._disk_left = {}, 0, 0
        for file in self._files.values():
            with file.lock:
                file.handle.close()

    def _keep(self, block: Block) -> Block | _OnDisk | None:
        size = 8 * block.size * len(block.columns)
        with self._lock:
            if size <= self._memory_left:
                self._memory_left -= size
                return block
            if not self.spills or size > self._room():
                return None
            self._disk_left = self._room() - size
        try:
            return self._write(block)
        except (OSError, ValueError):  # the disk is full, or the cache was closed
            self._disk_left = 0
            return None

    def _room(self) -> int:
        if self._disk_left is None:
            self._disk_left = 0
            with suppress(OSError):
                free = shutil.disk_usage(tempfile.gettempdir()).free
                self._disk_left = min(int(_SHARE_OF_FREE_SPACE * free), limits.CACHE_BYTES.most)
        return self._disk_left

    def _write(self, block: Block) -> _OnDisk:
        if (thread := threading.get_ident()) not in self._files:
            handle = tempfile.TemporaryFile(prefix="leastwise-", buffering=0)  # noqa: SIM115
            self._files[thread] = _File(handle, threading.Lock())
        arrays: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(block, protocol=5, buffer_callback=arrays.append)
        pieces, file = [memoryview(skeleton), *(each.raw() for each in arrays)], self._files[thread]
        with file.lock:
            offset = file.handle.seek(0, 2)
            for piece in pieces:
                if file.handle.write(piece) != len(piece):
                    raise OSError("the write was cut short")
        return _OnDisk(file, offset, [len(piece) for piece in pieces])


def _read(stored: _OnDisk) -> Block:
    """Only this process has ever had the file, so its pickle is our own."""
    pieces = [np.empty(size, np.uint8) for size in stored.sizes]
    handle: Any = stored.file.handle
    with stored.file.lock:
        handle.seek(stored.offset)
        if any(handle.readinto(piece) != len(piece) for piece in pieces):
            raise OSError("a temporary file was cut short")
    block: Block = pickle.loads(pieces[0].data, buffers=pieces[1:])
    return block


_WORKER_CACHES: OrderedDict[str, BlockCache] = OrderedDict()
_WORKER_LOCK = threading.Lock()


def _on_this_worker(spills: bool, token: str) -> BlockCache:
    with _WORKER_LOCK:
        cache = _WORKER_CACHES.setdefault(token, BlockCache(spills, token))
        _WORKER_CACHES.move_to_end(token)
        if len(_WORKER_CACHES) > _MOST_ON_A_WORKER:
            _WORKER_CACHES.popitem(last=False)  # its files close once no task is using it
    return cache


def release_on_worker(tokens: list[str]) -> None:
    """Close a worker's caches of a job that has ended."""
    with _WORKER_LOCK:
        for token in tokens:
            if (cache := _WORKER_CACHES.pop(token, None)) is not None:
                cache.close()

"""The journal beside a label table. docs/labelling.md describes it.

It has a line of JSON for its format, one for a `Memory`, and one for each `Step` since. Whoever
reads or writes it holds the table's lock.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from homelearn.core.files import sync, write_whole
from homelearn.core.messages import log
from homelearn.core.stamps import file_stamp
from homelearn.errors import HomelearnError
from homelearn.labelling.steps import Memory, Step, new_id
from homelearn.runs.stored import check_format

FORMAT = 1
# The steps are folded into the memory once they take this much more room than it does.
SLACK_BYTES = 2**20


class Journal:
    def __init__(self, table: Path) -> None:
        real = table.resolve()
        self.path = real.with_name(f".{real.name}.homelearn-journal")
        self.memory = Memory()
        self._stamp = ""
        self._header = b""
        """Each writing anew has its own. It is empty while the file lacks some of `memory`."""
        self._memory_end = 0
        self._end = 0

    @property
    def is_behind(self) -> bool:
        return self._file_stamp() != self._stamp

    def catch_up(self) -> None:
        stamp = self._file_stamp()
        if not stamp:
            self._header = b""
        elif stamp != self._stamp:
            try:
                self._read()
            except HomelearnError:
                raise
            except (ValueError, LookupError, TypeError):
                self._set_aside()
        self._stamp = stamp

    @contextmanager
    def recording(self, step: Step) -> Iterator[None]:
        """The step is on disk first, so after a kill its labels are offered back."""
        if not self._header or self._end > 2 * self._memory_end + SLACK_BYTES:
            self._write_anew()
        line = _line(step)
        os.truncate(self.path, self._end)
        try:
            with self.path.open("ab") as file:
                file.write(line)
            sync(self.path)
            yield
        except BaseException:
            os.truncate(self.path, self._end)
            raise
        self._end += len(line)
        self._stamp = self._file_stamp()
        self.memory.apply(step)

    def note(self, step: Step) -> None:
        """For what was only observed, which must show in a read-only folder too."""
        try:
            with self.recording(step):
                pass
        except OSError:
            self._header = b""
            self.memory.apply(step)

    def _read(self) -> None:
        with self.path.open("rb") as file:
            header = file.readline()
            if header != self._header:
                check_format(self.path, json.loads(header)["format"], FORMAT)
                self.memory = msgspec.convert(json.loads(file.readline()), Memory)
                self._header = header
                self._memory_end = self._end = file.tell()
            file.seek(self._end)
            # A kill may have cut the last line short, and its step was then never taken.
            for line in file:
                if line.endswith(b"\n"):
                    self.memory.apply(msgspec.convert(json.loads(line), Step))
                    self._end += len(line)

    def _set_aside(self) -> None:
        self._header = b""
        log.warning(
            f"{self.path} is damaged, so some keys, skips and history may be lost. "
            "The labels are in the table."
        )
        with suppress(OSError):
            shutil.copyfile(self.path, f"{self.path}.damaged")
            self._write_anew()

    def _write_anew(self) -> None:
        header = _line({"format": FORMAT, "id": new_id()})
        content = header + _line(self.memory)
        write_whole(self.path, content)
        self._header = header
        self._memory_end = self._end = len(content)

    def _file_stamp(self) -> str:
        try:
            return file_stamp(self.path.stat())
        except FileNotFoundError:
            return ""


def _line(value: object) -> bytes:
    # A file's name need not be Unicode, and msgspec's own JSON holds nothing else.
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode() + b"\n"

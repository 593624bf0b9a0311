"""A memory cgroup beneath this process's own, in either version."""

import contextlib
import errno
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

_MOUNT = Path("/sys/fs/cgroup")
_ADVICE = (
    "With cgroup v1, run as root. With v2, give the benchmark a cgroup of its own: "
    "systemd-run --user --scope -p Delegate=yes python benchmarks/memory.py"
)


class Cgroup:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._is_old = (folder / "memory.limit_in_bytes").exists()

    def entering(self, command: list[object]) -> list[str]:
        """The command, changed so that it and all that it starts run in here."""
        return [
            "sh",
            "-c",
            'echo $$ > "$0" && exec "$@"',
            *map(str, [self.folder / "cgroup.procs", *command]),
        ]

    def limit(self, count: int) -> None:
        """Past this, page cache included, the kernel reclaims what it can and then kills. Swap is no help."""
        limit, swap = ("limit_in_bytes", "swappiness") if self._is_old else ("max", "swap.max")
        (self.folder / f"memory.{limit}").write_text(str(count))
        if (self.folder / f"memory.{swap}").exists():
            (self.folder / f"memory.{swap}").write_text("0")

    def held(self) -> int:
        """The bytes that the kernel cannot take back: anonymous memory, shared memory and tmpfs."""
        # These lists hold shared memory too, and not the pages that an allocator has marked as free.
        found = self._numbers("memory.stat")
        return found["active_anon"] + found["inactive_anon"] + found["unevictable"]

    def kills(self) -> int:
        return self._numbers("memory.oom_control" if self._is_old else "memory.events")["oom_kill"]

    def empty(self) -> None:
        while members := (self.folder / "cgroup.procs").read_text().split():
            for member in members:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(member), signal.SIGKILL)
            time.sleep(0.05)

    def _numbers(self, name: str) -> dict[str, int]:
        lines = (self.folder / name).read_text().splitlines()
        return {key: int(value) for key, value in map(str.split, lines)}


@contextlib.contextmanager
def child_cgroup() -> Iterator[Cgroup]:
    """It is emptied and removed afterwards."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {controllers: path.lstrip("/") for _, controllers, path in (line.split(":", 2) for line in lines)}
    parent = _MOUNT / "memory" / own["memory"] if "memory" in own else _MOUNT / own[""]
    folder = parent / f"ddf-benchmark-{os.getpid()}"
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir()
            stack.callback(folder.rmdir)
            if not (folder / "memory.stat").exists():
                _hand_on_memory(parent, stack)
        except OSError as error:
            raise SystemExit(f"Cannot limit memory beneath {parent}: {error.strerror}. {_ADVICE}") from None
        cgroup = Cgroup(folder)
        stack.callback(cgroup.empty)
        yield cgroup


def _hand_on_memory(parent: Path, stack: contextlib.ExitStack) -> None:
    """In v2 only a cgroup without processes limits its children. One that a shell shares is left alone."""
    members, control, aside = parent / "cgroup.procs", parent / "cgroup.subtree_control", parent / "driver"
    if members.read_text().split() != [process := str(os.getpid())]:
        raise OSError(errno.EBUSY, "other processes are in it")
    aside.mkdir()
    stack.callback(aside.rmdir)
    (aside / "cgroup.procs").write_text(process)
    stack.callback(members.write_text, process)
    control.write_text("+memory")
    stack.callback(control.write_text, "-memory")

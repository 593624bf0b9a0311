"""Linux's renames with a condition, which Python does not offer."""

from __future__ import annotations

import ctypes
import errno
import os

NO_REPLACE, EXCHANGE = 1, 2
_FROM_CURRENT_FOLDER = -100


def renamed(source: str, target: str, how: int) -> bool:
    """False where the system or the file system cannot do it, as NFS and Lustre cannot."""
    rename = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if not rename:
        return False
    if not rename(_FROM_CURRENT_FOLDER, os.fsencode(source), _FROM_CURRENT_FOLDER, os.fsencode(target), how):
        return True
    if (code := ctypes.get_errno()) in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EXDEV):
        return False
    raise OSError(code, os.strerror(code), target)

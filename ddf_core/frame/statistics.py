"""Statistics of a frame's columns."""

from __future__ import annotations

from ddf_core.frame.base import FrameBase


class StatisticsMethods(FrameBase):
    pass

"""Looking at a frame: its schema, its first rows and its plan, as text or in a notebook."""

from __future__ import annotations

import html
import itertools
from collections.abc import Sequence
from typing import Self

import polars as pl

from ddf_core.errors import Site, require_count
from ddf_core.events import Event
from ddf_core.frame.actions import fetch
from ddf_core.frame.base import FrameBase
from ddf_core.frame.execution import lower
from ddf_core.hosts import in_notebook
from ddf_core.ops.limit import Limit
from ddf_core.runtime.primitives import storing
from ddf_core.runtime.session import current_session
from ddf_core.types import type_name

_MOST_COLUMNS = 40


class Explanation(str):
    """The text of a plan, which a notebook draws as a picture."""

    _events: Sequence[Event]

    def __new__(cls, text: str, events: Sequence[Event] = ()) -> Self:
        explanation = super().__new__(cls, text)
        explanation._events = events
        return explanation

    def to_svg(self) -> str:
        from ddf_core.monitor.drawing import plan_svg

        return plan_svg(self._events)

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"image/svg+xml": self.to_svg(), "text/plain": str(self)}


class DisplayMethods(FrameBase):
    def show(self, n: int = 10) -> None:
        """Print the first rows; in a notebook, display them as a table.

        >>> ddf.range(100).show(1)
        +-----+
        | id  |
        | --- |
        | i64 |
        +=====+
        | 0   |
        +-----+
        """
        site = Site.here("show")
        [table] = fetch([Limit(site=site, inputs=(self._plan,), rows=require_count("n", n))], site)
        with pl.Config(
            tbl_rows=-1,
            tbl_cols=_MOST_COLUMNS,
            tbl_width_chars=-1,
            fmt_str_lengths=60,
            tbl_formatting="ASCII_FULL_CONDENSED",
            tbl_hide_dataframe_shape=True,
        ):
            if in_notebook():
                from IPython.display import display

                display(table)
            else:
                print(table)

    def explain(self) -> Explanation:
        """The stages that collecting this frame would run, with the strategies expected from estimated sizes.

        It is a string. A notebook draws it, and its `to_svg()` gives that picture.

        >>> print(ddf.range(100).filter(col("id") > 4).with_columns(x=col("id") * 2).explain())
        Stage 1: 1 task, about 100 rows, 800 B
            range -> filter -> with_columns
        """
        session = current_session()
        job = session.estimate()
        [flow] = lower(session, job, [self._plan])
        list(job.run(flow, storing(Site(""))))
        return Explanation(job.report.outline(), job.events.history)

    def _repr_html_(self) -> str:
        """The schema alone, since rows would take a job."""
        schema = self._plan.schema
        shown = list(itertools.islice(schema.items(), _MOST_COLUMNS))
        more = f"<th>and {len(schema) - len(shown):,} more</th>" * (len(schema) > len(shown))
        names = "".join(f"<th>{html.escape(name)}</th>" for name, _ in shown)
        types = "".join(f"<td>{html.escape(type_name(dtype))}</td>" for _, dtype in shown)
        return (
            f"<table><thead><tr>{names}{more}</tr></thead><tbody><tr>{types}</tr></tbody></table>"
            "<small>A lazy DDF. <code>.show()</code> computes its first rows.</small>"
        )

"""Have a reader compute functions of a text column itself, if it can do so once for each distinct value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from ddf_core.expr.compiler import compile_terms
from ddf_core.expr.terms import Call, Column, Term, substitute
from ddf_core.io.scan import Derivation, Deriving, Scan
from ddf_core.ops.filter import Filter
from ddf_core.ops.node import Node
from ddf_core.ops.project import Project, choose
from ddf_core.traversal import bottom_up, fold, use_counts


def push_text_functions(roots: Sequence[Node]) -> Sequence[Node]:
    uses = use_counts(roots)

    def rebuild(node: Node, inputs: list[Node]) -> Node:
        if not isinstance(node, Project | Filter) or uses[node.input] > 1:
            return node.over(inputs)
        below = inputs[0]
        # Choosing columns changes no value, and pruning does it again afterwards.
        if (
            isinstance(below, Project)
            and not below.assigned
            and all(uses[each] == 1 for each in node.input.inputs)
        ):
            below = below.input
        return (isinstance(below, Scan) and _pushed(node, below)) or node.over(inputs)

    return fold(roots, rebuild)


def _pushed(node: Project | Filter, scan: Scan) -> Node | None:
    if not isinstance(scan.dataset, Deriving):
        return None
    terms = list(node.assigned.values() if isinstance(node, Project) else node.conditions)
    found = _derivations(terms, scan, scan.dataset.dictionary_columns())
    if not found:
        return None
    names = {term: f"__{term!r} #{index}" for index, term in enumerate(found)}
    reading = replace(
        scan, dataset=scan.dataset.deriving({names[term]: each for term, each in found.items()})
    )
    terms = substitute(terms, lambda term: Column(names[term]), names.__contains__)
    if isinstance(node, Project):
        return node.over([reading], assigned=dict(zip(node.assigned, terms, strict=True)))
    return choose(node.over([reading], conditions=tuple(terms)), node.schema)


def _derivations(terms: Sequence[Term], scan: Scan, sources: set[str]) -> dict[Term, Derivation]:
    """The largest parts of the terms that read one of these columns alone, and fail on no value."""
    read: dict[Term, set[str]] = {}
    for term in bottom_up(terms):
        own = [term.name] if isinstance(term, Column) else []
        # Two names are enough to rule a term out, and keep this linear.
        read[term] = set(list({*own, *(name for child in term.inputs for name in read[child])})[:2])

    def is_candidate(term: Term) -> bool:
        return isinstance(term, Call) and len(read[term]) == 1 and read[term] <= sources

    found = {}
    for term in filter(is_candidate, bottom_up(terms, stop=is_candidate)):
        program = compile_terms({"value": term}, scan.schema)
        if not (program.can_fail or program.temporaries) and program.types["value"] != pl.Null:
            [source] = read[term]
            found[term] = Derivation(source, program.outputs[0], program.types["value"])
    return found

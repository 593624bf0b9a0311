"""Whatever changes a result makes its stage run again."""

import datetime
import functools
import importlib
import os
import random
import sys
import textwrap
import time

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

import ddf_core as ddf
from ddf_core import col, udf
from ddf_core.runtime.checkpoint import libraries


def applied(function):
    return ddf.range(2).select(x=udf(int)(function)(col("id"))).to_dict()["x"]


def script(source):
    """The function `f` of a script."""
    members = {"__name__": "a script"}
    exec(textwrap.dedent(source), members)
    return members["f"]


# Each adds N to its argument.
FUNCTIONS = {
    "constant": "def f(n): return n + N",
    "global": "step = N\ndef f(n): return n + step",
    "nested global": "steps = {'a': [{N}]}\ndef f(n): return n + min(steps['a'][0])",
    "large global": "s = [{'a': {str(k), 'b'}} for k in range(99)] + [N]\ndef f(n): return n + s[-1]",
    "closure": "f = (lambda step: lambda n: n + step)(N)",
    "default": "def f(n, step=N): return n + step",
    "keyword default": "def f(n, *, step=N): return n + step",
    "helper": "def g(): return N\ndef f(n): return n + g()",
    "recursion": "def g(k): return h(k - 1) if k else N\ndef h(k): return g(k)\ndef f(n): return n + h(2)",
    "partial": "import functools\ng = functools.partial(max, 0, N)\ndef f(n): return n + g()",
    "class": "class A:\n step = N\nclass B(A):\n def __call__(self, n): return n + self.step\nf = B()",
    "method": "class A:\n def add(self, n): return n + self.step\na = A(); a.step = N; f = a.add",
    "array": "import numpy as np\na = np.zeros(9999, int); a[5000] = N\ndef f(n): return n + int(a.sum())",
    "table": "import polars as pl\nt = pl.DataFrame({'a': ['N']})\ndef f(n): return n + int(t.item())",
    "attribute": "def f(n): return n + f.step\nf.step = N",
}


@pytest.mark.parametrize("kind", FUNCTIONS)
def test_a_changed_function(run, kind):
    def with_step(step, above=""):
        return run(applied, script(above + FUNCTIONS[kind].replace("N", str(step))))

    assert with_step(1).value == [1, 2]
    assert with_step(2).value == [2, 3]
    moved = with_step(1, "\n\n# Lines count for nothing.\n")
    assert (moved.value, moved.ran) == ([1, 2], [])


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes a module, as if for a new run."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = []

    def write(name, source, folder=tmp_path):
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(folder)
        sys.modules.pop(name, None)
        names.append(name)

    yield write
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "source",
    [
        "from outer import f",
        "import inner\ndef f(n): return n + inner.STEP",
        "def f(n):\n from outer import f\n return f(n)",
    ],
)
def test_a_changed_module(run, module, source):
    for step, is_new in (1, True), (2, True), (1, False):
        module("inner", f"STEP = {step}")
        module("outer", "import inner\ndef f(n): return n + inner.STEP")
        found = run(applied, script(source))
        assert (found.value, bool(found.ran)) == ([step, step + 1], is_new)
    importlib.import_module("inner").STEP = 5
    assert run(applied, script(source)).value == [5, 6]


def test_a_changed_library(run, module, tmp_path):
    installed = tmp_path / "site-packages"
    for step, is_new in (1, True), (1, False), (2, True):
        module("stepping", f"def step(): return {step}", installed)
        (installed / "stepping.dist-info").mkdir(exist_ok=True)
        (installed / "stepping.dist-info/METADATA").write_text(f"Name: stepping\nVersion: {step}\n")
        libraries._version.cache_clear()
        libraries._with_requirements.cache_clear()
        found = run(applied, script("from stepping import step\ndef f(n): return n + step()"))
        assert (found.value, bool(found.ran)) == ([step, step + 1], is_new)


def test_a_changed_library_beneath_ddf(run, monkeypatch):
    run(ddf.range(3).count)
    monkeypatch.setattr(libraries, "foundation", functools.cache(libraries.foundation.__wrapped__))
    monkeypatch.setattr(libraries, "_version", lambda name: "0")
    assert run(ddf.range(3).count).reused == []


@pytest.mark.parametrize("kind", ["csv", "parquet", "ipc", "ndjson"])
def test_a_changed_file_even_of_the_same_size_and_time(run, tmp_path, kind):
    (folder := tmp_path / "input").mkdir()
    read = getattr(ddf.read, {"ipc": "arrow", "ndjson": "json"}.get(kind, kind))

    def write(name, value):
        getattr(pl.DataFrame({"x": [value]}), f"write_{kind}")(folder / name)
        os.utime(folder / name, (10**9, 10**9))

    def values():
        return read(folder).to_dict()["x"]

    write("a", 1)
    assert (run(values).value, run(values).ran) == ([1], [])
    write("a", 2)
    assert run(values).value == [2]
    write("b", 3)
    assert run(values).value == [2, 3]


@pytest.mark.parametrize(
    "build",
    [
        lambda n: ddf.from_dict({"id": [n, 5]}),
        lambda n: ddf.range(4).filter(col("id") > n),
        lambda n: ddf.range(4).filter(col("id").is_in([0, n])),
        lambda n: ddf.range(4).sort("id", descending=n == 2),
        lambda n: ddf.range(40).sample(n=5, seed=n),
        lambda n: ddf.range(4).join(ddf.from_dict({"id": [n]}), on="id"),
        lambda n: ddf.range(4).select(x=col("id").shift(n)),
    ],
)
def test_a_changed_parameter(run, build):
    with ddf.Session("local"):
        expected = [build(n).to_dict() for n in (1, 2)]
    assert [run(build(n).to_dict).value for n in (1, 2)] == expected != expected[::-1]


OUTSIDE = {
    "open": lambda path: lambda n: int(open(path).read()),  # noqa: SIM115
    "read_text": lambda path: lambda n: int(path.read_text()),
    "read_csv": lambda path: lambda n: pl.read_csv(path, has_header=False).item(),
    "loadtxt": lambda path: lambda n: int(np.loadtxt(path)),
    "ParquetDataset": lambda path: lambda n: len(pq.ParquetDataset(path).files) if n > 9 else 0,
    "read_parquet": lambda path: lambda n: pl.sql("from read_parquet('a')").collect().height if n > 9 else 0,
    "getsize": lambda path: lambda n: os.path.getsize(path),
    "environ": lambda path: lambda n: len(os.environ),
    "time": lambda path: lambda n: int(time.time()),
    "time.monotonic": lambda path: lambda n, clock=time.monotonic: int(clock()),
    "now": lambda path: lambda n: datetime.datetime.now().year,
    "randint": lambda path: lambda n: random.randint(0, 9),
}


@pytest.mark.parametrize("name", OUTSIDE)
def test_a_function_that_looks_outside_always_runs_and_so_does_what_follows(run, tmp_path, capsys, name):
    def program():
        numbers = ddf.range(4).sort("id").cache()
        return numbers.select(x=udf(int)(OUTSIDE[name](tmp_path / "n"))(col("id"))).cache().count()

    (tmp_path / "n").write_text("1")
    first, second = run(program), run(program)
    assert (second.reused, second.ran) == (first.ran[:1], first.ran[1:])
    assert f"uses {name}" in capsys.readouterr().err


def test_a_file_that_a_library_reads_for_a_function_is_noticed(run, tmp_path, capsys):
    source = f"""
        import configparser
        def f(n):
            parser = configparser.ConfigParser()
            parser.read({str(tmp_path / "ini")!r})
            return parser.getint("a", "b")
    """
    for value in (1, 2):
        (tmp_path / "ini").write_text(f"[a]\nb = {value}")
        assert run(applied, script(source)).value == [value] * 2
    assert f"the function f reads {tmp_path / 'ini'}" in capsys.readouterr().err


def test_a_function_may_write_and_sleep(run, tmp_path):
    def noted(n):
        time.sleep(0)
        with open(tmp_path / "calls", "a") as calls:
            print(n, file=calls)
        return n

    assert run(applied, noted).value == run(applied, noted).value == [0, 1]
    assert (tmp_path / "calls").read_text() == "0\n1\n"


def test_the_user_can_vouch_for_a_function(run, tmp_path):
    def looked_up(n):
        return int((tmp_path / "n").read_text())

    for content, looked_up.checkpoint_key, expected in ("1", "a", 1), ("2", "a", 1), ("2", "b", 2):
        (tmp_path / "n").write_text(content)
        assert run(applied, looked_up).value == [expected] * 2


def test_a_value_without_a_fingerprint(run, tmp_path, capsys):
    (tmp_path / "n.csv").write_text("x\n1")
    lazy = pl.scan_csv(tmp_path / "n.csv")
    for value in (1, 2):
        (tmp_path / "n.csv").write_text(f"x\n{value}")
        assert run(applied, lambda n: lazy.collect().item()).value == [value] * 2
    assert "there is no fingerprint for a LazyFrame" in capsys.readouterr().err


def test_a_fitted_model_that_keeps_its_generator_is_reused_until_it_changes(run):
    from sklearn.ensemble import GradientBoostingRegressor

    def program(label):
        model = GradientBoostingRegressor(n_estimators=1, random_state=0).fit([[0], [1]], [label] * 2)
        return applied(lambda n: round(model.predict([[n]])[0]))

    found = [run(program, label) for label in (1, 1, 2)]
    assert [(each.value[0], bool(each.ran)) for each in found] == [(1, True), (1, False), (2, True)]


@pytest.mark.parametrize(
    ("draw", "is_kept"),
    [
        ("np.random.default_rng(n).random()", True),
        ("np.random.default_rng([n, 7]).normal()", True),
        ("np.random.default_rng().random()", False),
        ("np.random.default_rng(None).random()", False),
        ("np.random.default_rng(n).random() + np.random.normal()", False),
        ("np.random.default_rng(n).random() + random.random()", False),
    ],
)
def test_only_seeded_draws_are_kept(run, draw, is_kept):
    function = script(f"import random, numpy as np\ndef f(n): return int(1e9 * ({draw}))")
    first, second = run(applied, function), run(applied, function)
    assert (first.value == second.value, not second.ran) == (is_kept, is_kept)

"""The text and cross-validation examples learn what their made-up data holds."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "finding"), [("text_classification", "terms"), ("cross_validation", "'expand__degree': 2}:")]
)
def test_the_model_is_accurate(name, finding, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [name])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert finding in printed
    assert float(re.search(r"accuracy ([\d.]+),", printed)[1]) > 0.88

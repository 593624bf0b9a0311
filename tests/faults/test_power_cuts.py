"""Only what was synced outlasts a power cut, so no old file may go before the new ones are."""

import errno
import os

import pytest
from faults.saves import NEW, OLD, SAVES, Save

import ddf_core as ddf
from ddf_core.io.saving import publishing
from ddf_core.ml import StandardScaler


def files_at(path):
    return [each for each in (path, *path.rglob("*")) if each.is_file()]


def require_synced_in_time(path, save_again, monkeypatch):
    old = [file.open("rb") for file in files_at(path)]
    old_ones, synced, in_time = {os.fstat(file.fileno()).st_ino for file in old}, set(), set()

    def noting(descriptor):
        synced.add(number := os.fstat(descriptor).st_ino)
        if all(os.fstat(file.fileno()).st_nlink for file in old):
            in_time.add(number)

    monkeypatch.setattr(os, "fsync", noting)
    with ddf.Session("local", workers=1):
        save_again()
    for file in old:
        file.close()
    new = [file for file in files_at(path) if file.stat().st_ino not in old_ones]
    assert new
    assert {file.stat().st_ino for file in new} <= in_time
    assert {file.parent.stat().st_ino for file in new if file != path} <= synced


@pytest.mark.parametrize("save", [save for save in SAVES if save.before], ids=str)
def test_a_save_onto_data(save, tmp_path, monkeypatch):
    path = tmp_path / f"data.{save.kind}"
    save.run(OLD, path, mode="error")
    if not save.exchanges:
        monkeypatch.setattr(publishing, "renamed", lambda *_: False)
    require_synced_in_time(path, lambda: save.run(NEW, path), monkeypatch)
    assert save.read(path) == save.after


def test_a_model_that_replaces_another(tmp_path, monkeypatch):
    model, path = StandardScaler("x").fit(ddf.from_dict({"x": [1.0, 3.0]})), tmp_path / "model"
    model.save(path)
    require_synced_in_time(path, lambda: model.save(path, mode="overwrite"), monkeypatch)


@pytest.mark.parametrize("code", [errno.EIO, errno.EINVAL])
def test_a_failed_sync_keeps_the_old_data_unless_the_file_system_has_none(code, tmp_path, monkeypatch):
    def failing(_):
        raise OSError(code, os.strerror(code))

    save, path = Save("overwrite"), tmp_path / "data"
    save.run(OLD, path)
    monkeypatch.setattr(os, "fsync", failing)
    if code == errno.EIO:
        with pytest.raises(ddf.DDFError, match="Input/output error"):
            save.run(NEW, path)
    else:
        save.run(NEW, path)
    assert save.read(path) == list(OLD if code == errno.EIO else NEW)

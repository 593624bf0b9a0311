import time

import pytest

from ddf_core.io.text import reader


@pytest.fixture(params=[1, 3], autouse=True)
def _cores(request, monkeypatch):
    monkeypatch.setattr(reader, "usable_cpus", lambda: request.param)


def slowly(number):
    time.sleep(number * 7 % 3 / 5000)
    return 60 // (60 - number)


@pytest.mark.parametrize("count", [0, 1, 3, 50])
def test_findings_come_in_order(count):
    found = reader.in_threads(lambda number: (number, slowly(number)), zip(range(count)))
    assert list(found) == [(number, 60 // (60 - number)) for number in range(count)]


def test_the_first_error_is_raised_after_the_findings_before_it():
    def work():
        yield from zip(range(61))
        raise OSError

    found = []
    with pytest.raises(ZeroDivisionError):
        found.extend(reader.in_threads(slowly, work()))
    assert len(found) == 60


def test_work_sees_the_same_earlier_findings_on_every_run():
    def run():
        found = []
        work = ((number, len(found)) for number in range(50))
        for each in reader.in_threads(lambda number, seen: slowly(number) and seen, work):
            found.append(each)
        return found

    assert run() == run() == run()
    assert run()[-1] > 0

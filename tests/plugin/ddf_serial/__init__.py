"""A DDF backend that runs each task the moment it is submitted."""

import pickle
from concurrent.futures import Future

from ddf_core.runtime.backend import Backend, Capabilities, Submitted, run_in_memory
from ddf_core.runtime.plugins import hookimpl


class SerialBackend(Backend):
    """Futures are finished `concurrent.futures.Future`s, and so are FILEs."""

    def __init__(self, settings):
        self.memory = settings.memory

    def describe(self):
        return Capabilities(
            nodes=1, slots=1, memory=self.memory, task_seconds=0, slice_reads=False, max_outputs=8
        )

    def put(self, data):
        return finished(data)

    def submit(self, tasks):
        return [self.run(task) for task in tasks]

    def run(self, task):
        try:
            sources = [self.open(file) for file in task.inputs]
            upstream = [future.result() for future in task.after]
            result, files = run_in_memory(task.pickled_body(), sources, task.outputs, upstream)
        except Exception as error:
            failed = Future()
            failed.set_exception(error)
            return Submitted(failed, [failed] * task.outputs)
        return Submitted(finished(result), [finished(file) for file in files])

    def wait(self, futures):
        return [future.exception() or future.result() for future in futures]

    def open(self, file):
        return pickle.loads(pickle.dumps(file.result()))

    def adopt(self, native):
        return native if isinstance(native, Future) else None

    def release(self, items):
        """Python frees them when the driver forgets them."""

    def close(self):
        """Nothing was started."""


def finished(value):
    future = Future()
    future.set_result(value)
    return future


@hookimpl
def ddf_start_backend(settings):
    return SerialBackend(settings)

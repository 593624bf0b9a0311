"""Ray together with the user's own use of it. A process has one connection, so each test is a script."""

import secrets

from backends.scripts import results_of

from ddf_ray.cluster import NODE_ENVIRONMENT

EXCHANGE = """
    import polars as pl, pyarrow as pa

    make = ray.remote(lambda n: pa.table({"x": [n, n + 1]}))
    frame = ddf.from_partitions([make.remote(0), ray.put(pa.table({"x": [2]}))])
    assert frame.to_dict() == {"x": [0, 1, 2]}
    count = ray.remote(lambda table: table.num_rows)
    assert ray.get([count.remote(part) for part in frame.filter(col("x") > 0).to_futures()]) == [1, 1]
    threads = ddf.range(1).select(n=udf(int)(lambda _: pl.thread_pool_size())(col("id")))
    assert threads.to_dict() == {"n": [1]}
"""


def test_references_go_both_ways_and_sessions_share_the_cluster(tmp_path):
    before = """
    import ray
    assert ddf.range(3).count() == 3
    """
    after = """
    with ddf.Session(shared="shared"):
        assert ddf.range(50, partitions=3).sort("id", descending=True).to_dict()["id"][0] == 49
    assert os.listdir("shared") == [] and frame.count() == 3
    ddf.current_session().close()
    print("result", ray.is_initialized(), "RAY_AUTH_TOKEN" in os.environ)
    """
    source = "os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])"
    script = f"\n    {source}{before}{EXCHANGE}{after}"
    assert results_of(tmp_path, script, DDF_BACKEND="ray") == ["False False"]


def test_the_users_own_connection_is_used_and_left_open(tmp_path):
    before = """
    import ray, tempfile
    folder = tempfile.TemporaryDirectory(dir="/tmp")
    ray.init("local", num_cpus=2, object_store_memory=2**27, include_dashboard=False, _temp_dir=folder.name)
    """
    after = """
    ddf.current_session().close()
    port = ray.get_runtime_context().gcs_address.rpartition(":")[2]
    for host in ("localhost", "127.0.0.9"):
        try:
            with ddf.Session(address=f"{host}:{port}"):
                print("result", ddf.range(3).count())
        except ddf.BackendError as error:
            print("result", "another Ray cluster" in str(error))
    print("result", ray.get(make.remote(1)).num_rows)
    ray.shutdown(wait_for_processes=True)
    """
    private = {
        "RAY_AUTH_MODE": "token",
        **NODE_ENVIRONMENT,
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    assert results_of(tmp_path, before + EXCHANGE + after, DDF_BACKEND="ray", **private) == ["3", "True", "2"]

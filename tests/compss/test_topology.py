import pytest
from targets import compss_clusters

import ddf_core as ddf
from ddf_compss.topology import Node, Topology

GPU = '<Processor Name="gpu"><ComputingUnits>4</ComputingUnits><Type>GPU</Type></Processor>'


def read(folder, project, resources):
    (folder / "p.xml").write_text(f"<Project><MasterNode/>{project}</Project>")
    (folder / "r.xml").write_text(f"<ResourcesList>{resources}</ResourcesList>")
    return Topology.read(folder / "p.xml", folder / "r.xml", "/master")


@pytest.mark.parametrize(
    ("layout", "slots", "in_place"),
    [("master-local", [2], True), ("two-workers", [1, 1], False), ("shared-disk", [1, 1], True)],
)
def test_slots_and_shared_storage(tmp_path, layout, slots, in_place):
    topology = Topology.read(*compss_clusters.describe(tmp_path, layout), "/master")
    assert [node.slots for node in topology.nodes] == slots
    assert topology.reads_in_place == in_place


def test_a_shared_disk_counts_only_if_workers_write_there(tmp_path):
    project, resources = compss_clusters.describe(tmp_path, "shared-disk")
    project.write_text(project.read_text().replace(f"{tmp_path}/worker3", f"{tmp_path}-local/worker3"))
    assert not Topology.read(project, resources, "/master").reads_in_place


def test_only_the_cpus_that_the_project_uses_count(tmp_path):
    hardware = compss_clusters.processor(48) + GPU + "<Memory><Size>92</Size></Memory>"
    offered = "".join(f'<ComputeNode Name="{name}">{hardware}</ComputeNode>' for name in "ab")
    topology = read(tmp_path, '<ComputeNode Name="b"><LimitOfTasks>8</LimitOfTasks></ComputeNode>', offered)
    assert topology.nodes == (Node(units=48, slots=8, memory=92 * 10**9, disks=frozenset()),)


def test_a_project_without_workers_is_refused(tmp_path):
    with pytest.raises(ddf.BackendError, match="no task would ever run"):
        read(tmp_path, "", "")

"""The project and resources files of small COMPSs clusters on this machine."""

import os


def describe(folder, layout):
    """Writes both files, and gives their paths."""
    used, offered, disks, attached = "", "", "", ""
    if layout == "shared-disk":
        disks = '<SharedDisk Name="shared"/>'
        mount = f"<MountPoint>{folder}/</MountPoint>"
        attached = f'<SharedDisks><AttachedDisk Name="shared">{mount}</AttachedDisk></SharedDisks>'
    for number in () if layout == "master-local" else (2, 3):
        used += f"""
        <ComputeNode Name="127.0.0.{number}">
          <InstallDir>{os.environ.get("COMPSS_HOME", "/opt/COMPSs/")}</InstallDir>
          <WorkingDir>{folder}/worker{number}/</WorkingDir>
        </ComputeNode>"""
        offered += f"""
        <ComputeNode Name="127.0.0.{number}">
          {processor(1)}
          <Adaptors><Adaptor Name="es.bsc.compss.nio.master.NIOAdaptor">
            <SubmissionSystem><Interactive/></SubmissionSystem>
            <Ports><MinPort>44{number}01</MinPort><MaxPort>44{number}09</MaxPort></Ports>
          </Adaptor></Adaptors>{attached}
        </ComputeNode>"""
    master = processor(2) if layout == "master-local" else attached
    project, resources = folder / "project.xml", folder / "resources.xml"
    project.write_text(f"<Project><MasterNode>{master}</MasterNode>{used}</Project>")
    resources.write_text(f"<ResourcesList>{disks}{offered}</ResourcesList>")
    return project, resources


def processor(units):
    return f'<Processor Name="cpu"><ComputingUnits>{units}</ComputingUnits></Processor>'

"""A real Slurm cluster of two nodes on this machine.

It keeps its files in one temporary folder, and has a network of its own with nothing but loopback.
"""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
PlugStackConfig={folder}/no-plugins.conf
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=2000
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
MinJobAge={job_age}
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port=6818 CPUs=1 RealMemory=4000
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port=6819 CPUs=2 RealMemory=4000
PartitionName=main Nodes=one,two Default=YES
"""
# Slurm resolves no address at all, 127.0.0.1 included, on a machine that has only that one.
NETWORK = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && echo up && exec cat"


class Slurm:
    def __init__(self, folder, network_holder, path):
        foreign = ("SLURM", "SBATCH_", "SRUN_", "DDF_")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        self.environment |= {"PATH": path, "SLURM_CONF": str(folder / "slurm.conf")}
        self.log = folder / "daemons.log"
        self._network = f"/proc/{network_holder}/ns/net"

    def start(self, *command, variables=None, **options):
        # The signal stops the daemons even if pytest is killed.
        inside = ["nsenter", f"--net={self._network}", "setpriv", "--pdeathsig=TERM", *command]
        return subprocess.Popen(inside, env={**self.environment, **(variables or {})}, **options)

    def ask(self, *command):
        return self.start(*command, stdout=subprocess.PIPE, text=True).communicate()[0].split()

    def processes(self):
        """All that run in the cluster's network, and so were started by it."""
        found = set()
        for process in psutil.process_iter():
            with contextlib.suppress(OSError):
                if os.path.samefile(f"/proc/{process.pid}/ns/net", self._network):
                    found.add(process)
        return found

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.log.read_text()[-3000:]
            time.sleep(0.1)

    def kill_all(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


@pytest.fixture(scope="session")
def slurm():
    path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    programs = ("munged", "slurmctld", "slurmd", "sbatch", "ip")
    needs = [name for name in programs if not shutil.which(name, path=path)] + ["root"] * (os.geteuid() != 0)
    if needs:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"The Slurm tests need {', '.join(needs)}.")
    with contextlib.ExitStack() as stack:
        # Short, since the paths of sockets are limited.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = subprocess.Popen(["unshare", "--net", "sh", "-c", NETWORK], env={"PATH": path}, **pipes)
        assert stack.enter_context(holder).stdout.readline() == b"up\n"
        cluster = Slurm(folder, holder.pid, path)
        stack.callback(cluster.kill_all)
        start_daemons(cluster, folder)
        yield cluster


def start_daemons(cluster, folder):
    host = socket.gethostname().partition(".")[0]
    # The daemons remember finished jobs. `sbatch --wait` is told otherwise, so that it asks every 2 s.
    for name, job_age in (("daemons.conf", 3600), ("slurm.conf", 2)):
        (folder / name).write_text(CONFIGURATION.format(host=host, folder=folder, job_age=job_age))
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    folder.chmod(0o755)  # munged insists that everyone can reach its socket.
    munge = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    munge += ["--foreground", f"--socket={folder}/munge.socket", "--origin=127.0.0.1"]
    with cluster.log.open("ab") as log:
        variables = {"SLURM_CONF": str(folder / "daemons.conf")}
        options = {"variables": variables, "cwd": folder, "stdout": log, "stderr": log}
        cluster.start("munged", *munge, **options)
        cluster.wait_until((folder / "munge.socket").exists)
        cluster.start("slurmctld", "-D", **options)
        for node in ("one", "two"):
            cluster.start("slurmd", "-D", "-N", node, **options)
    cluster.wait_until(lambda: cluster.ask("sinfo", "--noheader", "--Node", "--format=%T") == ["idle"] * 2)

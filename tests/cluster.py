"""A real Slurm of one node, on loopback, with all its files in one folder."""

import getpass
import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager

from toys import free_port, wait_for

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={controller}
SlurmdPort={node}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 State=UNKNOWN
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


@contextmanager
def running(folder):
    """`SLURM_CONF` has to name `folder`/slurm.conf."""
    host, key = socket.gethostname().partition(".")[0], folder / "munge.key"
    ports = {"controller": free_port(), "node": free_port()}
    (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, user=getpass.getuser(), folder=folder, **ports))
    key.write_bytes(os.urandom(128))
    key.chmod(0o600)
    files = [f"--{kind}={folder}/munge.{kind}" for kind in ("socket", "pid-file", "seed-file")]
    with ExitStack() as stack:

        def start(*command):
            log = stack.enter_context((folder / f"{command[0]}.log").open("w"))
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).terminate)

        start("munged", "--foreground", "--force", f"--key-file={key}", *files)
        wait_for((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: "idle" in slurm("sinfo", "--noheader"))
        try:
            yield
        finally:
            slurm("scancel", "--me")
            wait_for(lambda: not slurm("squeue", "--noheader"))

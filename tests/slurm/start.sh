#!/usr/bin/env bash
# A one-node Slurm with three pretend GPUs. Run it as root in new network, mount, UTS and PID namespaces.
set -euo pipefail
state=$1

hostname localhost
ip link set lo up
# With only 127.0.0.1, getaddrinfo takes the machine for one without IPv4.
ip address add 127.0.0.2/8 dev lo
mkdir -p "$state"/{etc,controller,node,dev} /etc/slurm
# Not SLURM_CONF, which the plugin's job step drops.
mount --bind "$state/etc" /etc/slurm
for gpu in 0 1 2; do mknod "$state/dev/gpu$gpu" c 1 3; done

echo "Name=gpu Type=toy File=$state/dev/gpu[0-2]" >/etc/slurm/gres.conf
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MinJobAge=3600
GresTypes=gpu
NodeName=localhost CPUs=4 RealMemory=64000 Gres=gpu:toy:3
PartitionName=gpus Nodes=localhost
PartitionName=cpus Nodes=localhost
PartitionName=wrong Nodes=localhost Default=YES State=INACTIVE
CONF

head -c 128 /dev/urandom >"$state/munge.key"
chmod 600 "$state/munge.key"
munged --force --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munge.pid" \
    --log-file "$state/munge.log" --seed-file "$state/munge.seed"
slurmctld -D &
slurmd -D &
wait

#!/usr/bin/env bash
# A Slurm of three nodes, each with a pretend GPU and a disk of its own.
# Run it as root in new network, mount, UTS and PID namespaces.
# Usage: start.sh FOLDER none|slurmdbd
set -euo pipefail
state=$1 accounting=$2
export SLURM_CONF=$state/slurm.conf

hostname localhost
ip link set lo up
# With only 127.0.0.1, getaddrinfo takes the machine for one without IPv4.
ip address add 127.0.0.2/8 dev lo
cd "$state"
chmod 755 .
mkdir -p controller bin database n{1,2,3}/{spool,disk}
mknod gpu0 c 1 3

printf '#!/bin/sh\necho export SLURM_TMPDIR=%s/$SLURMD_NODENAME/disk\n' "$state" >prolog
# Root would see into hidden partitions. While the file `outage` exists, squeue gives up after a second.
cat >bin/squeue <<SQUEUE
#!/bin/sh
echo >>$state/polls
while test -e $state/pause; do sleep 0.2; done
if test -e $state/outage; then export SLURM_CONF=$state/hasty.conf; fi
exec setpriv --reuid=nobody $(type -p squeue) "\$@"
SQUEUE
printf '#!/bin/sh\ntest ! -e %s/$SLURMD_NODENAME/broken\n' "$state" >node-prolog
chmod +x prolog node-prolog bin/squeue

echo "Name=gpu Type=toy-80gb File=$state/gpu0" >gres.conf
cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$state/munge.socket,cred_expire=10
AccountingStorageType=accounting_storage/$accounting
AccountingStoragePass=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/%n/spool
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/%n/pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
TaskProlog=$state/prolog
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MinJobAge=3600
GresTypes=gpu
NodeName=DEFAULT CPUs=${CPUS:-4} RealMemory=64000 Gres=gpu:toy-80gb:1 Features=fast
NodeName=n1 NodeHostname=localhost Port=7101
NodeName=n2 NodeHostname=localhost Port=7102
NodeName=n3 NodeHostname=localhost Port=7103
PartitionName=gpus Nodes=ALL Hidden=YES
PartitionName=cpus Nodes=ALL
PartitionName=short Nodes=ALL MaxTime=6
PartitionName=single Nodes=n1
PartitionName=urgent Nodes=ALL PriorityTier=2
PartitionName=wrong Nodes=ALL Default=YES State=INACTIVE
CONF
{ cat slurm.conf && echo MessageTimeout=1; } >hasty.conf

scontrol --version >/dev/null # ends this script if the configuration cannot be read
head -c 128 /dev/urandom >munge.key
chmod 600 munge.key
munged --force --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munge.pid" \
    --log-file "$state/munge.log" --seed-file "$state/munge.seed"

if [[ $accounting == slurmdbd ]]; then
    options=(--no-defaults --user=root --datadir="$state/database" --innodb-flush-method=nosync --innodb-log-file-size=8M)
    mariadb-install-db "${options[@]}" --skip-test-db --auth-root-authentication-method=normal >/dev/null
    mariadbd "${options[@]}" --socket="$state/database.socket" --bind-address=127.0.0.1 &
    until [[ -S database.socket ]]; do sleep 0.2; done
    printf '%s\n' DbdHost=localhost SlurmUser=root "AuthInfo=socket=$state/munge.socket" "PidFile=$state/dbd.pid" \
        StorageType=accounting_storage/mysql StorageHost=127.0.0.1 StorageUser=root >slurmdbd.conf
    chmod 600 slurmdbd.conf
    slurmdbd -D &
    until sacctmgr -i add cluster test; do sleep 0.5; done
    sacctmgr -i add qos long
    sacctmgr -i add account lab
    sacctmgr -i add user root account=lab qos=normal,long
    printf '%s\n' AccountingStorageEnforce=associations,limits,qos "Prolog=$state/node-prolog" >>slurm.conf
fi
slurmctld -D &
for node in n1 n2 n3; do slurmd -D -N "$node" & done
touch started
wait

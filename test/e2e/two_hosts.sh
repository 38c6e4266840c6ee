#!/bin/sh
# Runs a command as four ranks on two hosts, which are namespaces joined by a virtual cable, and then
# prints the bytes that crossed it. Start it in fresh user, network, UTS and process namespaces.
set -eu
PATH=$PATH:/usr/sbin:/sbin

# mpirun calls this script in place of ssh.
if [ "$1" = 192.0.2.2 ]; then
  shift
  exec nsenter --target "$SECOND_HOST" --net --uts sh -c "$*"
fi

unshare --net --uts sleep 600 &
export SECOND_HOST=$!
while [ "$(readlink /proc/$SECOND_HOST/ns/net)" = "$(readlink /proc/self/ns/net)" ]; do sleep 0.01; done
ip link add cable type veth peer name cable netns "$SECOND_HOST"

# MPI takes ranks with one host name to share their memory.
# shellcheck disable=SC2016
configure='hostname $0 && ip link set lo up && ip address add $1/24 dev cable && ip link set cable up'
sh -c "$configure" first 192.0.2.1
nsenter --target "$SECOND_HOST" --net --uts sh -c "$configure" second 192.0.2.2

mpirun --allow-run-as-root --host 192.0.2.1:2,192.0.2.2:2 --bind-to none --wdir "$PWD" \
  --mca plm_rsh_agent "$0" --mca pml ob1 --mca btl self,vader,tcp --mca mpi_yield_when_idle 1 \
  --mca btl_vader_single_copy_mechanism none \
  --mca btl_tcp_if_include cable --mca oob_tcp_if_include cable "$@"
awk '$1 == "cable:" { print $2 + $10 }' /proc/net/dev

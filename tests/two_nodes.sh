#!/usr/bin/env bash
# Runs a command on two nodes, which are network namespaces joined by a link and nothing else. Each
# has Debian's stock hosts file, where its own name is 127.0.1.1, and gets NODE_RANK and MASTER_ADDR.
#   unshare --net --mount --map-root-user two_nodes.sh COMMAND...
set -euo pipefail
mount -t tmpfs none /run
ip netns add node0
ip netns add node1
ip link add link0 netns node0 type veth peer link1 netns node1
for rank in 0 1; do
    ip -n "node$rank" address add "10.99.0.1$rank/24" dev "link$rank"
    ip -n "node$rank" link set "link$rank" up
    ip -n "node$rank" link set lo up
    printf '127.0.0.1 localhost\n127.0.1.1 node%s\n10.99.0.1%s node%s\n' \
        $rank $((1 - rank)) $((1 - rank)) >"/run/hosts$rank"
done
start='hostname "node$NODE_RANK" && mount --bind "/run/hosts$NODE_RANK" /etc/hosts && exec "$@"'
unset GLOO_SOCKET_IFNAME
export MASTER_ADDR=node0
NODE_RANK=1 ip netns exec node1 unshare --uts sh -c "$start" sh "$@" &
NODE_RANK=0 ip netns exec node0 unshare --uts sh -c "$start" sh "$@"
wait $!

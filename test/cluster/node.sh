# shellcheck shell=bash
# One node: containerd, a kubelet and kube-proxy.

# The first node shares the control plane's directory.
directory_of() { if (($1 == 1)); then echo "$STATE"; else echo "$STATE/node$1"; fi; }

# import_image NUMBER FILE
import_image() { ctr -a "$(directory_of "$1")/containerd.sock" -n k8s.io images import "$2" >/dev/null; }

# node NUMBER: starts the node's programs, with their files in the current directory.
node() {
  local name=node$1 address dir setting
  address=$(address_of "$1")
  for dir in /run /var/lib/kubelet /var/lib/cni /var/log; do mkdir -p $dir && mount -t tmpfs tmpfs $dir; done
  mount --make-rshared /var/lib/kubelet
  # The kubelet rewrites these machine-wide settings: show it the values it wants instead.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    dir=sysctl-$(basename "${setting%=*}")
    echo "${setting#*=}" >"$dir" && mount --bind "$dir" "/proc/sys/${setting%=*}"
  done
  local runtime=runc
  if [[ $CLUSTER_RUNTIME == crun ]]; then
    runtime=$CACHE/crun/bin/crun
    # crun refuses a machine that has both versions of cgroups. The node has mounts of its own.
    ! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified
  fi
  mkdir -p cni
  cat >cni/10-test.conflist <<END
{"cniVersion": "1.0.0", "name": "test", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "$(pods_of "$1")", "gateway": "$address"}}]}
END
  cat >containerd.toml <<END
version = 2
root = "$PWD/containerd"
grpc.address = "$PWD/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "test.local/busybox:1"
restrict_oom_score_adj = true # there is no CAP_SYS_RESOURCE here
disable_apparmor = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/cni" }
containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", options = { BinaryName = "$runtime" } }
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix://$PWD/containerd.sock
clusterDNS: [$FIRST_IP]
clusterDomain: cluster.local
resolvConf: ""
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
maxPods: 250
syncFrequency: 3s # how soon a pod sees a changed Secret; the default is a minute
evictionHard: {memory.available: 50Mi}
imageGCHighThresholdPercent: 100
END
  rm -f containerd.sock
  daemon containerd containerd -c containerd.toml
  await test -S containerd.sock
  # A node that comes back still has its images.
  if [[ ! -e has-images ]]; then
    import_image "$1" "$CACHE/images/busybox.tar"
    import_image "$1" "$CACHE/images/mpi.tar"
    touch has-images
  fi
  daemon kubelet kubelet --kubeconfig="$KUBECONFIG" --config=kubelet.yaml --hostname-override="$name" --node-ip="$address"
  daemon kube-proxy kube-proxy --kubeconfig="$KUBECONFIG" --hostname-override="$name" --conntrack-max-per-core=0 \
    --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 --oom-score-adj=0 --cluster-cidr=10.88.0.0/16
  # The Node of one that was lost a moment ago still says Ready.
  await grep -qE 'Successfully registered node|Node was previously registered' kubelet.log
  await kubectl wait --for=condition=Ready "node/$name" --timeout=1s
}

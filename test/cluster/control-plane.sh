# shellcheck shell=bash
# The programs that a cluster has once. They run beside its first node, in its state directory.

control_plane() {
  openssl req -x509 -newkey rsa:2048 -nodes -days 7 -subj /CN=test -keyout tls.key -out tls.crt \
    -addext "subjectAltName=IP:127.0.0.1,IP:$FIRST_IP,IP:10.96.0.1,DNS:kubernetes.default.svc" 2>/dev/null
  local token; token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  kubectl config set-cluster test --server=https://127.0.0.1:6443 --certificate-authority=tls.crt --embed-certs
  kubectl config set-credentials admin --token="$token"
  kubectl config set-context test --cluster=test --user=admin
  kubectl config use-context test
  mkdir etcd && mount -t tmpfs tmpfs etcd
  daemon etcd etcd --data-dir etcd/data --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
  # WatchList needs a newer etcd than conda-forge's; left on, it fails watches that name no resourceVersion.
  daemon apiserver forever kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$FIRST_IP \
    --feature-gates=WatchList=false \
    --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv \
    --service-account-key-file=tls.key --service-account-signing-key-file=tls.key \
    --service-account-issuer=https://kubernetes.default.svc --service-cluster-ip-range=10.96.0.0/16 \
    --authorization-mode=RBAC --allow-privileged --enable-aggregator-routing \
    --enable-admission-plugins=OwnerReferencesPermissionEnforcement --kubelet-preferred-address-types=InternalIP
  await kubectl get --raw /readyz
  daemon controller-manager kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
    --root-ca-file=tls.crt --service-account-private-key-file=tls.key --kube-api-qps=500 --kube-api-burst=1000
  await kubectl get serviceaccount default
}

# What only a cluster with nodes needs.
scheduler_and_dns() {
  cat >Corefile <<END
cluster.local in-addr.arpa {
  bind $FIRST_IP
  kubernetes {
    kubeconfig $KUBECONFIG test
  }
}
. {
  bind $FIRST_IP
  template ANY ANY {
    rcode NXDOMAIN
  }
}
END
  daemon scheduler kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
  daemon coredns coredns -conf Corefile
}

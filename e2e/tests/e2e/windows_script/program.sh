#!/bin/sh
# Stands in for each program that the script downloads. The test fills in the versions.
name=$(basename "$0" .exe)
drive=${SystemDrive:?}

record() {
  echo "$name $*" >>"$HOST/calls"
}

case "$name $*" in
"${FAIL:-none}"*)
  [ "$name" != kubeadm ] || cp "$3" "$drive/etc/kubernetes/bootstrap-kubelet.conf"
  echo "a planted fault in $FAIL, with the token abcdef.0123456789secret" >&2
  exit 1
  ;;
"containerd --version") echo "containerd github.com/containerd/containerd vCONTAINERD_VERSION 0123abc" ;;
"containerd config default") cat "$HOST/default.toml" ;;
"containerd --register-service") record "$@" && echo Stopped >"$HOST/service-containerd" ;;
"crictl "*) grep -q Running "$HOST/service-containerd" ;;
"kubelet --version") echo "Kubernetes vKUBERNETES_VERSION" ;;
"kubelet "*) printf '%s\n' "$@" ;;
"nssm install kubelet "*) record install && echo Stopped >"$HOST/service-kubelet" ;;
"nssm set kubelet "*) echo "$3=$4" >>"$HOST/nssm" ;;
"kubeadm join --config "*)
  [ ! -e "$drive/etc/kubernetes/bootstrap-kubelet.conf" ] && grep -q Stopped "$HOST/service-kubelet" || exit 1
  record join
  cp "$3" "$HOST/../join.yaml"
  echo 'KUBELET_KUBEADM_ARGS="--one=1 --two=2"' >"$drive/var/lib/kubelet/kubeadm-flags.env"
  touch "$drive/etc/kubernetes/kubelet.conf"
  echo Running >"$HOST/service-kubelet"
  echo "This node has joined the cluster"
  ;;
"kubectl get node win-1 "*)
  echo "Warning: a line that is no JSON" >&2
  printf '{\n"status": {"conditions": [{"type": "Ready", "status": "%s", "message": "cni plugin not initialized"}]}}\n' "${READY:-True}"
  ;;
*) exit 64 ;;
esac

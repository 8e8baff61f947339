# flannel must be set up as well. Applying this file does not do that. SIG Windows withdrew its flannel manifests and
# images in April 2025, so prefer Calico. Otherwise build flannel's image and kube-proxy's from one revision of
# kubernetes-sigs/sig-windows-tools before 729ae7c, and take the Windows DaemonSet from the same.
#
# 1. In the ConfigMap kube-flannel-cfg, give net-conf.json this backend, and then restart flannel on every node:
#      "Backend": {"Type": "vxlan", "VNI": 4096, "Port": 4789}
# 2. In the Windows DaemonSet, set:
#      KUBERNETES_SERVICE_HOST={{host}}  KUBERNETES_SERVICE_PORT={{port}}
#      CNI_BIN_PATH=C:\opt\cni\bin  CNI_CONFIG_PATH=C:\etc\cni\net.d
#      SERVICE_SUBNET, to the serviceSubnet in the ConfigMap kubeadm-config
# 3. Every node needs a spec.podCIDR, which kubeadm's podSubnet brings.
# 4. On each Linux node, set net.bridge.bridge-nf-call-iptables=1.

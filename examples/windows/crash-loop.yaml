# A made-up dump, cut to what matters: a Server 2019 has joined, and flannel and kube-proxy crash-loop on it.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: control-plane
    labels: {kubernetes.io/os: linux, node-role.kubernetes.io/control-plane: ""}
  spec: {podCIDR: 10.244.0.0/24}
  status:
    nodeInfo: {kubeletVersion: v1.27.4, containerRuntimeVersion: "containerd://1.6.21"}
    conditions: [{type: Ready, status: "True"}]
- apiVersion: v1
  kind: Node
  metadata:
    name: win-1
    labels: {kubernetes.io/os: windows, node.kubernetes.io/windows-build: 10.0.17763}
  spec:
    podCIDR: 10.244.1.0/24
    taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]
  status:
    nodeInfo: {kubeletVersion: v1.27.4, containerRuntimeVersion: "containerd://1.6.6"}
    images: [{names: ["k8s.gcr.io/pause:3.6"], sizeBytes: 104158827}]
    conditions:
    - type: Ready
      status: "False"
      message: "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:Network plugin returns error: cni plugin not initialized"
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: kube-flannel-cfg, namespace: kube-flannel}
  data:
    net-conf.json: '{"Network": "10.244.0.0/16", "Backend": {"Type": "vxlan", "VNI": 4096, "Port": 4789}}'
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: kube-proxy, namespace: kube-system}
  spec:
    selector: {matchLabels: {k8s-app: kube-proxy}}
    template:
      metadata: {labels: {k8s-app: kube-proxy}}
      spec:
        nodeSelector: {kubernetes.io/os: linux}
        containers: [{name: kube-proxy, image: "registry.k8s.io/kube-proxy:v1.27.4"}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: kube-proxy-windows-x7k2p
    namespace: kube-system
    ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy-windows, controller: true}]
  spec:
    nodeName: win-1
    hostNetwork: true
    securityContext: {windowsOptions: {hostProcess: true}}
    containers:
    - name: kube-proxy
      image: sigwindowstools/kube-proxy:v1.27.4-flannel-hostprocess
      volumeMounts: [{name: kube-proxy, mountPath: /mounts/var/lib/kube-proxy}]
  status:
    phase: Running
    containerStatuses: [{name: kube-proxy, ready: false, state: {waiting: {reason: CrashLoopBackOff}}}]
- apiVersion: v1
  kind: Pod
  metadata:
    name: kube-flannel-ds-windows-amd64-9qzdn
    namespace: kube-flannel
    ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-flannel-ds-windows-amd64, controller: true}]
  spec:
    nodeName: win-1
    hostNetwork: true
    securityContext: {windowsOptions: {hostProcess: true}}
    containers:
    - name: kube-flannel
      image: sigwindowstools/flannel:v0.14.0-hostprocess
      volumeMounts: [{name: flannel-cfg, mountPath: /mounts/etc/kube-flannel/}]
  status:
    phase: Running
    containerStatuses: [{name: kube-flannel, ready: false, state: {waiting: {reason: CrashLoopBackOff}}}]

apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-proxy-windows
  namespace: kube-system
spec:
  selector:
    matchLabels: {k8s-app: kube-proxy-windows}
  template:
    metadata:
      labels: {k8s-app: kube-proxy-windows}
    spec:
      os: {name: windows}
      nodeSelector: {kubernetes.io/os: windows}
      tolerations: [{operator: Exists}]
      priorityClassName: system-node-critical
      # The account and the ConfigMap are those that kubeadm made for Linux.
      serviceAccountName: kube-proxy
      volumes:
      - {name: config, configMap: {name: kube-proxy}}
      hostNetwork: true
      securityContext:
        windowsOptions: {hostProcess: true, runAsUserName: 'NT AUTHORITY\system'}
      containers:
      - name: kube-proxy
        image: {{image}}
        # The image's script waits for the HNS network, and passes --proxy-mode=kernelspace and --source-vip.
        args: ["$env:CONTAINER_SANDBOX_MOUNT_POINT/kube-proxy/start.ps1"]
        workingDir: $env:CONTAINER_SANDBOX_MOUNT_POINT/kube-proxy/
        volumeMounts:
        - {name: config, mountPath: {{mounts}}/var/lib/kube-proxy}
        env:
        - {name: KUBE_NETWORK, value: {{network}}}
        - {name: CNI_BIN_PATH, value: 'C:\opt\cni\bin'}
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
        # Revisions of the script read one or the other.
        - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: NODENAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}

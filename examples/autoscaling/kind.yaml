# One node. Kubernetes waits 5 minutes before it scales down; here that is 20 seconds, so that you can watch it.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: autoscaling
kubeadmConfigPatches:
- |
  kind: ClusterConfiguration
  controllerManager:
    extraArgs:
      horizontal-pod-autoscaler-downscale-stabilization: 20s

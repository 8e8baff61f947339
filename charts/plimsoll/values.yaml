# `plimsoll install --values` takes the same settings. The namespace is the release's.

# Empty for plimsoll:VERSION, as `cargo xtask image` names it.
image: ""
imagePullSecrets: []

# The parts to run: scheduler, metrics, autoscaler, sizer and rebalancer. Empty means the first three, but for `metrics`
# where another server has metrics.k8s.io, or where the cluster cannot be seen, as in `helm template` and Argo CD.
only: []
# Run all parts in one Deployment, whose one account then has all their rights.
singleDeployment: false
# Run HorizontalPodAutoscalers too. Turn off Kubernetes' own controller first.
manageHpa: false
# Add the sizer, and have it serve every VerticalPodAutoscaler. Turn off the stock recommender and updater first.
manageVpa: false
# Add the rebalancer, which evicts pods to move them to better nodes.
rebalance: false
# Do not verify the kubelets' certificates.
kubeletInsecureTls: false
# A KubeSchedulerConfiguration, whose profiles are served in place of `plimsoll`.
schedulerConfig: {}
# More flags for `plimsoll run`, and the files that they name.
extraArgs: []
extraVolumes: []
extraVolumeMounts: []

# For each Deployment.
replicas: 2
# Memory grows with the cluster, so any limit would be wrong for some.
resources:
  requests:
    cpu: 100m
    memory: 200Mi
# The class `plimsoll` is installed too, and has the highest value below Kubernetes' own.
priorityClassName: plimsoll
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}

# 0 for 10250, which the control planes of EKS and GKE may reach, or for 10260 with hostNetwork, where the kubelet has that.
port: 0
# The own Deployments of the scheduler, autoscaler, sizer and rebalancer then take the four ports after `port`.
hostNetwork: false

# These are the flags of `plimsoll install`. The namespace is the release's.

# Empty for plimsoll:VERSION, as `cargo xtask image` names it.
image: ""
# The parts to run. `metrics` is left out where another server has metrics.k8s.io.
only: [scheduler, metrics, autoscaler]
# Run HorizontalPodAutoscalers too. Turn off Kubernetes' own controller first.
manageHpa: false
# Do not verify the kubelets' certificates.
kubeletInsecureTls: false

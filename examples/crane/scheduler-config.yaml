apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- schedulerName: crane-scheduler
  plugins:
    filter: {enabled: [{name: Dynamic}]}
    score: {enabled: [{name: Dynamic, weight: 3}]}
  pluginConfig:
  - name: Dynamic
    args: {policyConfigPath: policy.yaml}

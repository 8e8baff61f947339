# Generated from the types of plimsoll-model by `UPDATE_CRDS=1 cargo test`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rebalancepolicies.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    kind: RebalancePolicy
    plural: rebalancepolicies
    singular: rebalancepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.dryRun
      name: DryRun
      type: boolean
    - jsonPath: .spec.hotCpuPercent
      name: HotCPU
      type: integer
    - jsonPath: .spec.maxMovesPerHour
      name: MovesPerHour
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Says when Plimsoll's rebalancer moves pods, and how many. It does not turn the
          rebalancer on.
        properties:
          spec:
            description: When pods are moved, and how many.
            properties:
              dryRun:
                default: false
                description: Move nothing, and say in events and in the log what would be moved.
                type: boolean
              emptyBelowPercent:
                default: 0
                description: >-
                  Empty a node of which less than this share of both CPU and memory is requested,
                  so that a node autoscaler can remove it. With 0, no node is emptied.
                format: int32
                maximum: 100
                minimum: 0
                type: integer
              excludedNamespaces:
                default: []
                description: The namespaces whose pods are never moved.
                items:
                  type: string
                maxItems: 1000
                type: array
              hotCpuPercent:
                default: 80
                description: A node is hot while it uses more than this share of its allocatable CPU.
                format: int32
                maximum: 100
                minimum: 1
                type: integer
              hotForSeconds:
                default: 60
                description: For how long a node must be hot before a pod is moved off it.
                format: int32
                maximum: 86400
                minimum: 0
                type: integer
              hotMemoryPercent:
                default: 90
                description: A node is hot while it uses more than this share of its allocatable memory.
                format: int32
                maximum: 100
                minimum: 1
                type: integer
              maxMovesPerHour:
                default: 120
                description: The most moves in the whole cluster within an hour.
                format: int32
                maximum: 10000
                minimum: 0
                type: integer
              maxMovesPerNode:
                default: 12
                description: The most moves off one node, or on to it, within an hour.
                format: int32
                maximum: 10000
                minimum: 0
                type: integer
              maxMovesPerWorkload:
                default: 20
                description: The most moves of one workload's pods within an hour.
                format: int32
                maximum: 10000
                minimum: 0
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a cluster has one policy, which is named default
          rule: self.metadata.name == 'default'
    served: true
    storage: true

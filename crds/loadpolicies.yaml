# Generated from the types of plimsoll-model by `UPDATE_CRDS=1 cargo test`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: loadpolicies.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    kind: LoadPolicy
    plural: loadpolicies
    singular: loadpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.hardLimit.cpu
      name: CPU
      type: integer
    - jsonPath: .spec.hardLimit.memory
      name: Memory
      type: integer
    - jsonPath: .spec.maxSampleAge
      name: MaxSampleAge
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Overruled")].status
      name: Overruled
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Says how Plimsoll's scheduler places pods by load, from the next pod on. Where
          there are several, the strictest value of each setting holds.
        properties:
          spec:
            description: >-
              LoadAware's settings. Each takes the place of the plugin's argument of the same
              name, in every profile.
            properties:
              hardLimit:
                default: {}
                description: >-
                  Rejects a node that, with the pod, is expected to use more than this in the
                  next half hour. A node autoscaler goes by requests, so it adds no node for a pod
                  that this leaves Pending.
                properties:
                  cpu:
                    description: In percent of the node's allocatable CPU.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  memory:
                    description: In percent of the node's allocatable memory.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                type: object
              maxSampleAge:
                default: 180s
                description: >-
                  A node whose last sample is older counts by its requests. Write it as in 90s or
                  1h30m.
                maxLength: 16
                pattern: ^([0-9]+h)?([0-9]+m)?([0-9]+s)?$
                type: string
                x-kubernetes-validations:
                - message: should be at least 1s, and under 24h
                  rule: duration(self) >= duration('1s') && duration(self) < duration('24h')
            type: object
          status:
            description: What the leading scheduler has made of the spec.
            properties:
              conditions:
                description: "Ready: the scheduler has taken in the whole spec. Overruled: another policy is stricter in some setting."
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last flipped.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - type
                  - status
                  - lastTransitionTime
                  - reason
                  - message
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that the scheduler goes by.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

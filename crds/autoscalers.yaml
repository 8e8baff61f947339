# Generated from the types of plimsoll-model by `UPDATE_CRDS=1 cargo test`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: autoscalers.plimsoll.dev
spec:
  group: plimsoll.dev
  names:
    kind: Autoscaler
    plural: autoscalers
    singular: autoscaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scaleTargetRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.scaleTargetRef.name
      name: Target
      type: string
    - jsonPath: .spec.minReplicas
      name: MinPods
      type: integer
    - jsonPath: .spec.maxReplicas
      name: MaxPods
      type: integer
    - jsonPath: .status.currentReplicas
      name: Replicas
      type: integer
    - jsonPath: .status.desiredReplicas
      name: Desired
      type: integer
    - jsonPath: .spec.dryRun
      name: DryRun
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="ScalingActive")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Sets the replicas of a workload from its metrics, as each sample arrives. It
          stands aside where a HorizontalPodAutoscaler has the same target.
        properties:
          spec:
            description: >-
              What to scale, between which sizes, and by which metrics. It takes the spec of
              an autoscaling/v2 HorizontalPodAutoscaler as it is.
            properties:
              adaptive:
                description: >-
                  Size the headroom from the workload's own history, start-up time and forecast
                  errors. This takes the place of the first cpu Utilization target, which still
                  applies during the first hour.
                properties:
                  unservedPercent:
                    default: 0.1
                    description: >-
                      The share of the CPU demand, in percent, that may exceed the requests of the
                      ready pods. Less takes more pods.
                    format: double
                    maximum: 10.0
                    minimum: 0.001
                    type: number
                    x-kubernetes-validations:
                    - message: should be greater than or equal to 0.001
                      rule: self >= 0.001
                type: object
              behavior:
                description: >-
                  How fast the size may change. Without it the size at most doubles, or reaches
                  4, in 15 s, and falls only to the highest proposal of the last 5 minutes.
                properties:
                  scaleDown:
                    description: "By default: a window of 5 minutes, and no limit."
                    properties:
                      policies:
                        description: Limits on the change in a period.
                        items:
                          properties:
                            periodSeconds:
                              description: The period.
                              format: int32
                              maximum: 1800
                              minimum: 1
                              type: integer
                            type:
                              description: >-
                                Whether the value is a number of pods, or a percentage of the size at the start
                                of the period.
                              enum:
                              - Pods
                              - Percent
                              type: string
                            value:
                              description: The change that is allowed.
                              format: int32
                              minimum: 1
                              type: integer
                          required:
                          - type
                          - value
                          - periodSeconds
                          type: object
                        maxItems: 100
                        type: array
                      selectPolicy:
                        description: >-
                          Max, the default, takes the policy that allows the most change, Min the least,
                          and Disabled allows none.
                        enum:
                        - Max
                        - Min
                        - Disabled
                        type: string
                      stabilizationWindowSeconds:
                        description: The size moves only as far as every proposal of this many seconds agrees.
                        format: int32
                        maximum: 3600
                        minimum: 0
                        type: integer
                      tolerance:
                        description: >-
                          The share by which a metric must miss its target before the size changes. The
                          default is 0.1.
                        pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  scaleUp:
                    description: "By default: no window, and 4 pods or 100% in 15 s, whichever is more."
                    properties:
                      policies:
                        description: Limits on the change in a period.
                        items:
                          properties:
                            periodSeconds:
                              description: The period.
                              format: int32
                              maximum: 1800
                              minimum: 1
                              type: integer
                            type:
                              description: >-
                                Whether the value is a number of pods, or a percentage of the size at the start
                                of the period.
                              enum:
                              - Pods
                              - Percent
                              type: string
                            value:
                              description: The change that is allowed.
                              format: int32
                              minimum: 1
                              type: integer
                          required:
                          - type
                          - value
                          - periodSeconds
                          type: object
                        maxItems: 100
                        type: array
                      selectPolicy:
                        description: >-
                          Max, the default, takes the policy that allows the most change, Min the least,
                          and Disabled allows none.
                        enum:
                        - Max
                        - Min
                        - Disabled
                        type: string
                      stabilizationWindowSeconds:
                        description: The size moves only as far as every proposal of this many seconds agrees.
                        format: int32
                        maximum: 3600
                        minimum: 0
                        type: integer
                      tolerance:
                        description: >-
                          The share by which a metric must miss its target before the size changes. The
                          default is 0.1.
                        pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
              dryRun:
                description: Change nothing, and record in the status and in events what would be done.
                type: boolean
              maxReplicas:
                description: The most replicas.
                format: int32
                minimum: 1
                type: integer
              metrics:
                description: >-
                  Each metric proposes a size, and the largest wins. With none, the target is 80%
                  of the requested CPU.
                items:
                  anyOf:
                  - properties:
                      type:
                        enum:
                        - Resource
                    required:
                    - type
                    - resource
                  - properties:
                      type:
                        enum:
                        - ContainerResource
                    required:
                    - type
                    - containerResource
                  - properties:
                      type:
                        enum:
                        - Pods
                    required:
                    - type
                    - pods
                  - properties:
                      type:
                        enum:
                        - Object
                    required:
                    - type
                    - object
                  - properties:
                      type:
                        enum:
                        - External
                    required:
                    - type
                    - external
                  properties:
                    containerResource:
                      description: CPU or memory, of one container in each pod.
                      properties:
                        container:
                          description: The container's name.
                          type: string
                        name:
                          description: cpu or memory.
                          type: string
                        target:
                          anyOf:
                          - properties:
                              type:
                                enum:
                                - Utilization
                            required:
                            - type
                            - averageUtilization
                          - properties:
                              type:
                                enum:
                                - AverageValue
                            required:
                            - type
                            - averageValue
                          description: The level to keep.
                          properties:
                            averageUtilization:
                              description: >-
                                Usage as a percentage of the pods' requests. A request that is not set takes
                                the value of its limit.
                              format: int32
                              minimum: 1
                              type: integer
                            averageValue:
                              description: Usage for each pod.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type:
                              description: Which other field is set.
                              enum:
                              - Utilization
                              - AverageValue
                              type: string
                          required:
                          - type
                          type: object
                      required:
                      - name
                      - container
                      - target
                      type: object
                    external:
                      description: A metric from outside the cluster. Its series are added up.
                      properties:
                        metric:
                          description: Which metric.
                          properties:
                            name:
                              description: The metric's name.
                              minLength: 1
                              type: string
                            selector:
                              description: Picks among the metric's series.
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    description: One condition on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        type: string
                                      operator:
                                        description: How the label is held against the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: None for Exists and DoesNotExist.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must all be there.
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        target:
                          anyOf:
                          - properties:
                              type:
                                enum:
                                - Value
                            required:
                            - type
                            - value
                          - properties:
                              type:
                                enum:
                                - AverageValue
                            required:
                            - type
                            - averageValue
                          description: The level to keep.
                          properties:
                            averageValue:
                              description: The metric, divided by the number of replicas.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type:
                              description: Which other field is set.
                              enum:
                              - Value
                              - AverageValue
                              type: string
                            value:
                              description: The metric as it is.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - type
                          type: object
                      required:
                      - metric
                      - target
                      type: object
                    object:
                      description: A custom metric of one object in this namespace.
                      properties:
                        describedObject:
                          description: The object that the metric is about.
                          properties:
                            apiVersion:
                              description: Such as apps/v1.
                              type: string
                            kind:
                              description: Such as Deployment.
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              minLength: 1
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        metric:
                          description: Which metric.
                          properties:
                            name:
                              description: The metric's name.
                              minLength: 1
                              type: string
                            selector:
                              description: Picks among the metric's series.
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    description: One condition on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        type: string
                                      operator:
                                        description: How the label is held against the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: None for Exists and DoesNotExist.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must all be there.
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        target:
                          anyOf:
                          - properties:
                              type:
                                enum:
                                - Value
                            required:
                            - type
                            - value
                          - properties:
                              type:
                                enum:
                                - AverageValue
                            required:
                            - type
                            - averageValue
                          description: The level to keep.
                          properties:
                            averageValue:
                              description: The metric, divided by the number of replicas.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type:
                              description: Which other field is set.
                              enum:
                              - Value
                              - AverageValue
                              type: string
                            value:
                              description: The metric as it is.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - type
                          type: object
                      required:
                      - describedObject
                      - metric
                      - target
                      type: object
                    pods:
                      description: A custom metric of each pod.
                      properties:
                        metric:
                          description: Which metric.
                          properties:
                            name:
                              description: The metric's name.
                              minLength: 1
                              type: string
                            selector:
                              description: Picks among the metric's series.
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    description: One condition on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        type: string
                                      operator:
                                        description: How the label is held against the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: None for Exists and DoesNotExist.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must all be there.
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        target:
                          anyOf:
                          - properties:
                              type:
                                enum:
                                - AverageValue
                            required:
                            - type
                            - averageValue
                          description: The level to keep.
                          properties:
                            averageValue:
                              description: The metric's mean over the pods.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type:
                              description: Which other field is set.
                              enum:
                              - AverageValue
                              type: string
                          required:
                          - type
                          type: object
                      required:
                      - metric
                      - target
                      type: object
                    resource:
                      description: CPU or memory, over all of a pod's containers.
                      properties:
                        name:
                          description: cpu or memory.
                          type: string
                        target:
                          anyOf:
                          - properties:
                              type:
                                enum:
                                - Utilization
                            required:
                            - type
                            - averageUtilization
                          - properties:
                              type:
                                enum:
                                - AverageValue
                            required:
                            - type
                            - averageValue
                          description: The level to keep.
                          properties:
                            averageUtilization:
                              description: >-
                                Usage as a percentage of the pods' requests. A request that is not set takes
                                the value of its limit.
                              format: int32
                              minimum: 1
                              type: integer
                            averageValue:
                              description: Usage for each pod.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type:
                              description: Which other field is set.
                              enum:
                              - Utilization
                              - AverageValue
                              type: string
                          required:
                          - type
                          type: object
                      required:
                      - name
                      - target
                      type: object
                    type:
                      description: Which other field is set.
                      enum:
                      - Resource
                      - ContainerResource
                      - Pods
                      - Object
                      - External
                      type: string
                  required:
                  - type
                  type: object
                maxItems: 100
                type: array
              minReplicas:
                default: 1
                description: The fewest replicas. It can be 0 only with an Object or External metric.
                format: int32
                minimum: 0
                type: integer
              scaleTargetRef:
                description: The object to scale, in this namespace. It must have a scale subresource.
                properties:
                  apiVersion:
                    description: Such as apps/v1.
                    type: string
                  kind:
                    description: Such as Deployment.
                    minLength: 1
                    type: string
                  name:
                    description: The object's name.
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
            required:
            - scaleTargetRef
            - maxReplicas
            type: object
            x-kubernetes-validations:
            - message: maxReplicas must be at least minReplicas
              rule: self.minReplicas <= self.maxReplicas
            - message: minReplicas can be 0 only with an Object or External metric
              rule: >-
                self.minReplicas > 0 || has(self.metrics) && self.metrics.exists(m, m.type in
                ['Object', 'External'])
            - message: adaptive needs a cpu metric with a Utilization target
              rule: "!has(self.adaptive) || !has(self.metrics) || size(self.metrics) == 0 || self.metrics.exists(m, m.type == 'Resource' && m.resource.name == 'cpu' && m.resource.target.type == 'Utilization' || m.type == 'ContainerResource' && m.containerResource.name == 'cpu' && m.containerResource.target.type == 'Utilization')"
          status:
            description: What the autoscaler last saw and did.
            properties:
              conditions:
                description: >-
                  AbleToScale, ScalingActive and ScalingLimited as a HorizontalPodAutoscaler has
                  them, and ContainersLeftOut.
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
              currentMetrics:
                description: >-
                  The last value of each metric, in the order of the spec. One that could not be
                  read has an empty type.
                items:
                  anyOf:
                  - properties:
                      type:
                        enum:
                        - Resource
                    required:
                    - type
                    - resource
                  - properties:
                      type:
                        enum:
                        - ContainerResource
                    required:
                    - type
                    - containerResource
                  - properties:
                      type:
                        enum:
                        - Pods
                    required:
                    - type
                    - pods
                  - properties:
                      type:
                        enum:
                        - Object
                    required:
                    - type
                    - object
                  - properties:
                      type:
                        enum:
                        - External
                    required:
                    - type
                    - external
                  - properties:
                      type:
                        enum:
                        - ""
                    required:
                    - type
                  properties:
                    containerResource:
                      description: CPU or memory, of one container in each pod.
                      properties:
                        container:
                          description: The container's name.
                          type: string
                        current:
                          description: The last value, in the terms of the target.
                          properties:
                            averageUtilization:
                              description: Usage as a percentage of the pods' requests.
                              format: int32
                              type: integer
                            averageValue:
                              description: The metric for each pod.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            value:
                              description: The metric as it is.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        name:
                          description: cpu or memory.
                          type: string
                      required:
                      - name
                      - current
                      type: object
                    external:
                      description: A metric from outside the cluster.
                      properties:
                        current:
                          description: The last value, in the terms of the target.
                          properties:
                            averageUtilization:
                              description: Usage as a percentage of the pods' requests.
                              format: int32
                              type: integer
                            averageValue:
                              description: The metric for each pod.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            value:
                              description: The metric as it is.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        describedObject:
                          description: The object that the metric is about.
                          properties:
                            apiVersion:
                              description: Such as apps/v1.
                              type: string
                            kind:
                              description: Such as Deployment.
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              minLength: 1
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        metric:
                          description: Which metric.
                          properties:
                            name:
                              description: The metric's name.
                              minLength: 1
                              type: string
                            selector:
                              description: Picks among the metric's series.
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    description: One condition on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        type: string
                                      operator:
                                        description: How the label is held against the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: None for Exists and DoesNotExist.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must all be there.
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                      required:
                      - metric
                      - current
                      type: object
                    object:
                      description: A custom metric of one object.
                      properties:
                        current:
                          description: The last value, in the terms of the target.
                          properties:
                            averageUtilization:
                              description: Usage as a percentage of the pods' requests.
                              format: int32
                              type: integer
                            averageValue:
                              description: The metric for each pod.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            value:
                              description: The metric as it is.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        describedObject:
                          description: The object that the metric is about.
                          properties:
                            apiVersion:
                              description: Such as apps/v1.
                              type: string
                            kind:
                              description: Such as Deployment.
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              minLength: 1
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        metric:
                          description: Which metric.
                          properties:
                            name:
                              description: The metric's name.
                              minLength: 1
                              type: string
                            selector:
                              description: Picks among the metric's series.
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    description: One condition on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        type: string
                                      operator:
                                        description: How the label is held against the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: None for Exists and DoesNotExist.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must all be there.
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                      required:
                      - metric
                      - current
                      type: object
                    pods:
                      description: A custom metric of each pod.
                      properties:
                        current:
                          description: The last value, in the terms of the target.
                          properties:
                            averageUtilization:
                              description: Usage as a percentage of the pods' requests.
                              format: int32
                              type: integer
                            averageValue:
                              description: The metric for each pod.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            value:
                              description: The metric as it is.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        describedObject:
                          description: The object that the metric is about.
                          properties:
                            apiVersion:
                              description: Such as apps/v1.
                              type: string
                            kind:
                              description: Such as Deployment.
                              minLength: 1
                              type: string
                            name:
                              description: The object's name.
                              minLength: 1
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        metric:
                          description: Which metric.
                          properties:
                            name:
                              description: The metric's name.
                              minLength: 1
                              type: string
                            selector:
                              description: Picks among the metric's series.
                              properties:
                                matchExpressions:
                                  description: Requirements that must all hold.
                                  items:
                                    description: One condition on one label.
                                    properties:
                                      key:
                                        description: The label's key.
                                        type: string
                                      operator:
                                        description: How the label is held against the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: None for Exists and DoesNotExist.
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  description: Labels that must all be there.
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                      required:
                      - metric
                      - current
                      type: object
                    resource:
                      description: CPU or memory, over all of a pod's containers.
                      properties:
                        container:
                          description: The container's name.
                          type: string
                        current:
                          description: The last value, in the terms of the target.
                          properties:
                            averageUtilization:
                              description: Usage as a percentage of the pods' requests.
                              format: int32
                              type: integer
                            averageValue:
                              description: The metric for each pod.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            value:
                              description: The metric as it is.
                              pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                        name:
                          description: cpu or memory.
                          type: string
                      required:
                      - name
                      - current
                      type: object
                    type:
                      description: Which other field is set.
                      enum:
                      - Resource
                      - ContainerResource
                      - Pods
                      - Object
                      - External
                      - ""
                      type: string
                  required:
                  - type
                  type: object
                type: array
              currentReplicas:
                default: 0
                description: The size that it found.
                format: int32
                minimum: 0
                type: integer
              desiredReplicas:
                default: 0
                description: The size that it set, or in a dry run would have set.
                format: int32
                minimum: 0
                type: integer
              lastScaleTime:
                description: When it last changed the size.
                format: date-time
                type: string
              learnt:
                description: >-
                  What the adaptive mode has learnt, encoded, so that it outlasts a restart.
                  Remove it to have that learnt anew.
                maxLength: 4096
                type: string
              observedGeneration:
                description: The generation of the spec that this status is about.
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

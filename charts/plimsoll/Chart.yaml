apiVersion: v2
name: plimsoll
description: A load-aware scheduler, a metrics API and an autoscaler, in one program
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"

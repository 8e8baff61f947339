apiVersion: demo.example.com/v1alpha1
kind: Widget
metadata:
  name: sample
spec:
  resourceName: first
  additionalInfo: Hello

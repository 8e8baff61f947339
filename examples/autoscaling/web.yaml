# A web server whose one page, /cgi-bin/work, keeps the CPU busy for three seconds.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: web
        image: busybox:lab
        command:
        - sh
        - -c
        - |
          mkdir -p /tmp/www/cgi-bin
          cat > /tmp/www/cgi-bin/work <<'END'
          #!/bin/sh
          timeout 3 yes > /dev/null
          printf 'Content-Type: text/plain\r\n\r\ndone\n'
          END
          chmod +x /tmp/www/cgi-bin/work
          exec httpd -f -h /tmp/www
        resources:
          # With no requests, a pod requests its limits.
          limits: {cpu: 30m, memory: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
  - port: 80

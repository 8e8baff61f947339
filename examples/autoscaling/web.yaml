# A web server whose one page, /cgi-bin/work, takes a few milliseconds of CPU.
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
          i=0; while [ $i -lt 2000 ]; do i=$((i + 1)); done
          printf 'Content-Type: text/plain\r\n\r\ndone\n'
          END
          chmod +x /tmp/www/cgi-bin/work
          exec httpd -f -h /tmp/www
        resources:
          # With no requests, a pod requests its limits.
          limits: {cpu: 100m, memory: 64Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
  - port: 80

apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 2
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: web
        image: sublet.local/busybox:1
        command: [sh, -c, 'echo "hello from $(hostname)" | tee /tmp/index.html; httpd -f -p 8080 -h /tmp']
        readinessProbe:
          httpGet: {port: 8080}
          periodSeconds: 2

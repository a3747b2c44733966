# Two web servers. Each answers / with $ANSWER, /cgi-bin/client with the client's address as the proxy
# gave it, and /cgi-bin/size with the size of the body.
apiVersion: v1
kind: ConfigMap
metadata: {name: scripts}
data:
  start: |
    mkdir -p /tmp/cgi-bin && cd /tmp
    echo "$ANSWER" >index.html
    printf '#!/bin/sh\necho; echo "$HTTP_X_REAL_IP"\n' >cgi-bin/client
    printf '#!/bin/sh\nsize=$(wc -c); echo; echo "$size"\n' >cgi-bin/size
    sed -i '2i echo Content-Type: text/plain' cgi-bin/*
    chmod +x cgi-bin/*
    trap exit TERM
    httpd -f -p 8080 &
    wait
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: httpd
          image: localhost/busybox
          imagePullPolicy: Never
          command: [sh, /scripts/start]
          env: [{name: ANSWER, value: web}]
          readinessProbe: {httpGet: {path: /, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
          lifecycle: {preStop: {exec: {command: [sleep, "3"]}}}
          volumeMounts: [{name: scripts, mountPath: /scripts}]
      volumes: [{name: scripts, configMap: {name: scripts}}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: next}
spec:
  replicas: 1
  selector:
    matchLabels: {app: next}
  template:
    metadata:
      labels: {app: next}
    spec:
      containers:
        - name: httpd
          image: localhost/busybox
          imagePullPolicy: Never
          command: [sh, /scripts/start]
          env: [{name: ANSWER, value: next}]
          readinessProbe: {httpGet: {path: /, port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
          lifecycle: {preStop: {exec: {command: [sleep, "3"]}}}
          volumeMounts: [{name: scripts, mountPath: /scripts}]
      volumes: [{name: scripts, configMap: {name: scripts}}]
---
apiVersion: v1
kind: Service
metadata: {name: next}
spec:
  selector: {app: next}
  ports: [{port: 80, targetPort: 8080}]

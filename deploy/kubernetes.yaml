# Stateless replicas of acs serve. This file has not been applied to a cluster.
#
# Set the image to one that holds your policy (docs/server.md), and first run:
#   kubectl create secret generic acs --from-literal=token="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: acs
spec:
  replicas: 2
  selector:
    matchLabels: {app: acs}
  strategy:
    # A policy that does not load never becomes ready, so the old replicas stay.
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: acs}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # More than --drain-delay, --timeout and ten seconds to write.
      terminationGracePeriodSeconds: 80
      containers:
        - name: acs
          image: acs-with-policy:1
          args:
            - serve
            - --listen=:8181
            - --token-file=/secrets/token
            - --drain-delay=5s
            - --max-concurrent=32
            # One body can take 100 times its size, which must stay well under GOMEMLIMIT.
            - --max-body-bytes=4194304
          env:
            # This also sets --max-bytes-in-flight. Keep it a fifth under the memory limit.
            - {name: GOMEMLIMIT, value: 800MiB}
          ports:
            - {name: http, containerPort: 8181}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: acs}
---
apiVersion: v1
kind: Service
metadata:
  name: acs
spec:
  selector: {app: acs}
  ports:
    - {name: http, port: 8181, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: acs
spec:
  # With no replica, every action is denied.
  minAvailable: 1
  selector:
    matchLabels: {app: acs}

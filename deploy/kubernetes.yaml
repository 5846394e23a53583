# Two instances of the decision service. Push the image, name it below, and create the secret first:
#   kubectl create secret generic sluicegate --from-literal=REDIS_URL=redis://redis:6379 \
#     --from-literal=SERVICE_TOKEN="$(openssl rand -hex 32)" --from-literal=ADMIN_TOKEN="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluicegate
data:
  # An edit reaches the pods when the kubelet next syncs, and is reloaded without a restart.
  rules.yaml: |
    store: ${REDIS_URL}
    service:
      listen: 0.0.0.0:8081
      grpc: 0.0.0.0:8082
      token: ${SERVICE_TOKEN}
      envoy: [envoy-limits.yaml]
    admin:
      listen: 0.0.0.0:9090
      token: ${ADMIN_TOKEN}
    # The addresses of the proxy's pods. Narrow this to your cluster's range.
    trustedProxies: [10.0.0.0/8]
    rules:
      - name: api
        match: { path: /api/** }
        limits: [100/min]
  envoy-limits.yaml: |
    domain: edge
    descriptors:
      - key: remote_address
        rate_limit: { unit: minute, requests_per_unit: 100 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluicegate
spec:
  replicas: 2
  selector:
    matchLabels: { app: sluicegate }
  template:
    metadata:
      labels: { app: sluicegate }
    spec:
      automountServiceAccountToken: false
      # Above the drain delay and the drain timeout together.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: sluicegate }
      containers:
        - name: sluicegate
          image: sluicegate:0.3.0
          args: [serve, /etc/sluicegate/rules.yaml, --drain-delay, 5s, --drain-timeout, 20s]
          envFrom:
            - secretRef: { name: sluicegate }
          ports:
            - { name: http, containerPort: 8081 }
            - { name: grpc, containerPort: 8082 }
            - { name: admin, containerPort: 9090 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          # One process uses one core, so add replicas rather than CPU. A CPU limit would add pauses to every request.
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: rules, mountPath: /etc/sluicegate, readOnly: true }
      volumes:
        - name: rules
          configMap: { name: sluicegate }
---
apiVersion: v1
kind: Service
metadata:
  name: sluicegate
spec:
  selector: { app: sluicegate }
  ports:
    - { name: http, port: 8081, targetPort: http }
    - { name: grpc, port: 8082, targetPort: grpc, appProtocol: kubernetes.io/h2c }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluicegate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: sluicegate }

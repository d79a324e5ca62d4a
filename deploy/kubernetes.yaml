# Two replicas on a PostgreSQL that you provide. Put your image's name below, then:
#   kubectl create secret generic hellig --from-env-file=.env
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hellig
spec:
  replicas: 2
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: hellig}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hellig}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      terminationGracePeriodSeconds: 125 # The pause below, plus your slowest tool.
      automountServiceAccountToken: false
      enableServiceLinks: false # They would set HELLIG_* variables, after the Service's name.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: hellig}
      containers:
        - name: bot
          image: registry.example.com/mybot:0.1.0
          envFrom:
            - secretRef: {name: hellig}
          env:
            # Named, so that a pod without a postgresql:// URL does not start on a file of its own.
            - name: HELLIG_STORE
              valueFrom:
                secretKeyRef: {name: hellig, key: HELLIG_STORE}
            - {name: HELLIG_HTTP, value: "0.0.0.0:8080"}
            - {name: HELLIG_LOG_FORMAT, value: json}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: "/readyz?platforms=any", port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            preStop: # Lets the Service stop sending webhooks here before the port closes.
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: hellig
spec:
  selector: {app.kubernetes.io/name: hellig}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hellig
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: hellig}

# An owner and a standby on your PostgreSQL database. docs/install.md creates the secrets.
apiVersion: v1
kind: ConfigMap
metadata:
  name: busbridge
data:
  busbridge.yaml: |
    store: postgresql://busbridge@postgres/busbridge?sslmode=verify-full&sslrootcert=/etc/busbridge/database-ca.crt
    # Below the volume's top, which Kubernetes opens to the group.
    data_dir: /var/lib/busbridge/data
    log_format: json
    listeners:
      - url: amqps://0.0.0.0:5671
        certificate_file: tls.crt
        key_file: tls.key
    login:
      users:
        - {name: app, password_file: app.password, groups: [apps]}
    buses:
      - name: Main
        connectors: [group:apps]
        senders: [group:apps]
        receivers: [group:apps]
        queues:
          - name: Default.Queue
---
# Clients list both pods, busbridge-0.busbridge and busbridge-1.busbridge. Only the owner listens.
apiVersion: v1
kind: Service
metadata:
  name: busbridge
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: busbridge}
  ports:
    - {name: amqps, port: 5671}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: busbridge
spec:
  replicas: 2
  podManagementPolicy: Parallel
  serviceName: busbridge
  selector:
    matchLabels: {app.kubernetes.io/name: busbridge}
  template:
    metadata:
      labels: {app.kubernetes.io/name: busbridge}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 5672
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: busbridge}
      containers:
        - name: busbridge
          image: busbridge:0.2.0
          env:
            # libpq ignores a password file that the group can read, as it can a mounted secret.
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: busbridge-database, key: password}
          ports:
            - {name: amqps, containerPort: 5671}
          # A standby answers `status`. It fails /healthz, which would halt every rolling update.
          readinessProbe:
            exec: {command: [busbridge, status]}
            timeoutSeconds: 5
          # Patient, as a takeover may load a large backlog. A standby replaces a hung owner anyway.
          livenessProbe:
            exec: {command: [busbridge, status]}
            timeoutSeconds: 10
            failureThreshold: 90
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 3Gi} # Room for the default limits.total_memory.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: configuration, mountPath: /etc/busbridge, readOnly: true}
            - {name: data, mountPath: /var/lib/busbridge}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: configuration
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: busbridge}
              - secret: {name: busbridge-tls}
              - secret: {name: busbridge-users}
              - secret:
                  name: busbridge-database
                  items: [{key: ca.crt, path: database-ca.crt}]
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: busbridge
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: busbridge}

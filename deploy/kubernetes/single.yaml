# One bridge, with its SQLite store on a volume. docs/install.md creates the secrets.
apiVersion: v1
kind: ConfigMap
metadata:
  name: busbridge
data:
  busbridge.yaml: |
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
apiVersion: v1
kind: Service
metadata:
  name: busbridge
spec:
  selector: {app.kubernetes.io/name: busbridge}
  ports:
    - {name: amqps, port: 5671}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: busbridge
spec:
  replicas: 1 # A second would have a store of its own. For a standby, see pair.yaml.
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
      containers:
        - name: busbridge
          image: busbridge:0.2.0
          ports:
            - {name: amqps, containerPort: 5671}
          # Loading a large backlog takes a while.
          startupProbe:
            exec: {command: [busbridge, status]}
            timeoutSeconds: 5
            periodSeconds: 5
            failureThreshold: 180
          livenessProbe:
            exec: {command: [busbridge, status]}
            timeoutSeconds: 10
            failureThreshold: 6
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
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}

# The service with TF Serving beside it in each pod. Apply it with `kubectl apply -k serving_config`.
# It expects a claim a2dcdr-root that holds a root which was published with --store, and a secret
# a2dcdr-store with that store's `password`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: a2dcdr
spec:
  replicas: 2
  selector:
    matchLabels: { app: a2dcdr }
  template:
    metadata:
      labels: { app: a2dcdr }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8501" }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 1000 }
      terminationGracePeriodSeconds: 30
      # A sidecar starts before the service, and stops only after the service has drained.
      initContainers:
        - name: tf-serving
          image: tensorflow/serving:2.16.1
          restartPolicy: Always
          command: [tensorflow_model_server]
          args:
            - --port=9500
            - --rest_api_port=9501
            - --model_config_file=/config/models.config
            - --monitoring_config_file=/config/monitoring.config
            - --enable_batching
            - --batching_parameters_file=/config/batching.config
          startupProbe:
            httpGet: { path: /v1/models/a2dcdr, port: 9501 }
            periodSeconds: 2
            failureThreshold: 60
          resources:
            requests: { cpu: "1", memory: 1Gi }
          volumeMounts:
            - { name: root, subPath: dense, mountPath: /models/a2dcdr, readOnly: true }
            - { name: config, mountPath: /config }
      containers:
        - name: service
          image: a2dcdr
          args:
            - serve
            - --root=/model
            - --host=0.0.0.0
            - --rest-port=8501
            - --workers=2
            - --tf-serving=127.0.0.1:9500
          env:
            - name: A2DCDR_STORE_PASSWORD
              valueFrom:
                secretKeyRef: { name: a2dcdr-store, key: password }
          ports:
            - { name: grpc, containerPort: 8500 }
            - { name: http, containerPort: 8501 }
          startupProbe:
            tcpSocket: { port: 8500 }
            periodSeconds: 2
            failureThreshold: 60
          # Health fails while the store is down, which a restart would not mend.
          readinessProbe:
            grpc: { port: 8500 }
            periodSeconds: 2
          livenessProbe:
            tcpSocket: { port: 8500 }
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] }
          resources:
            requests: { cpu: "2", memory: 3Gi }
          volumeMounts:
            - { name: root, mountPath: /model, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - { name: root, persistentVolumeClaim: { claimName: a2dcdr-root } }
        - { name: config, configMap: { name: a2dcdr-tf-serving } }
        - { name: scratch, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: a2dcdr
spec:
  selector: { app: a2dcdr }
  ports:
    - { name: grpc, port: 8500, appProtocol: kubernetes.io/h2c }
    - { name: http, port: 8501 }

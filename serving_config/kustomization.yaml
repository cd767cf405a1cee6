resources: [kubernetes.yaml]
configMapGenerator:
  - name: a2dcdr-tf-serving
    files: [models.config, batching.config, monitoring.config]

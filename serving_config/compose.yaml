# TF Serving, Valkey and the service, for a root that has a model:
#   export ROOT=$PWD/my-model A2DCDR_STORE_PASSWORD=... OWNER=$(id -u):$(id -g)
#   docker compose -f serving_config/compose.yaml up --build
# The root then uses this Valkey. To train, run `docker compose ... run sync fit LOG --root=/model`
# with the logs mounted.
name: a2dcdr

x-a2dcdr: &a2dcdr
  image: a2dcdr
  build: { context: .., dockerfile: serving_config/Dockerfile }
  user: ${OWNER:-1000:1000}
  environment:
    A2DCDR_STORE_PASSWORD: ${A2DCDR_STORE_PASSWORD:?choose a password for Valkey}
  volumes: ["${ROOT:?give the root's absolute path}:/model"]

services:
  valkey:
    image: valkey/valkey:8
    environment:
      REDISCLI_AUTH: ${A2DCDR_STORE_PASSWORD}
    command:
      - sh
      - -c
      - exec docker-entrypoint.sh valkey-server --appendonly yes --maxmemory-policy noeviction --requirepass "$$REDISCLI_AUTH"
    volumes: ["valkey:/data"]
    healthcheck:
      test: valkey-cli ping | grep -q PONG
      interval: 2s
    restart: unless-stopped

  sync:
    <<: *a2dcdr
    command: [sync, --root=/model, "--store=valkey://valkey:6379"]
    depends_on:
      valkey: { condition: service_healthy }

  tf-serving:
    image: tensorflow/serving:2.16.1
    command:
      - --model_config_file=/config/models.config
      - --monitoring_config_file=/config/monitoring.config
      - --enable_batching
      - --batching_parameters_file=/config/batching.config
    volumes: ["${ROOT}/dense:/models/a2dcdr:ro", ".:/config:ro"]
    restart: unless-stopped

  service:
    <<: *a2dcdr
    command: [serve, --root=/model, --host=0.0.0.0, --rest-port=8501, "--tf-serving=tf-serving:8500"]
    ports: ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    depends_on:
      sync: { condition: service_completed_successfully }
      tf-serving: { condition: service_started }
    stop_grace_period: 15s
    restart: unless-stopped

volumes:
  valkey:

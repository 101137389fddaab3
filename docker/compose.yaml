# See docs/reference/clusters.md. The secrets have no defaults: put them in docker/.env.
name: curation-platform

x-secrets:
  postgres: &postgres-password ${POSTGRES_PASSWORD:?choose a password in docker/.env}
  s3: &s3-keys
    AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?choose a key in docker/.env}
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?choose a secret in docker/.env}

x-image: &image
  image: curation-platform:${TORCH:-cpu}
  pull_policy: never
  init: true

x-home: &home
  <<: *image
  environment:
    <<: *s3-keys
    AWS_DEFAULT_REGION: us-east-1
    AWS_ENDPOINT_URL: http://s3:8333
    PGPASSWORD: *postgres-password
  volumes:
    - home:/var/lib/curate
    - cache:/home/curate/.cache
    - ${CURATE_INPUT:?name the folder of your inputs in docker/.env}:/input:ro
  depends_on:
    prepare: {condition: service_completed_successfully}
    mlflow: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: curate
      POSTGRES_PASSWORD: *postgres-password
      POSTGRES_DB: dagster
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, curate, --dbname, dagster]
      interval: 2s
      retries: 60

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 gateway asks for keys, so the other parts listen inside the container alone.
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -volume.max=0, -master.volumeSizeLimitMB=1024,
              -master.volumePreallocate=false, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0]
    environment: *s3-keys
    volumes: [s3:/data]
    ports: [127.0.0.1:8333:8333]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, http://127.0.0.1:8333/healthz]
      interval: 2s
      retries: 60

  prepare:
    <<: *home
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args: {TORCH: "${TORCH:-cpu}"}
    command: [python, /opt/curate/prepare.py]
    depends_on:
      postgres: {condition: service_healthy}
      s3: {condition: service_healthy}

  mlflow:
    <<: *image
    restart: unless-stopped
    command: [mlflow, server, --backend-store-uri, postgresql+psycopg2://curate@postgres/mlflow, --workers, "1",
              --host, 0.0.0.0, --port, "5001", --allowed-hosts, "mlflow:5001,127.0.0.1:5001,localhost:5001"]
    environment:
      PGPASSWORD: *postgres-password
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: [127.0.0.1:5001:5001]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, http://127.0.0.1:5001/health]
      interval: 2s
      retries: 90

  # Runs that the UI or the schedule launches compute here.
  code:
    <<: *home
    restart: unless-stopped
    command: [dagster, api, grpc, --module-name, curation_platform.definitions, --host, 0.0.0.0, --port, "4000"]

  webserver:
    <<: *home
    restart: unless-stopped
    command: [dagster-webserver, --workspace, /opt/curate/workspace.yaml, --host, 0.0.0.0, --port, "3000"]
    ports: [127.0.0.1:3000:3000]

  daemon:
    <<: *home
    restart: unless-stopped
    command: [dagster-daemon, run, --workspace, /opt/curate/workspace.yaml]

  # For `docker compose run --rm curate …`.
  curate:
    <<: *home
    profiles: [commands]
    entrypoint: [curate]

volumes:
  cache:
  home:
  postgres:
  s3:

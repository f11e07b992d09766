# An MLflow server on PostgreSQL and S3 storage. It has no login, so it listens on loopback only:
# reach it from other machines through an ssh tunnel. In this folder:
#   printf 'POSTGRES_PASSWORD=%s\nS3_SECRET=%s\n' $(openssl rand -hex 16) $(openssl rand -hex 16) > .env
#   docker compose up --detach
name: scnet-mlflow

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: mlflow
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set it in .env}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]
      interval: 2s
      retries: 30

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -s3, -dir=/data, -ip=s3, -master.telemetry=false]
    environment: *s3-keys
    volumes: [s3:/data]

  bucket:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, -c, "echo s3.bucket.create -name mlflow | weed shell -master=s3:9333"]
    restart: on-failure
    depends_on: [s3]

  mlflow:
    build:
      dockerfile_inline: |
        FROM python:3.14-slim
        RUN pip install --no-cache-dir mlflow==3.19.0 psycopg2-binary boto3
        USER nobody
    restart: unless-stopped
    command:
      - mlflow
      - server
      - --host=0.0.0.0 # within the container; the published port is loopback's
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --artifacts-destination=s3://mlflow
    environment:
      <<: *s3-keys
      PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      MLFLOW_S3_ENDPOINT_URL: http://s3:8333
      MLFLOW_DISABLE_TELEMETRY: "true"
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: { condition: service_healthy }
      s3: { condition: service_started }
      bucket: { condition: service_started }

volumes:
  postgres:
  s3:

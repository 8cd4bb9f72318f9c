# The demo, with no GPU: real Triton, with the rehearsal backend in place of TensorRT-LLM.
#
#   docker compose up                 serves Llama and Whisper on localhost, and tests them
#   docker compose run --rm smoke     exits with the smoke suite's verdict
#
# Llama is on port 8000, Whisper on 8010, and the OpenAI API for both at http://localhost:8080/v1.
# For your own engine on a GPU, `tritongen stack compose` writes the file.
name: tritongen

x-tritongen: &tritongen
  build:
    context: .
    args: [BASE_IMAGE, TORCH_INDEX_URL]
  environment:
    HF_HOME: ${TRITONGEN_CACHE:-/cache}
    HF_TOKEN:
    TRITONGEN_API_KEY:
  volumes:
    - huggingface:${TRITONGEN_CACHE:-/cache}
    - model_repos:${TRITONGEN_ROOT:-/app}/model_repos
  init: true

x-server: &server
  <<: *tritongen
  depends_on:
    render: { condition: service_completed_successfully }
  shm_size: 2gb  # each Python model talks to Triton through it; Docker's default is 64 MB
  stop_grace_period: 45s  # running requests get 30 s, then Triton stops

x-health: &health
  start_period: 15m  # the first start downloads the weights
  interval: 30s
  timeout: 140s
  retries: 2

services:
  render:
    <<: *tritongen
    command: [tritongen, render, "${TRITONGEN_ROOT:-/app}/tritongen.yaml"]

  triton:
    <<: *server
    command:
      - tritongen
      - serve
      - ${TRITONGEN_ROOT:-/app}/model_repos/demo
      - --rehearse
      - --host=${TRITONGEN_LISTEN:-0.0.0.0}
      - --http-port=${TRITONGEN_HTTP_PORT:-8000}
      - --grpc-port=${TRITONGEN_GRPC_PORT:-8001}
      - --metrics-port=${TRITONGEN_METRICS_PORT:-8002}
    ports:
      - 127.0.0.1:${TRITONGEN_HTTP_PORT:-8000}:${TRITONGEN_HTTP_PORT:-8000}
      - 127.0.0.1:${TRITONGEN_GRPC_PORT:-8001}:${TRITONGEN_GRPC_PORT:-8001}
      - 127.0.0.1:${TRITONGEN_METRICS_PORT:-8002}:${TRITONGEN_METRICS_PORT:-8002}
    healthcheck:
      <<: *health
      test:
        - CMD
        - python3
        - -m
        - tritongen.stack.health
        - --ready
        - --http-port=${TRITONGEN_HTTP_PORT:-8000}
        - --metrics-port=${TRITONGEN_METRICS_PORT:-8002}
        - ensemble

  # On a GPU, an encoder-decoder cannot share a server with another engine.
  whisper:
    <<: *server
    command:
      - tritongen
      - serve
      - ${TRITONGEN_ROOT:-/app}/model_repos/demo-whisper
      - --rehearse
      - --host=${TRITONGEN_LISTEN:-0.0.0.0}
      - --http-port=${TRITONGEN_WHISPER_HTTP_PORT:-8010}
      - --grpc-port=${TRITONGEN_WHISPER_GRPC_PORT:-8011}
      - --metrics-port=${TRITONGEN_WHISPER_METRICS_PORT:-8012}
    ports:
      - 127.0.0.1:${TRITONGEN_WHISPER_HTTP_PORT:-8010}:${TRITONGEN_WHISPER_HTTP_PORT:-8010}
      - 127.0.0.1:${TRITONGEN_WHISPER_GRPC_PORT:-8011}:${TRITONGEN_WHISPER_GRPC_PORT:-8011}
      - 127.0.0.1:${TRITONGEN_WHISPER_METRICS_PORT:-8012}:${TRITONGEN_WHISPER_METRICS_PORT:-8012}
    healthcheck:
      <<: *health
      test:
        - CMD
        - python3
        - -m
        - tritongen.stack.health
        - --ready
        - --http-port=${TRITONGEN_WHISPER_HTTP_PORT:-8010}
        - --metrics-port=${TRITONGEN_WHISPER_METRICS_PORT:-8012}
        - ensemble_whisper

  gateway:
    <<: *tritongen
    depends_on: &servers
      triton: { condition: service_healthy }
      whisper: { condition: service_healthy }
    command:
      - tritongen
      - gateway
      - --url=${TRITONGEN_SERVER:-triton}:${TRITONGEN_GRPC_PORT:-8001}
      - --url=${TRITONGEN_SERVER:-whisper}:${TRITONGEN_WHISPER_GRPC_PORT:-8011}
      - --host=${TRITONGEN_LISTEN:-0.0.0.0}
      - --port=${TRITONGEN_OPENAI_PORT:-8080}
      - --open  # it is published on loopback only, so TRITONGEN_API_KEY is optional
    ports:
      - 127.0.0.1:${TRITONGEN_OPENAI_PORT:-8080}:${TRITONGEN_OPENAI_PORT:-8080}
    stop_grace_period: 40s

  smoke:
    <<: *tritongen
    depends_on: *servers
    command:
      - sh
      - -c
      - tritongen smoke --url="$$0" && tritongen smoke --url="$$1"
      - ${TRITONGEN_SERVER:-triton}:${TRITONGEN_HTTP_PORT:-8000}
      - ${TRITONGEN_SERVER:-whisper}:${TRITONGEN_WHISPER_HTTP_PORT:-8010}

volumes:
  huggingface:
  model_repos:

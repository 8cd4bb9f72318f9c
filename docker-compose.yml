# The demo, with no GPU: real Triton, with the rehearsal backend in place of TensorRT-LLM.
#
#   docker compose up                 serves Llama and Whisper on localhost, and tests them
#   docker compose run --rm smoke     exits with the smoke suite's verdict
#
# The OpenAI API is at http://localhost:8080/v1.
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

services:
  render:
    <<: *tritongen
    command: [tritongen, render, "${TRITONGEN_ROOT:-/app}/tritongen.yaml"]

  triton:
    <<: *tritongen
    depends_on:
      render: { condition: service_completed_successfully }
    command:
      - tritongen
      - serve
      - ${TRITONGEN_ROOT:-/app}/model_repos/demo
      - --rehearse
      - --host=${TRITONGEN_LISTEN:-0.0.0.0}
      - --http-port=${TRITONGEN_HTTP_PORT:-8000}
      - --grpc-port=${TRITONGEN_GRPC_PORT:-8001}
      - --metrics-port=${TRITONGEN_METRICS_PORT:-8002}
      - --openai-port=${TRITONGEN_OPENAI_PORT:-8080}
    ports:
      - 127.0.0.1:${TRITONGEN_HTTP_PORT:-8000}:${TRITONGEN_HTTP_PORT:-8000}
      - 127.0.0.1:${TRITONGEN_GRPC_PORT:-8001}:${TRITONGEN_GRPC_PORT:-8001}
      - 127.0.0.1:${TRITONGEN_METRICS_PORT:-8002}:${TRITONGEN_METRICS_PORT:-8002}
      - 127.0.0.1:${TRITONGEN_OPENAI_PORT:-8080}:${TRITONGEN_OPENAI_PORT:-8080}
    shm_size: 2gb  # each Python model talks to Triton through it; Docker's default is 64 MB
    stop_grace_period: 45s  # the gateway gives running requests 30 s, then Triton stops
    healthcheck:
      test:
        - CMD
        - python3
        - -m
        - tritongen.stack.health
        - --ready
        - --http-port=${TRITONGEN_HTTP_PORT:-8000}
        - --metrics-port=${TRITONGEN_METRICS_PORT:-8002}
        - ensemble
        - ensemble_whisper
      start_period: 15m  # the first start downloads the weights
      interval: 30s
      timeout: 140s
      retries: 2

  smoke:
    <<: *tritongen
    depends_on:
      triton: { condition: service_healthy }
    command:
      - tritongen
      - smoke
      - --url=${TRITONGEN_SERVER:-triton}:${TRITONGEN_HTTP_PORT:-8000}

volumes:
  huggingface:
  model_repos:

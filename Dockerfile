# tritongen with its rehearsal backend: the demo's server, and the smoke suite for any stack.
# It has no TensorRT-LLM. `tritongen stack` chooses NVIDIA's image for that.
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM $BASE_IMAGE

WORKDIR /app
ENV PATH=/app/.venv/bin:$PATH HF_HOME=/cache PIP_NO_CACHE_DIR=1

# Only what the install reads, so that a change to the code does not download torch again.
ARG TORCH_INDEX_URL
COPY pyproject.toml constraints.txt ./
COPY scripts/install.py scripts/
COPY tritongen/__init__.py tritongen/
# xgrammar brings 1 GB of OpenAI's GPU compiler, also named triton, which a CPU never loads.
RUN touch README.md && mkdir templates && python3 scripts/install.py .venv \
    && pip uninstall --quiet --yes triton

COPY templates templates
COPY tritongen tritongen
COPY tritongen.yaml ./

# COPY keeps the checkout's modes, which may shut other users out.
# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 1000 tritongen \
    && chmod -R a+rX templates tritongen tritongen.yaml \
    && install -d -o tritongen /cache model_repos
USER 1000
CMD ["tritongen", "--help"]

# From the checkout's root:
#   docker build -f docker/Dockerfile -t curation-platform:cpu .
#   docker build -f docker/Dockerfile -t curation-platform:cu130 --build-arg TORCH=cu130 .
FROM python:3.14-slim-bookworm

# KubeRay's probes call wget. Triton builds its CUDA launchers with a C compiler.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/*

# PyTorch's CUDA builds bring their own libraries, so the host needs only the driver.
ARG TORCH=cpu
RUN --mount=target=/source,rw \
    pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode --torch-backend "$TORCH" \
        --constraint /source/constraints.txt "/source[ray,postgres]"

COPY docker/dagster.yaml docker/prepare.py docker/settings.toml docker/workspace.yaml /opt/curate/

RUN useradd --uid 1000 --create-home curate \
    && install --directory --owner curate --group curate /var/lib/curate /home/curate/.cache
ENV CURATE_HOME=/var/lib/curate \
    DAGSTER_HOME=/var/lib/curate/dagster \
    MLFLOW_DISABLE_TELEMETRY=true \
    RAY_USAGE_STATS_ENABLED=0
USER 1000:1000
WORKDIR /home/curate
CMD ["curate", "--help"]

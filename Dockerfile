# Three targets: cpu (the default), gpu and train. Each runs as a user who can write only to /tmp.

FROM python:3.11-slim AS base
# Numba keys its cache by processor, so the code that is compiled here is for any of them.
ENV PATH=/opt/offkilter/bin:$PATH \
    HOME=/tmp \
    TMPDIR=/tmp \
    NUMBA_CACHE_DIR=/tmp/compiled \
    NUMBA_CPU_NAME=generic \
    ORT_DISABLE_TELEMETRY=1 \
    PYTHONUNBUFFERED=1
RUN useradd --uid 65532 --home-dir /tmp --no-create-home offkilter \
    && python -m venv /opt/offkilter
RUN --mount=target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[s3,gcs,azure]"
# The demo runs a real worker, which compiles all that a worker needs.
RUN NUMBA_CACHE_DIR=/opt/offkilter/compiled offkilter demo \
    && chmod -R a+rX /opt/offkilter/compiled
COPY --chmod=755 deploy/entrypoint /opt/offkilter/bin/entrypoint
ENV OFFKILTER_HTTP_HOST=0.0.0.0 \
    OFFKILTER_HTTP_PORT=8080
ENTRYPOINT ["/opt/offkilter/bin/entrypoint"]

FROM base AS train
RUN --mount=target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[train]"
USER 65532:65532
CMD ["train", "--help"]

FROM base AS gpu
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# The two runtimes install into one folder, so the first must go. CUDA comes as wheels.
RUN --mount=target=/source \
    pip uninstall --yes onnxruntime \
    && pip install --no-cache-dir --constraint /source/constraints.txt \
        "onnxruntime-gpu[cuda,cudnn]==$(sed -n 's/^onnxruntime==//p' /source/constraints.txt)"
USER 65532:65532
CMD ["run"]

FROM base AS cpu
USER 65532:65532
CMD ["run"]

# docker build -t muzero-server .                     for the CPU
# docker build -t muzero-server --target cuda .       for NVIDIA GPUs

FROM python:3.14-slim AS base
ENV NUMBA_CACHE_DIR=/opt/kernels NUMBA_CPU_NAME=generic
RUN --mount=target=/context cp -r /context /src \
    && pip install --no-cache-dir /src && rm -r /src \
    && python -c "import engine; engine.Engine(device='cpu').models()" \
    && useradd --system --uid 10001 muzero

# Numba needs a cache that it could write to, and /dev/shm is one even under --read-only.
ENV NUMBA_CACHE_DIR=/dev/shm/kernels TMPDIR=/dev/shm MUZERO_HOST=0.0.0.0 MUZERO_PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=3s --start-period=60s CMD ["python", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['MUZERO_PORT'])); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["sh", "-c", "cp -r /opt/kernels /dev/shm/ && exec muzero-serve \"$@\"", "--"]

# The CUDA libraries come as wheels. The driver comes from the host, with --gpus.
FROM base AS cuda
RUN --mount=target=/context cp -r /context /src \
    && TMPDIR=/tmp pip install --no-cache-dir "/src[gpu]" && rm -r /src
ENV MUZERO_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001

FROM base AS cpu
USER 10001

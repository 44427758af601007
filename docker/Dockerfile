# Build from the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t gpu-dr:cpu .
#   docker build -f docker/Dockerfile --target cuda -t gpu-dr:cuda [--build-arg RAPIDS=true] .

FROM python:3.14-slim-trixie AS wheel
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY kernels kernels
COPY gpu_dr gpu_dr
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels .

FROM python:3.14-slim-trixie AS base
COPY --from=wheel /wheels /wheels
# The caller's user has no account in the image, and needs a home for the compiled code.
ENV HOME=/tmp
WORKDIR /data
ENTRYPOINT ["gpu-dr"]
CMD ["--help"]

# The extras bring NVIDIA's libraries, and the container runtime brings the driver.
FROM base AS cuda
ARG CUDA=13
ARG RAPIDS=false
# The wheel is a file, so there is no version to pin.
# hadolint ignore=DL3013
RUN case "$CUDA $RAPIDS" in \
      "13 false" | "12 false") extra="cuda$CUDA" ;; \
      "13 true") extra=rapids ;; \
      "12 true") extra=rapids12 ;; \
      *) echo "CUDA must be 12 or 13, and RAPIDS true or false." >&2; exit 1 ;; \
    esac \
 && set -- /wheels/*.whl \
 && pip install --no-cache-dir "${1}[$extra,dask-cuda]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000:1000

FROM base AS cpu
RUN pip install --no-cache-dir /wheels/*.whl
USER 1000:1000

# From the repository's root:
#   docker build --file deploy/images/cuda.Dockerfile --tag lockstep:0.1.0-cuda .
ARG BUILD_IMAGE=docker.io/nvidia/cuda:13.0.2-devel-ubuntu24.04
# The CUDA runtime is linked in, and the container's runtime mounts the driver.
ARG RUNTIME_IMAGE=ubuntu:24.04

FROM ${BUILD_IMAGE} AS toolchain
# Not every CUDA 13 image has NCCL.
RUN test -f /usr/include/nccl.h || { apt-get update && apt-get install --yes \
    --no-install-recommends 'libnccl2=*+cuda13.0' 'libnccl-dev=*+cuda13.0'; }
WORKDIR /src
COPY scripts/setup scripts/
RUN scripts/setup build

FROM toolchain AS build
COPY . .
# What --version gives, since .git is not copied.
ARG COMMIT=unknown
RUN scripts/build release -DLOCKSTEP_BUILD_TESTS=OFF -DLOCKSTEP_CUDA=ON \
    "-DLOCKSTEP_COMMIT=$COMMIT" lockstep
RUN deploy/images/collect-runtime /runtime build/bin/lockstep libnccl.so.2 libcublasLt.so.13

FROM ${RUNTIME_IMAGE}
# NCCL opens these for InfiniBand and RoCE.
RUN apt-get update && apt-get install --yes --no-install-recommends ibverbs-providers \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /runtime /
LABEL org.opencontainers.image.title=Lockstep org.opencontainers.image.licenses=Apache-2.0
# Some device plugins mount the driver under /usr/local/nvidia. NVIDIA_VISIBLE_DEVICES
# is left unset, so that a router from this image gets no GPU.
ENV HF_HOME=/cache NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 65532:65532
EXPOSE 8000 50051
ENTRYPOINT ["lockstep"]
CMD ["--help"]

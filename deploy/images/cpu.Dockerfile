# From the repository's root:
#   docker build --file deploy/images/cpu.Dockerfile --tag lockstep:0.1.0-cpu .
ARG BUILD_IMAGE=debian:12-slim
# debian:12-slim here adds a shell.
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS toolchain
WORKDIR /src
COPY scripts/setup scripts/
RUN scripts/setup build

FROM toolchain AS build
COPY . .
# What --version gives, since .git is not copied.
ARG COMMIT=unknown
RUN scripts/build release -DLOCKSTEP_BUILD_TESTS=OFF -DLOCKSTEP_CUDA=OFF \
    "-DLOCKSTEP_COMMIT=$COMMIT" lockstep
RUN deploy/images/collect-runtime /runtime build/bin/lockstep

FROM ${RUNTIME_IMAGE}
COPY --from=build /runtime /
LABEL org.opencontainers.image.title=Lockstep org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/local/bin:/usr/bin:/bin HF_HOME=/cache
USER 65532:65532
EXPOSE 8000 50051
ENTRYPOINT ["lockstep"]
CMD ["--help"]

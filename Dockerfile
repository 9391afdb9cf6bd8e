FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
# Without the demo, which downloads programs and runs them.
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo install --locked --no-default-features --path . --root /installed

# A release replaces this stage with binaries that it built on each platform: --build-context binaries=DIR.
FROM scratch AS binaries
ARG TARGETARCH
COPY --from=build /installed/bin/fleetward /${TARGETARCH}/fleetward

# The C library and CA certificates, with no shell and no package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
ARG TARGETARCH
COPY --from=binaries /${TARGETARCH}/fleetward /usr/local/bin/fleetward
COPY LICENSE /usr/share/doc/fleetward/LICENSE
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["fleetward"]

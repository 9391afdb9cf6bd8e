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

# From source, which Go checks against its checksum database. Keep the version that of the tests.
FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS helm
ARG TARGETARCH
ARG HELM_VERSION=4.2.0
RUN go mod download "helm.sh/helm/v4@v${HELM_VERSION}"
WORKDIR /go/pkg/mod/helm.sh/helm/v4@v${HELM_VERSION}
RUN CGO_ENABLED=0 GOARCH="${TARGETARCH}" go build -trimpath -o /built/helm \
      -ldflags "-s -w -X helm.sh/helm/v4/internal/version.version=v${HELM_VERSION}" ./cmd/helm \
    && cp LICENSE /built

# The C library and CA certificates, with no shell and no package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
ARG TARGETARCH
COPY --from=binaries /${TARGETARCH}/fleetward /usr/local/bin/fleetward
COPY LICENSE /usr/share/doc/fleetward/LICENSE
COPY --from=helm /built/helm /usr/local/bin/helm
COPY --from=helm /built/LICENSE /usr/share/doc/helm/LICENSE
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["fleetward"]

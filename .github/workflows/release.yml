name: Release

on:
  push:
    tags: ["v[0-9]*"]

# The jobs that build can only read. Those that can write build nothing.
permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    shell: bash

jobs:
  names:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - id: names
        run: |
          version=$(cargo pkgid --locked fleetward)
          version=${version##*[#@]}
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::the tag is $GITHUB_REF_NAME, but Cargo.toml says $version"
            exit 1
          fi
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"

  ci:
    needs: names
    uses: ./.github/workflows/ci.yml

  packages:
    needs: names
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          # Git cannot push from a shallow clone.
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: .ci/packages

  archives:
    needs: names
    strategy:
      matrix:
        include:
          # On the image's Debian, since a binary needs a C library as new as its builder's.
          - { runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { runner: macos-15-intel }
          - { runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # In a container the checkout has another owner, and Git would refuse to read it.
      - run: git config --global --add safe.directory "$PWD"
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/archive.sh
      - name: Build the image's binary, which has no demo
        if: runner.os == 'Linux'
        run: |
          cargo build --release --locked --no-default-features
          install -D target/release/fleetward "dist/image/$(dpkg --print-architecture)/fleetward"
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  chart:
    needs: names
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    env:
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: |
          PATH=$(.ci/tools kubernetes-helm)
          yq --inplace '.image.repository = strenv(IMAGE)' deploy/helm/fleetward/values.yaml
          helm package deploy/helm/fleetward --version "$VERSION" --app-version "$VERSION" --destination dist
          cd dist
          shasum -a 256 "fleetward-$VERSION.tgz" >"fleetward-$VERSION.tgz.sha256"
      - uses: actions/upload-artifact@v4
        with:
          name: chart
          path: dist
          if-no-files-found: error

  push:
    needs: [names, ci, packages, archives, chart]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      # An artifact keeps no file modes.
      - run: chmod 755 dist/image/*/fleetward
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "${IMAGE%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login "${IMAGE%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
      - name: Push the image
        run: |
          docker buildx create --use
          docker buildx build --push --tag "$IMAGE:$VERSION" \
            --platform linux/amd64,linux/arm64 \
            --build-context binaries=dist/image \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=$VERSION" \
            .
      - name: Push the chart
        run: helm push "dist/fleetward-$VERSION.tgz" "oci://$IMAGE/charts"

  publish:
    needs: push
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          cat ./*.sha256 >SHA256SUMS
          shasum -a 256 --check SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes \
            --prerelease="$PRERELEASE" ./*.tar.gz ./*.tgz SHA256SUMS

name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          # tests/install/run clones this checkout, which must not be shallow.
          fetch-depth: 0
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Install the oldest supported Rust
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
          rustup default "$version"
      - name: Allow the user namespaces of the cluster tests
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - run: tests/install/run
      - name: Look for advisories
        run: ~/.cache/hawsepipe/deploy/bin/cargo-deny --locked check advisories

  release:
    if: github.ref_type == 'tag'
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: write
      packages: write
      # cosign signs as this workflow, with no stored key.
      id-token: write
    env:
      GH_TOKEN: ${{ github.token }}
      PLATFORMS: linux/amd64,linux/arm64
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag is the version
        run: |
          grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - name: Check that vulnerabilities can be reported as SECURITY.md says
        if: ${{ !github.event.repository.private }}
        run: |
          enabled=$(gh api "repos/$GITHUB_REPOSITORY/private-vulnerability-reporting" --jq .enabled)
          if [[ $enabled != true ]]; then
            echo "::error::Turn on private vulnerability reporting in the repository's settings."
            exit 1
          fi
      - uses: docker/setup-buildx-action@v3
      - uses: sigstore/cosign-installer@v4.0.0
      - name: Build the binaries
        run: docker buildx build --platform "$PLATFORMS" --target binary --output built .
      - name: Run the demo of each
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq --no-install-recommends qemu-user
          .ci/try-demo built/linux_amd64/hawsepipe
          .ci/try-demo qemu-aarch64 built/linux_arm64/hawsepipe
      - name: Pack the binaries, the chart and the SBOM
        run: |
          mkdir release
          for arch in amd64 arm64; do
            tar -czf "release/hawsepipe-$VERSION-linux-$arch.tar.gz" \
              LICENSE -C "built/linux_$arch" hawsepipe
          done
          helm package deploy/chart --destination release
          .ci/sbom >"release/hawsepipe-$VERSION.cdx.json"
          cd release
          sha256sum -- hawsepipe-* >SHA256SUMS
      - name: Push the image
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx build --platform "$PLATFORMS" --push --metadata-file built/image.json \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$IMAGE:$VERSION" .
          digest=$(jq --raw-output --exit-status '."containerimage.digest"' built/image.json)
          echo "DIGEST=$digest" >>"$GITHUB_ENV"
      - name: Sign the image and the checksums, and attach the SBOM
        run: |
          cosign sign --yes --recursive "$IMAGE@$DIGEST"
          cosign attest --yes --type cyclonedx --predicate "release/hawsepipe-$VERSION.cdx.json" \
            "$IMAGE@$DIGEST"
          cosign sign-blob --yes --bundle release/SHA256SUMS.sigstore.json release/SHA256SUMS
      - name: Verify them as docs/installing.md says
        run: |
          signer=(--certificate-oidc-issuer https://token.actions.githubusercontent.com
            --certificate-identity "$GITHUB_SERVER_URL/$GITHUB_WORKFLOW_REF")
          cosign verify "${signer[@]}" "$IMAGE:$VERSION"
          cosign verify-attestation "${signer[@]}" --type cyclonedx "$IMAGE:$VERSION" >/dev/null
          cosign verify-blob "${signer[@]}" --bundle release/SHA256SUMS.sigstore.json release/SHA256SUMS
      - name: Publish the release
        run: |
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes \
            --notes "Image: \`$IMAGE:$VERSION@$DIGEST\`" release/*

# A static binary on an empty image, for amd64 or arm64. docs/installing.md says how to build it.

# Debian with Rust. It runs on the build machine's own architecture, and cross-compiles.
ARG BUILDER=docker.io/library/rust:1.95-bookworm

FROM --platform=$BUILDPLATFORM $BUILDER AS build
ARG TARGETARCH
WORKDIR /src

# The C library is glibc, linked statically. It has the resolver and a per-thread allocator built in.
RUN set -eu; \
    case $TARGETARCH in \
        amd64) cpu=x86_64 package=gcc-x86-64-linux-gnu ;; \
        arm64) cpu=aarch64 package=gcc-aarch64-linux-gnu ;; \
        *) echo "there is no build for $TARGETARCH" >&2; exit 1 ;; \
    esac; \
    target=$cpu-unknown-linux-gnu missing=; \
    command -v setcap || missing=libcap2-bin; \
    for tool in curl openssl python3; do command -v $tool || missing="$missing $tool"; done; \
    command -v $cpu-linux-gnu-gcc || missing="$missing $package libc6-dev-$TARGETARCH-cross"; \
    [ -z "$missing" ] || { apt-get update && apt-get install -y --no-install-recommends $missing; }; \
    [ -d "$(rustc --print target-libdir --target $target)" ] || rustup target add $target; \
    echo $target >target-name

# Of the tests and benchmarks, the build needs only the harness's manifest.
COPY . .
RUN sed -i -E '/^\[\[(bench|test)\]\]/,/^$/d' Cargo.toml \
    && mkdir tests/harness/src && touch tests/harness/src/lib.rs

# Training runs the binary, so a cross-compiled one goes without profile-guided optimisation.
# Leaving it out with PGO=false halves the time of the build.
ARG PGO=true
RUN set -eu; \
    target=$(cat target-name); \
    export CARGO_BUILD_TARGET=$target CARGO_PROFILE_DIST_STRIP=symbols \
        RUSTFLAGS="-Ctarget-feature=+crt-static -Clinker=${target%%-*}-linux-gnu-gcc"; \
    [ $TARGETARCH != amd64 ] || RUSTFLAGS="$RUSTFLAGS -Clink-arg=-Wl,-z,pack-relative-relocs"; \
    if [ "$PGO $target" = "true $(rustc --print host-tuple)" ]; then \
        pgo/build; \
    else \
        cargo build --profile dist --locked; \
    fi; \
    mv target/$target/dist/hawsepipe .; \
    rm -r target
RUN target=$(cat target-name) && rustc --edition=2024 --target=$target -Clinker=${target%%-*}-linux-gnu-gcc \
    -Ctarget-feature=+crt-static -Copt-level=s -Clto -Cpanic=abort -Cstrip=symbols crates/cli/image/cp.rs

# The firewall's OWASP Core Rule Set, at the commit of v4.22.0. CORE_RULES names a folder to take in
# its place, such as core-rules in the build's context.
ARG CORE_RULES=
RUN set -eu; \
    source=${CORE_RULES:-/tmp/coreruleset} target=/image/etc/nginx/owasp-modsecurity-crs; \
    if [ -z "$CORE_RULES" ]; then \
        command -v git || { apt-get update && apt-get install -y --no-install-recommends git; }; \
        git init --quiet $source; \
        git -C $source fetch --depth=1 https://github.com/coreruleset/coreruleset.git \
            f13d4c53c449bd1055817f0f9d212eae69fdc3af; \
        git -C $source checkout --quiet FETCH_HEAD; \
    fi; \
    mkdir -p $target; \
    cp -RL "$source"/crs-setup.conf* "$source"/rules $target; \
    for name in LICENSE plugins; do [ ! -e "$source/$name" ] || cp -RL "$source/$name" $target; done; \
    for file in $target/*.example $target/rules/*.example; do \
        [ ! -e "$file" ] || mv --no-clobber "$file" "${file%.example}" || rm "$file"; \
    done; \
    chmod -R a+rX /image/etc

# The links, the user and the capability are what the Helm charts of ingress-nginx and F5 expect of an image.
WORKDIR /image
COPY LICENSE usr/share/licenses/hawsepipe/
RUN set -eu; \
    install -D /src/hawsepipe usr/local/bin/hawsepipe; \
    setcap cap_net_bind_service=+ep usr/local/bin/hawsepipe; \
    for name in nginx-ingress-controller nginx-ingress wait-shutdown health-probe; do \
        ln -s usr/local/bin/hawsepipe $name; \
    done; \
    install /src/cp usr/local/bin/cp; \
    install -d -m 1777 tmp; \
    install -D -m 644 /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/ca-certificates.crt; \
    echo 'hawsepipe:x:101:82::/:/sbin/nologin' >etc/passwd; \
    echo 'hawsepipe:x:82:' >etc/group; \
    echo 'hosts: files dns' >etc/nsswitch.conf

# The binary alone, for `--target binary --output DIR`.
FROM scratch AS binary
COPY --from=build /src/hawsepipe /

FROM scratch
LABEL org.opencontainers.image.title=hawsepipe \
    org.opencontainers.image.description="A Kubernetes Ingress controller that replaces ingress-nginx" \
    org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /image /
ENV PATH=/usr/local/bin
USER 101:82
EXPOSE 80 443 10254
ENTRYPOINT ["/usr/local/bin/hawsepipe"]

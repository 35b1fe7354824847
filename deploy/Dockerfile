# From the repository's root:
#   docker build -f deploy/Dockerfile --build-arg FEATURES=aws -t bellows .

FROM rust:1.95-trixie AS build
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
# Cargo features, with commas between them. `default` is the default set.
ARG FEATURES=default
WORKDIR /source
COPY . .
RUN cargo build --release --locked --no-default-features --features "$FEATURES"

# The image's files: the binary, the libraries that it links, CA certificates and time zones.
# Cluster Autoscaler's Helm chart runs ./cluster-autoscaler in /.
RUN mkdir /image \
    && cp target/release/bellows /image/ \
    && ln -s bellows /image/cluster-autoscaler \
    && ldd /image/bellows | grep -o '/[^ ]*' | xargs cp --parents --dereference -t /image \
    && cp --parents --recursive -t /image /etc/ssl/certs/ca-certificates.crt /usr/share/zoneinfo

FROM scratch
COPY --from=build /image /
WORKDIR /
USER 65532:65532
EXPOSE 8085
ENTRYPOINT ["/bellows"]

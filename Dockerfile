FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release -p fusebox

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /var/lib/fusebox
COPY --from=build /source/target/release/fusebox /usr/local/bin/fusebox
USER 10001:10001
WORKDIR /var/lib/fusebox
VOLUME /var/lib/fusebox
EXPOSE 7420
ENTRYPOINT ["fusebox"]
CMD ["serve", "--listen", "0.0.0.0:7420"]

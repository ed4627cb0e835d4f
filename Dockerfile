# The official Postgres image with bm25 added:
#   docker build --build-arg PG_MAJOR=18 --tag postgres-bm25 .
ARG PG_MAJOR=18

FROM rust:1.95-slim-bookworm AS rust

FROM postgres:${PG_MAJOR}-bookworm AS build
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates make
WORKDIR /source
COPY . .
RUN make install DESTDIR=/staged

FROM postgres:${PG_MAJOR}-bookworm
COPY --from=build /staged/ /

FROM rust:1.95 AS build
WORKDIR /source
COPY . .
RUN cargo rustc --release -- -C target-feature=+crt-static -C strip=symbols

FROM scratch
COPY --from=build /source/target/release/widget-operator /widget-operator
USER 65532:65532
ENTRYPOINT ["/widget-operator"]

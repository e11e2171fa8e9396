# Build from the repository's root. `hub` is hubrun alone, `browser` is Chromium with Playwright MCP, and
# `hub-with-browser` is both.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim AS hub
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git python3 tzdata \
    && rm -rf /var/lib/apt/lists/* && useradd --create-home --uid 1000 hubrun
COPY --from=build /source/target/release/hubrun /usr/local/bin/
USER hubrun
ENV HUBRUN_HUB=/hub
CMD ["hubrun", "serve", "--host", "0.0.0.0"]

FROM node:22-bookworm-slim AS browser
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates chromium git python3 socat tzdata \
    && rm -rf /var/lib/apt/lists/* && npm install --global @playwright/mcp@0.0.86
# Docker's default profile does not let Chromium make its own sandbox, so the container is the only one.
RUN echo 'export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"' >/etc/chromium.d/container
USER node
WORKDIR /home/node
CMD ["playwright-mcp", "--headless", "--isolated", "--executable-path", "/usr/bin/chromium", "--snapshot-mode", "none", \
     "--codegen", "none", "--host", "0.0.0.0", "--port", "8931", "--allowed-hosts", "browser:8931"]

FROM browser AS hub-with-browser
COPY --from=build /source/target/release/hubrun /usr/local/bin/
ENV HUBRUN_HUB=/hub
CMD ["hubrun", "serve", "--host", "0.0.0.0"]

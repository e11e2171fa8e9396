# The hub, with the browser in the same container.
services:
  hub:
    build: { context: .., dockerfile: deploy/Dockerfile, target: hub-with-browser }
    init: true
    restart: unless-stopped
    shm_size: 1gb
    ports: ["127.0.0.1:7878:7878"]
    volumes: ["${HUB:-../hubs/ops-desk}:/hub"]
    environment:
      HUBRUN_KEY: ${HUBRUN_KEY:?set it to a long random text, and keep it}

# The hub, attached over CDP to a Chromium that several hubs can share. Publish no port of the pool.
services:
  hub:
    extends: { file: compose.yaml, service: hub }
    depends_on: [pool]
    environment:
      # Chromium answers only to an address or to localhost, not to a service's name.
      BROWSER_CDP_URL: http://172.30.0.10:9223
  pool:
    build: { context: .., dockerfile: deploy/Dockerfile, target: browser }
    # Chromium listens on loopback only.
    command:
      - sh
      - -c
      - >-
        socat TCP-LISTEN:9223,fork,reuseaddr TCP:127.0.0.1:9222 &
        exec chromium --headless --remote-debugging-port=9222 --user-data-dir=/tmp/profile
    init: true
    restart: unless-stopped
    shm_size: 1gb
    mem_limit: 2g
    networks:
      default: { ipv4_address: 172.30.0.10 }
networks:
  default:
    ipam: { config: [{ subnet: 172.30.0.0/24 }] }

# The hub, with Playwright MCP and Chromium beside it. Publish no port of the browser: it has no sign-in.
services:
  hub:
    extends: { file: compose.yaml, service: hub }
    build: { target: hub }
    depends_on: [browser]
    environment:
      BROWSER_MCP_URL: http://browser:8931/mcp
  browser:
    build: { context: .., dockerfile: deploy/Dockerfile, target: browser }
    init: true
    restart: unless-stopped
    shm_size: 1gb
    mem_limit: 2g

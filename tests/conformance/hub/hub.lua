-- What the official MCP conformance suite expects a server to have.
hub "conformance"

"""A read-only MCP server for coding assistants."""

"""The dispatcher's tools over MCP and OpenReward. Each server needs an extra of its own."""

"""Turn each inbound chat message into the request that an LLM should see."""

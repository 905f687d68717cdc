"""What the HTTP API and the inspector share: keys, errors, and the state of one server."""

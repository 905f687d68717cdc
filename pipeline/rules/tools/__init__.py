"""Long results, long loops and long lists of tools, made to fit a request."""

"""HTTP and WebSocket connections to the service."""

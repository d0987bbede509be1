"""HTTP and WebSocket connections to the service.

requests and websocket-client take several times longer to import than the whole SDK. So the
modules that use them (adapter, connections and websocket) are imported only when first needed.
"""

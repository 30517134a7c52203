"""The fixed menu of requests and replies, and their form on the wire."""

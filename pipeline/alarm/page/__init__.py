"""The live page and the health endpoint."""

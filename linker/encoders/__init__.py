"""Pretrained encoders: loading them, their devices, and the cache of their vectors."""

"""Signing in at a real OpenID Connect provider, in a real browser."""

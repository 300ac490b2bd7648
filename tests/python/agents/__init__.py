"""The real agents, against a mock model. `tests/python/agents/run` runs these tests."""

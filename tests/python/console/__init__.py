"""The web console, as a person uses it in headless Chromium."""

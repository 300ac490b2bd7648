"""The Python and TypeScript clients, as packages that are installed outside the checkout."""

DAYBOOK := target/debug/daybook
SERVERS := cc git postgres nats bubblewrap

.PHONY: help dev build test lint spec

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

dev: build ## Start a whole stack on this machine, and run a demo turn
	@$(DAYBOOK) dev --demo $(ARGS)

build: ## Build every program, after installing the servers if they are missing
	@scripts/need $(SERVERS)
	cargo build --locked --workspace

test: build ## Run the tests, against real servers
	@scripts/need tmux python node
	cargo test --locked --workspace

lint: ## Check formats, lints and types in every language
	@scripts/need cc shellcheck
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	git grep -lE '^#!.*\b(ba)?sh$$' | xargs shellcheck

spec: build ## Write docs/openapi.json and docs/asyncapi.json from the types
	$(DAYBOOK) admin spec openapi > docs/openapi.json
	$(DAYBOOK) admin spec asyncapi > docs/asyncapi.json

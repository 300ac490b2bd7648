DAYBOOK := target/debug/daybook
RELEASE := target/release/daybook
SERVERS := cc git git-lfs postgres nats bubblewrap
# The modules of the end-to-end tests that need programs from conda-forge.
INTEGRATIONS := on_gitea:: on_s3:: own_machine::toolchains::
SEED ?= 1
FAULTS ?= 1000

.PHONY: help dev build release lint bench dist spec stored
.PHONY: test test-integrations test-clients test-console test-network
.PHONY: test-agents test-limits test-faults test-checker test-versions test-containers test-compose test-k8s test-upgrade

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-17s %s\n", $$1, $$2 }' Makefile

dev: build ## Start a whole stack on this machine, and run a demo turn
	@$(DAYBOOK) dev --demo $(ARGS)

build: ## Build every program, after installing the servers if they are missing
	@scripts/need $(SERVERS)
	cargo build --locked --workspace

release: ## The same, optimised
	@scripts/need $(SERVERS)
	cargo build --locked --workspace --release

test: build ## Run the tests, against real servers
	@scripts/need tmux python node
	cargo test --locked --workspace -- $(addprefix --skip ,$(INTEGRATIONS))

test-integrations: build ## Run the end-to-end tests with Gitea, an S3 server and a user's toolchains
	@scripts/need seaweedfs gitea toolchains
	cargo test --locked --workspace --test e2e -- $(INTEGRATIONS)

test-clients: build ## Test the clients, the protocols and the manual's examples from outside
	@scripts/need tmux python node chromium gitea
	tests/python/run --ignore tests/python/console --ignore tests/python/sign_in

test-console: build ## Test the console and signing in, in Chromium and Firefox
	@scripts/need python node chromium firefox gitea
	tests/python/run tests/python/console tests/python/sign_in

test-network: build ## Test the proxy, the guards and the caps, in a private network
	@scripts/need python node gitea toolchains
	tests/python/network/run

test-agents: build ## Run five real agents against a mock model
	tests/python/agents/run $(ARGS)

test-limits: build ## Reach the limits that take minutes or gigabytes, all at once
	cargo test --locked --workspace --test e2e -- --ignored --test-threads 32 limits::slow $(ARGS)

test-faults: build ## Inject FAULTS faults, chosen by SEED, and check every promise
	SEED=$(SEED) FAULTS=$(FAULTS) cargo test --locked --workspace --test e2e -- --nocapture campaign::

test-checker: build ## Show that the campaign fails without each of six safeguards; ARGS=P11 picks one
	scripts/test-checker $(ARGS)

test-versions: build ## Run the end-to-end tests on the pinned NATS and Postgres, behind PgBouncer
	@scripts/need tmux python node seaweedfs gitea toolchains
	servers=$$(scripts/fetch-servers) && eval "$$servers" && \
		cargo test --locked --workspace --test e2e -- --include-ignored --skip stored::sample --skip limits::slow $(ARGS)

test-containers: build ## Run the end-to-end tests with Postgres and NATS in Docker
	@scripts/need seaweedfs gitea toolchains
	cargo test --locked --workspace --test e2e --no-run
	DAYBOOK_BINARY=$(DAYBOOK) deploy/tests/containers

test-compose: release ## Test docker-compose.yml on a Docker engine
	@scripts/need seaweedfs
	DAYBOOK_BINARY=$(RELEASE) deploy/tests/compose $(ARGS)

test-k8s: release ## Test the Helm chart on a cluster
	@scripts/need seaweedfs
	DAYBOOK_BINARY=$(RELEASE) deploy/tests/k8s $(ARGS)

test-upgrade: release ## Upgrade 0.1.0 by the changelog's steps; ARGS=dev, compose or chart picks one
	@scripts/need seaweedfs
	DAYBOOK_BINARY=$(RELEASE) deploy/tests/upgrade $(ARGS)

lint: build ## Check formats, lints and types in every language
	@scripts/need shellcheck
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	git grep -lE '^#!.*\b(ba)?sh$$' | xargs shellcheck
	tests/python/lint
	scripts/lint-console
	scripts/lint-typescript
	DAYBOOK_BINARY=$(DAYBOOK) deploy/tests/lint

bench: release ## Measure beside sandbox-agent; ARGS=--help lists the parts
	scripts/bench $(ARGS)

dist: release ## Pack the program, the manual, the chart and the clients in target/dist
	scripts/dist

spec: build ## Write docs/openapi.json and docs/asyncapi.json from the types, and the clients' types from those
	$(DAYBOOK) admin spec openapi > docs/openapi.json
	$(DAYBOOK) admin spec asyncapi > docs/asyncapi.json
	scripts/generate-clients

stored: build ## Write this release's sample in tests/stored, under a host name that is nobody's
	@scripts/need gitea
	bwrap --dev-bind / / --unshare-uts --hostname sample \
		cargo test --locked --workspace --test e2e -- --ignored stored::sample

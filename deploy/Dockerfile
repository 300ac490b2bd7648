# Two images, built from the top of the repository. docs/deploy.md describes the arguments.
#
#   docker build -f deploy/Dockerfile --target services -t daybook .
#   docker build -f deploy/Dockerfile --target runner -t daybook-runner .

ARG RUST_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim
ARG NODE_IMAGE=node:22-bookworm-slim
# The path of a binary in the build context. With it, nothing is compiled and RUST_IMAGE is not pulled.
ARG PREBUILT=
ARG COPYING_IMAGE=${PREBUILT:+$BASE_IMAGE}

FROM ${COPYING_IMAGE:-$RUST_IMAGE} AS binary
ARG PREBUILT
WORKDIR /source
COPY . .
RUN if [ -z "$PREBUILT" ]; then cargo build --release --locked --package daybook-cli; fi \
 && install -m 755 "${PREBUILT:-target/release/daybook}" /daybook \
 && rm -rf target

FROM ${BASE_IMAGE} AS services
COPY deploy/image/install-packages /usr/local/sbin/
RUN install-packages ca-certificates \
 && useradd --uid 10001 --user-group --home-dir /nonexistent daybook
COPY --from=binary /daybook /usr/local/bin/
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENV DAYBOOK_LISTEN=0.0.0.0:7410
EXPOSE 7410
ENTRYPOINT ["daybook"]
CMD ["gateway"]

FROM ${NODE_IMAGE} AS runner
COPY deploy/image/install-packages deploy/image/install-agents /usr/local/sbin/
RUN install-packages bubblewrap ca-certificates curl git git-lfs openssh-client procps ripgrep tini \
 && useradd --uid 10001 --user-group --home-dir /var/lib/daybook daybook \
 && install -d -o daybook -g daybook -m 700 /var/lib/daybook
ARG AGENTS="claude codex gemini opencode qwen"
RUN install-agents $AGENTS
COPY --from=binary /daybook /usr/local/bin/
USER 10001:10001
ENV DAYBOOK_LISTEN=0.0.0.0:7410 DAYBOOK_RUNNER_DIR=/var/lib/daybook/runner
# tini reaps what agents leave behind.
ENTRYPOINT ["tini", "--", "daybook"]
CMD ["runner"]

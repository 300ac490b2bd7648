# Stand-ins for the official Postgres and NATS images, for an engine that can pull nothing.
FROM daybook-stand-in:servers AS nats
CMD ["nats-server"]

FROM daybook-stand-in:servers AS postgres
ENV PATH=$PATH:/usr/lib/postgresql/15/bin PGDATA=/var/lib/postgresql/data
RUN usermod --uid 999 postgres && groupmod --gid 999 postgres && install -d -o postgres -g postgres /var/run/postgresql
COPY postgres-entrypoint /usr/local/bin/
STOPSIGNAL SIGINT
ENTRYPOINT ["postgres-entrypoint"]
CMD ["postgres"]

-- Payloads are text or bytea, never jsonb, which refuses the \u0000 that agents send.

-- What happened. The leading projector alone writes these, through commit_batch.

create table leader (
    sole boolean primary key default true check (sole),
    epoch bigint not null,
    renewed_at timestamptz not null
) with (fillfactor = 10);
insert into leader (epoch, renewed_at) values (0, '-infinity');

create table logs (
    key bigint primary key,
    tenant text not null,
    kind text not null,
    id text not null,
    head bigint not null,
    last_event_at bigint not null,
    -- The last report that was applied, and whose it was.
    run text,
    report bigint not null,
    unique (tenant, kind, id)
) with (fillfactor = 50);

-- A row is a span: one log's consecutive events from one commit, as lines of `TIME TYPE DATA`.
create table events (
    log bigint not null,
    first bigint not null,
    last bigint not null,
    lines bytea not null,
    primary key (log, first)
);

-- Older spans, joined and compressed with zstd. The leader moves them here in the background, through pack_spans.
create table packs (
    log bigint not null,
    first bigint not null,
    last bigint not null,
    -- Of the lines before compression.
    size integer not null,
    packed bytea not null,
    primary key (log, last)
);
alter table packs alter packed set storage external;

-- One row for each commit whose events JetStream is not yet known to hold.
create table outbox (
    batch bigint generated always as identity primary key,
    logs bigint[] not null,
    firsts bigint[] not null,
    lasts bigint[] not null
);

-- The answers to requests that may be repeated.
create table receipts (
    tenant text not null,
    key text not null,
    fingerprint text not null,
    log bigint,
    answer text not null,
    expires_at bigint not null,
    primary key (tenant, key)
);
create index on receipts (expires_at);

-- Read models: functions of the events, which `daybook admin rebuild` computes again.

create table sessions (
    log bigint primary key,
    tenant text not null,
    workspace text,
    owner text not null,
    status text not null,
    -- Archived, destroyed or purged.
    hidden boolean not null,
    purged boolean not null,
    attached boolean not null,
    -- It has a run, or needs one.
    active boolean not null,
    updated_at bigint not null,
    -- The folded state as JSON. Only the agent's output can have come after it.
    state text not null
) with (fillfactor = 70);
create index on sessions (tenant, updated_at, log) where not purged;
create index on sessions (tenant, workspace, updated_at, log) where workspace is not null;
create index on sessions (tenant, owner, updated_at, log);
create index on sessions (tenant, status, updated_at, log) where status <> 'idle';
create index on sessions (log) where active;

-- Where each turn's events are.
create table turns (
    log bigint not null,
    turn bigint not null,
    queued bigint,
    started bigint,
    ended bigint,
    primary key (log, turn)
);
create index on turns (log, started) where started is not null;

-- Kept by triggers, so that a count does not grow with the store.
create table shown_sessions (
    tenant text not null,
    workspace text not null,
    sessions bigint not null,
    primary key (tenant, workspace)
);

-- Once for a statement, since a rebuild would otherwise change one row for each session, in one transaction.
create function count_new_sessions() returns trigger language plpgsql as $$
begin
    insert into shown_sessions as shown
    select tenant, workspace, count(*) from added where not hidden and workspace is not null group by tenant, workspace
    on conflict (tenant, workspace) do update set sessions = shown.sessions + excluded.sessions;
    return null;
end $$;

create function count_changed_session() returns trigger language plpgsql as $$
begin
    insert into shown_sessions as shown
    select new.tenant, workspace, sum(step)
    from (values (old.workspace, old.hidden, -1), (new.workspace, new.hidden, 1)) changes (workspace, hidden, step)
    where not hidden and workspace is not null group by workspace
    on conflict (tenant, workspace) do update set sessions = shown.sessions + excluded.sessions;
    return null;
end $$;

create trigger added after insert on sessions referencing new table as added execute function count_new_sessions();
create trigger changed after update on sessions for each row
    when ((old.hidden, old.workspace) is distinct from (new.hidden, new.workspace))
    execute function count_changed_session();

-- Totals. They are exact numerics, so that adding turn by turn and adding whole sessions give the same.
create table spending (
    tenant text not null,
    day bigint not null,
    adapter text not null,
    -- Empty for none.
    workspace text not null,
    owner text not null,
    turns bigint not null,
    input_tokens numeric,
    output_tokens numeric,
    cached_tokens numeric,
    cost_usd numeric,
    primary key (tenant, day, adapter, workspace, owner)
) with (fillfactor = 70);

create table tasks (
    log bigint primary key,
    tenant text not null,
    role text not null,
    -- Null once it is purged.
    status text,
    updated_at bigint not null,
    state text not null
);
create index on tasks (tenant, updated_at, log) where status is not null;
create index on tasks (tenant, role, updated_at, log);
create index on tasks (tenant, status, updated_at, log);
create index on tasks (log) where status in ('queued', 'running');

create table panes (
    log bigint primary key,
    tenant text not null,
    workspace text,
    session text,
    -- Null once it is removed.
    state text
);
create index on panes (tenant, session);
create index on panes (tenant, workspace);

-- Payloads too large for an event, in parts. Equal ones are stored once for each tenant.

create table blobs (
    tenant text not null,
    id text not null,
    part integer not null,
    holders integer not null,
    bytes bytea not null,
    primary key (tenant, id, part)
);

create index on blobs (tenant) where holders = 0;

create table blob_holders (
    tenant text not null,
    session text not null,
    id text not null,
    part integer not null,
    primary key (tenant, session, id, part)
);

create table checkpoint_parts (
    log bigint not null,
    id text not null,
    part integer not null,
    bytes bytea not null,
    primary key (log, id, part)
);
-- They are compressed already.
alter table checkpoint_parts alter bytes set storage external;

-- Who is out there, from heartbeats.

create table runners (
    pool text not null,
    id text not null,
    info text not null,
    expires_at timestamptz not null,
    primary key (pool, id)
);

-- Configuration, which the gateway writes.

create table tenants (
    id text primary key,
    last_lane integer not null default 0,
    body text not null
);
insert into tenants (id, body) values ('default', '{"id":"default","pools":["default"]}');

create table tokens (
    hash text primary key,
    id text not null unique,
    tenant text not null references tenants,
    body text not null,
    -- For a hook token: the token that it was made from, and is revoked with.
    parent text references tokens (id) on delete cascade
);
create index on tokens (tenant, id);
create index on tokens (parent);

create table secrets (
    tenant text not null references tenants,
    name text not null,
    sealed bytea not null,
    updated_at bigint not null,
    primary key (tenant, name)
);

create table workspaces (
    tenant text not null references tenants,
    id text not null,
    lane integer not null,
    -- A hash of the pool and the directory or URL.
    identity text not null,
    name text not null,
    pool text not null,
    files text not null,
    used_at bigint not null,
    primary key (tenant, id),
    unique (tenant, lane),
    unique (tenant, identity)
);
create index on workspaces (tenant, used_at);

create table roles (
    tenant text not null references tenants,
    name text not null,
    body text not null,
    primary key (tenant, name)
);

-- The console's cookies, and the links that give one. Each stands for a token, and lasts no longer than it.
create table sign_ins (
    hash text primary key,
    token_hash text not null,
    is_link boolean not null,
    expires_at bigint not null
);

create table plugins (
    tenant text not null references tenants,
    id text not null,
    enabled boolean not null,
    mcp_servers text not null,
    body text not null,
    primary key (tenant, id)
);

-- Null is an unknown amount. A sum is unknown only if all of its parts are.
create function add_known(a numeric, b numeric) returns numeric language sql immutable
    return coalesce(a + b, a, b);

-- Each element is a JSON array of rows, or null.
create function write_read_models(models text[]) returns void
language plpgsql as $$
declare
    new_sessions text := models[1];
    new_turns text := models[2];
    new_spending text := models[3];
    new_tasks text := models[4];
    new_panes text := models[5];
begin
    if new_sessions is not null then
        insert into sessions select * from json_populate_recordset(null::sessions, new_sessions::json)
        on conflict (log) do update set
            workspace = excluded.workspace, owner = excluded.owner, status = excluded.status,
            hidden = excluded.hidden, purged = excluded.purged, attached = excluded.attached,
            active = excluded.active, updated_at = excluded.updated_at, state = excluded.state;
    end if;
    if new_turns is not null then
        insert into turns select * from json_populate_recordset(null::turns, new_turns::json)
        on conflict (log, turn) do update set
            started = coalesce(excluded.started, turns.started), ended = coalesce(excluded.ended, turns.ended);
    end if;
    if new_spending is not null then
        insert into spending as total
        select tenant, day, adapter, workspace, owner, sum(sign * turns),
            sum(sign * input_tokens), sum(sign * output_tokens), sum(sign * cached_tokens), sum(sign * cost_usd)
        from json_to_recordset(new_spending::json) as (
            sign integer, tenant text, day bigint, adapter text, workspace text, owner text, turns bigint,
            input_tokens numeric, output_tokens numeric, cached_tokens numeric, cost_usd numeric)
        group by tenant, day, adapter, workspace, owner
        on conflict (tenant, day, adapter, workspace, owner) do update set
            turns = total.turns + excluded.turns,
            input_tokens = add_known(total.input_tokens, excluded.input_tokens),
            output_tokens = add_known(total.output_tokens, excluded.output_tokens),
            cached_tokens = add_known(total.cached_tokens, excluded.cached_tokens),
            cost_usd = add_known(total.cost_usd, excluded.cost_usd);
    end if;
    if new_tasks is not null then
        insert into tasks select * from json_populate_recordset(null::tasks, new_tasks::json)
        on conflict (log) do update set
            role = excluded.role, status = excluded.status, updated_at = excluded.updated_at, state = excluded.state;
    end if;
    if new_panes is not null then
        insert into panes select * from json_populate_recordset(null::panes, new_panes::json)
        on conflict (log) do update set
            workspace = excluded.workspace, session = excluded.session, state = excluded.state;
    end if;
end $$;

-- A whole group commit is one statement, so a leader that freezes can never be left holding a lock.
-- Returns the outbox batch, 0 if there were no events, and null if the caller is no longer the leader.
create function commit_batch(
    own_epoch bigint,
    span_logs bigint[], span_firsts bigint[], span_lasts bigint[], span_lines bytea[],
    new_logs text, new_receipts text, models text[],
    kept_checkpoints text, new_runners text
) returns bigint
language plpgsql set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    new_batch bigint := 0;
    kept record;
begin
    update leader set renewed_at = clock_timestamp() where sole and epoch = own_epoch;
    if not found then
        return null;
    end if;

    if cardinality(span_logs) > 0 then
        insert into events select unnest(span_logs), unnest(span_firsts), unnest(span_lasts), unnest(span_lines);
        insert into outbox (logs, firsts, lasts) values (span_logs, span_firsts, span_lasts) returning batch into new_batch;
    end if;
    if new_logs is not null then
        insert into logs select * from json_populate_recordset(null::logs, new_logs::json)
        on conflict (key) do update set
            head = excluded.head, last_event_at = excluded.last_event_at, run = excluded.run, report = excluded.report;
    end if;
    if new_receipts is not null then
        -- A gateway may just have used the same key for a write to configuration. That must not fail the batch.
        insert into receipts select * from json_populate_recordset(null::receipts, new_receipts::json)
        on conflict (tenant, key) do update set fingerprint = excluded.fingerprint, log = excluded.log,
            answer = excluded.answer, expires_at = excluded.expires_at;
    end if;
    perform write_read_models(models);

    if kept_checkpoints is not null then
        for kept in select * from json_to_recordset(kept_checkpoints::json) as (log bigint, ids text[]) loop
            delete from checkpoint_parts where log = kept.log and id <> all (kept.ids);
        end loop;
    end if;
    if new_runners is not null then
        insert into runners
        select pool, id, info, clock_timestamp() + lease_ms * interval '1 millisecond'
        from json_to_recordset(new_runners::json) as (pool text, id text, info text, lease_ms bigint)
        on conflict (pool, id) do update set info = excluded.info, expires_at = excluded.expires_at;
    end if;
    return new_batch;
end $$;

-- Replaces spans with their pack, or changes nothing if a purge or another leader has taken any of them.
-- It need not wait for the disk: a crash can only bring the spans back.
create function pack_spans(pack packs, spans bigint) returns void language plpgsql as $$
declare
    taken bigint;
begin
    set local synchronous_commit = off;
    delete from events where log = pack.log and first between pack.first and pack.last;
    get diagnostics taken = row_count;
    if taken <> spans then
        raise serialization_failure;
    end if;
    insert into packs values (pack.*);
end $$;

-- lz4 is several times faster than the default, but not every build of Postgres has it.
do $$
begin
    alter table events alter lines set compression lz4;
    alter table sessions alter state set compression lz4;
    alter table blobs alter bytes set compression lz4;
exception when feature_not_supported then
    null;
end $$;

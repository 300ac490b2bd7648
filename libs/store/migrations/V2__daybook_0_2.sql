-- A snapshot says which version of the fold made it. One of 0.1.0 has none, and is folded again.

alter table sessions add version smallint;
alter table tasks add version smallint;
alter table panes add version smallint;

-- A receipt now names its log only if it repeats a user's words, which a purge must then erase.

update receipts set log = null where log is not null and answer not like '%"Goal"%';
create index on receipts (log) where log is not null;

-- What follows the logs. A reader has dealt with the outbox up to `batch`, but for its backlog.

create table readers (
    name text primary key,
    batch bigint not null default 0,
    -- Of the last save. They only grow, so a save that arrives late changes nothing.
    epoch bigint not null default 0,
    save bigint not null default 0
) with (fillfactor = 10);
insert into readers (name) values ('jetstream');

create table backlog (
    reader text not null,
    log bigint not null,
    -- The last event that the reader is done with.
    position bigint not null,
    primary key (reader, log)
) with (fillfactor = 50);

-- A gateway stores a large prompt before it sends its command. The commit that accepts the command
-- deletes its row here, and any other upload is released.

create table uploads (
    id text primary key,
    tenant text not null,
    session text not null,
    -- It is a fork or a rewind. Until it is settled, the session lets go of no chunk.
    has_chunks boolean not null default false,
    began timestamptz not null default now()
);
alter table blob_holders
    add upload text not null default '',
    drop constraint blob_holders_pkey,
    add primary key (tenant, session, id, part, upload);

-- The chunks of checkpoints.

create table chunks (
    tenant text not null,
    id bytea not null,
    -- The ids of the chunks that it refers to, joined.
    children bytea not null,
    bytes bytea not null,
    primary key (tenant, id)
);
-- They are compressed already.
alter table chunks alter bytes set storage external;

create table chunk_holders (
    tenant text not null,
    session text not null,
    id bytea not null,
    -- The session's head when a run was last told that it holds this.
    pinned_at bigint not null,
    primary key (tenant, session, id),
    foreign key (tenant, id) references chunks
);
create index on chunk_holders (tenant, id);

-- A read model: each event that changed which checkpoint is in force.
create table checkpoints (
    log bigint not null,
    seq bigint not null,
    -- The chunks that its others are reached from. Null if the session was destroyed.
    roots bytea[],
    -- A run saved it, which ends the pins of that save.
    is_saved boolean not null,
    primary key (log, seq)
);

-- How far each session's chunks have been collected.
create table collections (
    log bigint primary key,
    -- Turns that started before this event are no longer kept.
    kept_from bigint not null default 0
) with (fillfactor = 50);

-- Where the oldest of a log's last started turns began.
create function oldest_kept_turn(own_log bigint, kept_turns bigint) returns bigint
language sql stable return greatest(
    0,
    (select kept_from from collections where log = own_log),
    (select started from turns where log = own_log and started is not null
     order by started desc offset kept_turns - 1 limit 1));

-- A fork's copy of the conversation before it. It is no read model: the parent may be purged.

create table inheritances (
    key bigint generated always as identity primary key,
    -- That of its upload.
    id text not null unique,
    tenant text not null,
    session text not null,
    -- The fork's parent, and each session before that.
    ancestors text[] not null
);
create index on inheritances (tenant, session);
create index on inheritances using gin (ancestors);

-- As `packs`, with the events numbered anew from 1.
create table inherited_packs (
    inheritance bigint not null references inheritances on delete cascade,
    first bigint not null,
    last bigint not null,
    size integer not null,
    packed bytea not null,
    primary key (inheritance, last)
);
alter table inherited_packs alter packed set storage external;

create table inherited_turns (
    inheritance bigint not null references inheritances on delete cascade,
    turn bigint not null,
    queued bigint not null,
    started bigint not null,
    ended bigint,
    -- The last event before the next turn.
    last bigint not null,
    primary key (inheritance, turn)
);

-- A hook token that DAYBOOK_RPC_TOKEN made has no parent to be revoked with.

alter table tokens add made_by_rpc_token boolean not null default false;
update tokens set made_by_rpc_token = true
where parent is null and tenant = 'default'
    and body::json ->> 'name' = 'rpc' and body::json ->> 'scopes' = '["hook"]';

alter table runners add heard_at timestamptz not null default now();

-- Each element is a JSON array of rows, or null.
create or replace function write_read_models(models text[]) returns void
language plpgsql as $$
declare
    new_sessions text := models[1];
    new_turns text := models[2];
    new_spending text := models[3];
    new_tasks text := models[4];
    new_panes text := models[5];
    new_checkpoints text := models[6];
begin
    if new_sessions is not null then
        insert into sessions
        select * from json_populate_recordset(null::sessions, new_sessions::json)
        on conflict (log) do update set
            workspace = excluded.workspace, owner = excluded.owner, status = excluded.status,
            hidden = excluded.hidden, purged = excluded.purged, attached = excluded.attached,
            active = excluded.active, updated_at = excluded.updated_at,
            state = excluded.state, version = excluded.version;
    end if;
    if new_turns is not null then
        insert into turns select * from json_populate_recordset(null::turns, new_turns::json)
        on conflict (log, turn) do update set
            started = coalesce(excluded.started, turns.started),
            ended = coalesce(excluded.ended, turns.ended);
    end if;
    if new_spending is not null then
        insert into spending as total
        select tenant, day, adapter, workspace, owner, sum(sign * turns),
            sum(sign * input_tokens), sum(sign * output_tokens),
            sum(sign * cached_tokens), sum(sign * cost_usd)
        from json_to_recordset(new_spending::json) as (
            sign integer, tenant text, day bigint, adapter text, workspace text, owner text,
            turns bigint,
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
            role = excluded.role, status = excluded.status, updated_at = excluded.updated_at,
            state = excluded.state, version = excluded.version;
    end if;
    if new_panes is not null then
        insert into panes select * from json_populate_recordset(null::panes, new_panes::json)
        on conflict (log) do update set
            workspace = excluded.workspace, session = excluded.session,
            state = excluded.state, version = excluded.version;
    end if;
    if new_checkpoints is not null then
        insert into checkpoints
        select * from json_populate_recordset(null::checkpoints, new_checkpoints::json);
    end if;
end $$;

-- A whole group commit is one statement, so a leader that freezes can never be left holding a lock.
-- Returns the outbox batch, 0 if there were no events, and null if the caller no longer leads.
drop function commit_batch;
create function commit_batch(
    own_epoch bigint,
    span_logs bigint[], span_firsts bigint[], span_lasts bigint[], span_lines bytea[],
    new_logs text, new_receipts text, models text[],
    kept_checkpoints text, kept_uploads text[], new_runners text
) returns bigint
language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    new_batch bigint := 0;
    kept record;
begin
    update leader set renewed_at = clock_timestamp() where sole and epoch = own_epoch;
    if not found then
        return null;
    end if;

    if cardinality(span_logs) > 0 then
        insert into events
        select unnest(span_logs), unnest(span_firsts), unnest(span_lasts), unnest(span_lines);
        insert into outbox (logs, firsts, lasts) values (span_logs, span_firsts, span_lasts)
        returning batch into new_batch;
    end if;
    if new_logs is not null then
        insert into logs select * from json_populate_recordset(null::logs, new_logs::json)
        on conflict (key) do update set
            head = excluded.head, last_event_at = excluded.last_event_at,
            run = excluded.run, report = excluded.report;
    end if;
    if new_receipts is not null then
        -- A gateway may just have used the key for configuration. That must not fail the batch.
        insert into receipts
        select * from json_populate_recordset(null::receipts, new_receipts::json)
        on conflict (tenant, key) do update set
            fingerprint = excluded.fingerprint, log = excluded.log,
            answer = excluded.answer, expires_at = excluded.expires_at;
    end if;
    perform write_read_models(models);

    if kept_checkpoints is not null then
        for kept in
            select * from json_to_recordset(kept_checkpoints::json) as (log bigint, ids text[])
        loop
            delete from checkpoint_parts where log = kept.log and id <> all (kept.ids);
        end loop;
    end if;
    if cardinality(kept_uploads) > 0 then
        delete from uploads where id = any (kept_uploads);
    end if;
    if new_runners is not null then
        insert into runners
        select pool, id, info, now() + lease_ms * interval '1 millisecond', now()
        from json_to_recordset(new_runners::json)
            as (pool text, id text, info text, lease_ms bigint)
        on conflict (pool, id) do update set
            info = excluded.info, expires_at = excluded.expires_at, heard_at = excluded.heard_at;
    end if;
    return new_batch;
end $$;

-- Returns the reader's place in the outbox, or null if a later save has been made.
create function save_progress(
    own_name text, own_epoch bigint, own_save bigint, through bigint,
    behind bigint[], positions bigint[], caught_up bigint[]
) returns bigint
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    update readers set batch = greatest(batch, through), epoch = own_epoch, save = own_save
    where name = own_name and (epoch, save) < (own_epoch, own_save)
    returning batch into through;
    if not found then
        return null;
    end if;
    insert into backlog select own_name, unnest(behind), unnest(positions)
    on conflict (reader, log) do update set position = excluded.position;
    delete from backlog where reader = own_name and log = any (caught_up);
    delete from outbox where batch <= (select min(batch) from readers);
    return through;
end $$;

-- Whoever stores a session's content outside the leader's commit asks this in the same statement.
-- An erasure first waits for the lock, so it sees all that was let in before the purge.
create function takes_content(own_tenant text, own_session text) returns boolean
language plpgsql as $$
begin
    perform pg_advisory_xact_lock_shared(hashtext(own_tenant), hashtext(own_session));
    return not exists (
        select from logs join sessions on log = key
        where logs.tenant = own_tenant and kind = 'session' and id = own_session and purged);
end $$;

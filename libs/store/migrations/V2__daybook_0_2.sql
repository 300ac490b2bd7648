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

-- Search. See src/search.rs.

create table passages (
    log bigint not null,
    -- Number 0 has the log's id and title.
    number bigint not null,
    turn bigint,
    place_in_turn bigint not null,
    through bigint not null,
    -- Hashes, so that no locale has a say in them.
    terms bigint[] not null,
    text text not null,
    primary key (log, number)
);
-- A search reads the terms of many rows, and the text of few. No plan needs samples of either.
alter table passages alter terms set storage main,
    alter terms set statistics 0, alter text set statistics 0;
-- Each lookup reads all of the pending list.
create index on passages using gin (terms) with (gin_pending_list_limit = 1024);

insert into readers (name) values ('search');
insert into backlog select 'search', key, 0 from logs where kind <> 'pane';

-- The state is not read as JSON, since it may have a \u0000.
alter table sessions add adapter text;
update sessions set adapter = substring(state from '"settings":\{"adapter":"([^"]*)"');

-- Access. See `Sharing::readers`.
alter table sessions add readers text[];
create index on sessions (tenant, workspace) where readers is not null;
alter table logs add is_private boolean not null default false;

-- See `Session::needs_forge`.
alter table sessions add needs_forge boolean not null default false;
create index on sessions (log) where needs_forge;

-- Empty unless a person sent the prompts.
alter table spending add person text not null default '',
    drop constraint spending_pkey,
    add primary key (tenant, day, adapter, workspace, owner, person);

-- Returns false if the caller's term is over. It need not wait for the disk: the reader's next save
-- does, and until then a crash takes the reader back too.
create function put_passages(own_epoch bigint, own_log bigint, is_start boolean, new_passages text)
returns boolean language plpgsql set enable_seqscan = off set jit = off as $$
begin
    set local synchronous_commit = off;
    perform from readers where name = 'search' and epoch = own_epoch for share;
    if not found then
        return false;
    end if;
    -- As in `takes_content`.
    perform pg_advisory_xact_lock_shared(hashtext(tenant), hashtext(id))
    from logs where key = own_log;
    if exists (select from sessions where log = own_log and purged)
        or exists (select from tasks where log = own_log and status is null) then
        return true;
    end if;
    if is_start then
        delete from passages where log = own_log;
    end if;
    insert into passages select * from json_populate_recordset(null::passages, new_passages::json)
    on conflict (log, number) do update set
        through = excluded.through, terms = excluded.terms, text = excluded.text;
    return true;
end $$;

-- The log of each passage that has the term, or of the first `most`.
create function logs_with_term(term bigint, most bigint) returns bigint[]
language sql stable set enable_seqscan = off set jit = off
    return array(select log from passages where terms @> array[term] limit most);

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

-- The hash of the plugin's files, if sessions need them. Earlier versions stay, for the sessions
-- that began with them, until the plugin is removed.
alter table plugins add files text;
create table plugin_files (
    tenant text not null,
    plugin text not null,
    hash text not null,
    bundle bytea not null,
    primary key (tenant, plugin, hash),
    foreign key (tenant, plugin) references plugins on delete cascade
);
-- It is compressed already, and is read in parts.
alter table plugin_files alter bundle set storage external;

-- The chunks of checkpoints.

create table chunks (
    tenant text not null,
    id bytea not null,
    -- The ids of the chunks that it refers to, joined.
    children bytea not null,
    -- See `Chunk::proof`.
    proof bytea not null,
    -- Its bytes are here, or from `start` in an object.
    size integer not null,
    bytes bytea,
    object text,
    start integer,
    primary key (tenant, id),
    check ((bytes is null) <> (object is null))
);
-- They are compressed already.
alter table chunks alter bytes set storage external;
create index on chunks (object) where object is not null;

create table chunk_holders (
    tenant text not null,
    session text not null,
    id bytea not null,
    -- The session's head when a run was last told that it holds this, or 0 if no run waits for it.
    -- Null while a kept checkpoint is known to reach it.
    pinned_at bigint,
    primary key (tenant, session, id),
    foreign key (tenant, id) references chunks
);
create index on chunk_holders (tenant, id);
create index on chunk_holders (tenant, session, pinned_at) where pinned_at is not null;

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

-- 0.1.0 kept one checkpoint of each session, in parts. See `ChunkId::of_archive`.

create temporary table old_parts on commit drop as
select log, tenant, logs.id as session, parts.id as archive, part,
    sha256(convert_to('archive ' || parts.id, 'UTF8')) as root,
    sha256(convert_to('archive ' || parts.id || ' part ' || part, 'UTF8')) as chunk
from checkpoint_parts parts join logs on key = log
where log in (select log from sessions where state like '%"life":"Live"%');

insert into chunks (tenant, id, children, proof, size, bytes)
select tenant, chunk, ''::bytea, substring(sha256(bytes) for 16), length(bytes), bytes
from old_parts old join checkpoint_parts parts
    on (parts.log, parts.id, parts.part) = (old.log, archive, old.part)
union all
select tenant, root, children, substring(sha256(children) for 16), 0, ''
from (select tenant, root, string_agg(chunk, '' order by part) as children
      from old_parts group by tenant, root) archives
on conflict do nothing;

insert into chunk_holders
select tenant, session, chunk, 0 from old_parts
union select tenant, session, root, 0 from old_parts;

-- Only the events say where a checkpoint was saved, and they are packed. The head will do.
insert into checkpoints
select log, head, array_agg(distinct root), true from old_parts join logs on key = log
group by log, head;

drop table checkpoint_parts;

-- Collection. See src/collection.rs.

-- A session may have many rows, so that the leader's commit never waits for the collector.
create table uncollected (
    number bigint generated always as identity primary key,
    tenant text not null,
    session text not null
);
create index on uncollected (tenant, session);
create index on uploads (tenant, session) where has_chunks;

create table collections (
    log bigint primary key,
    -- Turns that started before this event are no longer kept.
    kept_from bigint not null default 0,
    -- Those that `chunk_marks` has counted.
    roots bytea[] not null default '{}'
) with (fillfactor = 50);

-- The chunks that a session's kept checkpoints reach, whether or not it holds them.
create table chunk_marks (
    log bigint not null,
    id bytea not null,
    -- From the roots, and from the chunks that are followed.
    refs bigint not null,
    -- Its own references are counted.
    is_followed boolean not null default false,
    todo text check (todo in ('follow', 'drop')),
    primary key (log, id)
) with (fillfactor = 70);
create index on chunk_marks (log, todo) where todo is not null;

-- The object store. See src/objects.

create table object_store (
    sole boolean primary key default true check (sole),
    -- The DAYBOOK_OBJECT_STORE_URL of the projector that last began to lead.
    leaders_url text,
    -- False once the bytes have been told to move to Postgres.
    takes_bytes boolean not null default true,
    -- For a backup.
    erasing_paused_until timestamptz not null default '-infinity'
);
insert into object_store default values;

-- Every object that may have bytes which no row refers to.
create table loose_objects (
    object text primary key,
    tenant text not null,
    number bigint generated always as identity,
    -- writing: its rows may yet commit. abandoned: they no longer can, but it may still arrive.
    -- stale: it has arrived. revisit: all that could be done was done, once.
    state text not null check (state in ('writing', 'abandoned', 'stale', 'revisit')),
    due_at timestamptz not null
);
create index on loose_objects (due_at);
create index on loose_objects (tenant, number);

alter table blobs
    alter bytes drop not null,
    -- Its bytes are the whole of this.
    add object text,
    -- It waits here to be moved to the object store.
    add is_staged boolean not null default false;
create index on blobs (object) where object is not null;
create index on blobs (tenant) where is_staged;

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

-- It grows with each change that `tenant_limits` would show, so the leader need not read that again.
create table limits_version (version bigint not null) with (fillfactor = 10);
insert into limits_version values (0);

create function raise_limits_version() returns trigger language plpgsql as $$
begin
    update limits_version set version = version + 1;
    return null;
end $$;

create trigger limits_changed after insert or update of body on tenants
    execute function raise_limits_version();

-- A row for each key, with nulls where it has no receipt. `offset 0` keeps each lookup on the index.
create function find_receipts(tenants text[], keys text[]) returns table (
    version bigint, tenant text, key text, fingerprint text, log bigint, answer text,
    expires_at bigint
) language plpgsql set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off
as $$
begin
    return query
    select (select limits.version from limits_version limits), found.*
    from unnest(tenants, keys) as wanted (tenant, key) left join lateral (
        select * from receipts
        where receipts.tenant = wanted.tenant and receipts.key = wanted.key offset 0
    ) found on true;
end $$;

-- What a commit writes, as src/rows.rs sends it.

create type span_row as (log bigint, first bigint, last bigint, lines bytea);
create type log_row as (
    key bigint, tenant text, kind text, id text, head bigint, last_event_at bigint, run text,
    report bigint, is_private boolean);
create type receipt_row as (
    tenant text, key text, fingerprint text, log bigint, answer text, expires_at bigint);
create type runner_row as (pool text, id text, info text, lease_ms bigint);
create type session_row as (
    log bigint, tenant text, workspace text, owner text, status text, hidden boolean,
    purged boolean, attached boolean, active boolean, updated_at bigint, state text,
    version smallint, adapter text, readers text[], needs_forge boolean);
create type turn_row as (log bigint, turn bigint, queued bigint, started bigint, ended bigint);
create type spending_row as (
    sign integer, tenant text, day bigint, adapter text, workspace text, owner text, person text,
    turns bigint, input_tokens text, output_tokens text, cached_tokens text, cost_usd text);
create type task_row as (
    log bigint, tenant text, role text, status text, updated_at bigint, state text,
    version smallint);
create type pane_row as (
    log bigint, tenant text, workspace text, session text, state text, version smallint);
create type checkpoint_row as (log bigint, seq bigint, roots bytea[], is_saved boolean);
create type read_models as (
    sessions session_row[], turns turn_row[], spending spending_row[], tasks task_row[],
    panes pane_row[], checkpoints checkpoint_row[]);

drop function write_read_models;
create function write_read_models(models read_models) returns void
language plpgsql as $$
declare
    updated bigint;
begin
    if cardinality(models.sessions) > 0 then
        -- Not an upsert, which would run the trigger for new sessions each time.
        update sessions set
            workspace = new.workspace, owner = new.owner, status = new.status,
            adapter = new.adapter, readers = new.readers, needs_forge = new.needs_forge,
            hidden = new.hidden, purged = new.purged, attached = new.attached,
            active = new.active, updated_at = new.updated_at,
            state = new.state, version = new.version
        from unnest(models.sessions) as new where sessions.log = new.log;
        get diagnostics updated = row_count;
        if updated < cardinality(models.sessions) then
            insert into sessions select * from unnest(models.sessions) on conflict do nothing;
        end if;
    end if;
    if cardinality(models.turns) > 0 then
        insert into turns select * from unnest(models.turns)
        on conflict (log, turn) do update set
            queued = coalesce(excluded.queued, turns.queued),
            started = coalesce(excluded.started, turns.started),
            ended = coalesce(excluded.ended, turns.ended);
    end if;
    if cardinality(models.spending) > 0 then
        insert into spending as total
        select tenant, day, adapter, workspace, owner, sum(sign * turns),
            sum(sign * input_tokens::numeric), sum(sign * output_tokens::numeric),
            sum(sign * cached_tokens::numeric), sum(sign * cost_usd::numeric), person
        from unnest(models.spending)
        group by tenant, day, adapter, workspace, owner, person
        on conflict (tenant, day, adapter, workspace, owner, person) do update set
            turns = total.turns + excluded.turns,
            input_tokens = add_known(total.input_tokens, excluded.input_tokens),
            output_tokens = add_known(total.output_tokens, excluded.output_tokens),
            cached_tokens = add_known(total.cached_tokens, excluded.cached_tokens),
            cost_usd = add_known(total.cost_usd, excluded.cost_usd);
    end if;
    if cardinality(models.tasks) > 0 then
        insert into tasks select * from unnest(models.tasks)
        on conflict (log) do update set
            role = excluded.role, status = excluded.status, updated_at = excluded.updated_at,
            state = excluded.state, version = excluded.version;
    end if;
    if cardinality(models.panes) > 0 then
        insert into panes select * from unnest(models.panes)
        on conflict (log) do update set
            workspace = excluded.workspace, session = excluded.session,
            state = excluded.state, version = excluded.version;
    end if;
    if cardinality(models.checkpoints) > 0 then
        insert into checkpoints select * from unnest(models.checkpoints);
    end if;
end $$;

-- A whole group commit is one statement, so a leader that freezes can never be left holding a lock.
-- `new_batch` is its place in the outbox, 0 if there were no events, and null if the caller no
-- longer leads. Its plans are made once, perhaps on empty tables, so they may use only indexes.
drop function commit_batch;
create function commit_batch(
    own_epoch bigint, spans span_row[], new_logs log_row[], new_receipts receipt_row[],
    models read_models, to_collect bigint[], kept_uploads text[], new_runners runner_row[],
    new_audit text, out new_batch bigint
) language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_hashjoin = off
set enable_mergejoin = off set jit = off as $$
begin
    update leader set renewed_at = clock_timestamp() where sole and epoch = own_epoch
    returning 0 into new_batch;
    if not found then
        return;
    end if;

    if cardinality(spans) > 0 then
        with added as (insert into events select * from unnest(spans) returning log, first, last)
        insert into outbox (logs, firsts, lasts)
        select array_agg(log), array_agg(first), array_agg(last) from added
        returning batch into new_batch;
    end if;
    if cardinality(new_logs) > 0 then
        insert into logs select * from unnest(new_logs)
        on conflict (key) do update set
            head = excluded.head, last_event_at = excluded.last_event_at,
            run = excluded.run, report = excluded.report;
    end if;
    if cardinality(new_receipts) > 0 then
        -- A gateway may just have used the key for configuration. That must not fail the batch.
        insert into receipts select * from unnest(new_receipts)
        on conflict (tenant, key) do update set
            fingerprint = excluded.fingerprint, log = excluded.log,
            answer = excluded.answer, expires_at = excluded.expires_at;
    end if;
    perform write_read_models(models);
    if new_audit is not null then
        perform add_to_audit(new_audit);
    end if;

    if cardinality(to_collect) > 0 then
        insert into uncollected (tenant, session)
        select tenant, id from logs where key = any (to_collect);
    end if;
    if cardinality(kept_uploads) > 0 then
        delete from uploads where id = any (kept_uploads);
    end if;
    if cardinality(new_runners) > 0 then
        insert into runners
        select pool, id, info, now() + lease_ms * interval '1 millisecond', now()
        from unnest(new_runners)
        on conflict (pool, id) do update set
            info = excluded.info, expires_at = excluded.expires_at, heard_at = excluded.heard_at;
    end if;
end $$;

-- Every reader ends its move with this, since any may be the last.
create function trim_outbox() returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    -- Of two readers that move at once, the later must see the other's place.
    perform pg_advisory_xact_lock(hashtext('outbox'));
    delete from outbox where batch <= (select min(batch) from readers);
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
    perform trim_outbox();
    return through;
end $$;

-- Packing empties `events`. A plan that is made just then would read the whole table, and is kept
-- while the table fills again. So whatever reads it may only walk an index.

alter function pack_spans set enable_seqscan = off set jit = off;

create function erase_spans(own_log bigint, tombstone bigint) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    delete from events where log = own_log and last < tombstone;
end $$;

create type page_row as (first bigint, last bigint, size integer, packed bytea, lines bytea);

-- See `Store::spans`.
create function read_spans(
    own_log bigint, after bigint, until bigint, most_spans bigint, most_bytes bigint
) returns setof page_row language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set jit = off as $$
begin
    return query
    select first, last, size, packed, lines from (
        select *, sum(size) over (order by first rows unbounded preceding) as bytes from (
            (select first, last, size, packed, null as lines from packs
             where log = own_log and last > after
             order by last limit least(greatest(until - after, 0), 64))
            union all
            (select first, last, octet_length(lines), null, lines from events
             where log = own_log and last > after and first <= until and first >= (
                 select coalesce(max(first), 0) from events where log = own_log and first <= after)
             order by first limit most_spans)
        ) spans where first <= until
    ) page where bytes - size < most_bytes order by first;
end $$;

-- It ends with the span that takes it past `most_bytes`.
create function oldest_spans(own_log bigint, most_spans bigint, most_bytes bigint)
returns setof events language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set jit = off as $$
begin
    return query
    select log, first, last, lines from (
        select *, sum(octet_length(lines)) over (order by first rows unbounded preceding) as bytes
        from events where log = own_log order by first limit most_spans
    ) oldest where bytes - octet_length(lines) < most_bytes;
end $$;

-- See `Store::logs_to_pack`. It steps from log to log, so its cost does not follow the number of
-- spans.
create function logs_to_pack(after bigint, now bigint, backlog_events bigint, rest_ms bigint)
returns setof bigint language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off
set jit = off as $$
begin
    return query
    with recursive oldest as (
        (select log, first from events where log > after order by log, first limit 1)
        union all
        select next.* from oldest, lateral (
            select log, first from events where log > oldest.log order by log, first limit 1) next)
    select log from oldest, lateral (select * from logs where key = log offset 0) logs
    where head - first >= backlog_events or abs(last_event_at - now) >= rest_ms and not exists (
        select from sessions where log = key and status <> 'idle' offset 0)
    limit 500;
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

-- Objects.

-- It rests for a moment, since the chunks beside one that goes often go too.
create function list_stale_object() returns trigger language plpgsql as $$
begin
    insert into loose_objects (object, tenant, state, due_at)
    values (old.object, old.tenant, 'stale', now() + interval '5 seconds')
    on conflict do nothing;
    return null;
end $$;

create trigger left_object after delete or update of object on chunks for each row
    when (old.object is not null) execute function list_stale_object();
create trigger left_object after delete or update of object on blobs for each row
    when (old.object is not null) execute function list_stale_object();

create function is_in_use(own_object text) returns boolean language sql stable
    return exists (select from chunks where object = own_object)
        or exists (select from blobs where object = own_object);

-- Whoever has written an object calls this, makes its rows and calls `keep_object` if they cover
-- all of it, in one transaction. False if it took so long that the object was given up.
create function object_arrived(own_tenant text, own_object text) returns boolean
language plpgsql as $$
begin
    if own_object is null then
        return true;
    end if;
    update loose_objects set state = 'stale', due_at = now()
    where object = own_object and state = 'writing';
    if found then
        return true;
    end if;
    insert into loose_objects (object, tenant, state, due_at)
    values (own_object, own_tenant, 'stale', now())
    on conflict (object) do update set state = 'stale', due_at = now();
    return false;
end $$;

create function keep_object(own_object text) returns void language sql
begin atomic
    delete from loose_objects where object = own_object;
end;

-- Blobs. Each of these returns what `object_arrived` does.

create function put_blob_part(
    own_tenant text, own_session text, own_upload text, own_id text, own_part integer,
    new_bytes bytea, new_object text, staged boolean
) returns boolean language plpgsql as $$
declare
    is_taken boolean := takes_content(own_tenant, own_session);
    stored_in text;
begin
    if not object_arrived(own_tenant, new_object) then
        return false;
    end if;
    with holder as (
        insert into blob_holders select own_tenant, own_session, own_id, own_part, own_upload
        where is_taken on conflict do nothing returning 1)
    insert into blobs select own_tenant, own_id, own_part, 1, new_bytes, new_object, staged
    from holder on conflict (tenant, id, part) do update set holders = blobs.holders + 1
    returning object into stored_in;
    perform keep_object(new_object) where stored_in = new_object;
    return true;
end $$;

create function move_blob_part(
    own_tenant text, own_id text, own_part integer, old_object text,
    new_bytes bytea, new_object text
) returns boolean language plpgsql as $$
begin
    if not object_arrived(own_tenant, new_object) then
        return false;
    end if;
    update blobs set bytes = new_bytes, object = new_object, is_staged = false
    where (tenant, id, part) = (own_tenant, own_id, own_part)
        and object is not distinct from old_object;
    if found then
        perform keep_object(new_object);
    end if;
    return true;
end $$;

-- Chunks. Whoever adds holders takes the session's lock and then the tenant's, both shared. The
-- collector takes the session's for itself, and the tenant's while it erases.

create function lock_chunks(own_tenant text) returns void language sql
    return pg_advisory_xact_lock(hashtext('chunks'), hashtext(own_tenant));

create function share_chunks(own_tenant text) returns void language sql
    return pg_advisory_xact_lock_shared(hashtext('chunks'), hashtext(own_tenant));

create function add_holders(own_tenant text, own_session text, ids bytea[], pin bigint)
returns void language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
begin
    insert into chunk_holders as held
    select distinct own_tenant, own_session, id, pin from unnest(ids) as id order by id
    on conflict (tenant, session, id) do update set pinned_at = excluded.pinned_at
    where coalesce(held.pinned_at, 0) < excluded.pinned_at;
    -- A checkpoint may have named them before they were held.
    update chunk_marks set todo = 'follow'
    where id = any (ids) and not is_followed and todo is null and log = (
        select key from logs where (tenant, kind, logs.id) = (own_tenant, 'session', own_session));
end $$;

-- Takes the locks, and returns the pin for a run's chunks. Null if the session has no run, whose
-- end would have them collected.
create function begin_holding(own_tenant text, own_session text) returns bigint
language plpgsql as $$
begin
    perform takes_content(own_tenant, own_session);
    perform share_chunks(own_tenant);
    return (select head from logs join sessions on log = key
            where (logs.tenant, kind, id) = (own_tenant, 'session', own_session) and attached);
end $$;

-- Returns those that the session now holds.
create function hold_chunks(own_tenant text, own_session text, ids bytea[], proofs bytea[])
returns bytea[] language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    pin bigint := begin_holding(own_tenant, own_session);
    held bytea[];
begin
    held := array(
        select wanted.id from unnest(ids, proofs) as wanted (id, proof)
        where pin is not null
            and proof = (select proof from chunks where tenant = own_tenant and id = wanted.id));
    perform add_holders(own_tenant, own_session, held, pin);
    return held;
end $$;

-- Returns what `object_arrived` does.
create function put_chunks(
    own_tenant text, own_session text, ids bytea[], children bytea[], proofs bytea[],
    new_object text, sizes integer[], bytes bytea[], starts integer[]
) returns boolean language plpgsql as $$
declare
    pin bigint := begin_holding(own_tenant, own_session);
    stored bigint;
begin
    if not object_arrived(own_tenant, new_object) then
        return false;
    end if;
    if pin is not null then
        insert into chunks
        select own_tenant, id, own_children, proof, size, own_bytes, new_object, start
        from unnest(ids, children, proofs, sizes, bytes, starts)
            as new (id, own_children, proof, size, own_bytes, start)
        order by id on conflict do nothing;
        get diagnostics stored = row_count;
        perform keep_object(new_object) where stored = cardinality(ids);
        perform add_holders(own_tenant, own_session, ids, pin);
    end if;
    return true;
end $$;

-- Passes over a chunk that was erased or moved since it was read. Returns what `object_arrived`
-- does.
create function move_chunks(
    own_tenant text, ids bytea[], proofs bytea[], old_objects text[],
    new_object text, new_bytes bytea[], starts integer[]
) returns boolean language plpgsql set enable_seqscan = off set jit = off as $$
declare
    moved bigint;
begin
    perform lock_chunks(own_tenant);
    if not object_arrived(own_tenant, new_object) then
        return false;
    end if;
    update chunks set bytes = new.bytes, object = new_object, start = new.start
    from unnest(ids, proofs, old_objects, new_bytes, starts)
        as new (id, proof, old_object, bytes, start)
    where tenant = own_tenant and chunks.id = any (ids) and chunks.id = new.id
        and chunks.proof = new.proof and object is not distinct from old_object;
    get diagnostics moved = row_count;
    perform keep_object(new_object) where moved = cardinality(ids);
    return true;
end $$;

create function children_of(own_tenant text, ids bytea[]) returns setof bytea language sql stable
begin atomic
    select substring(children from at for 32)
    from unnest(ids) as parent,
        -- Joined to nothing, so that it is decompressed once and not for each child.
        lateral (select children || '' as children from chunks
                 where tenant = own_tenant and id = parent offset 0) chunk,
        generate_series(1, length(children), 32) as at;
end;

-- Has the taker hold these chunks, and returns their children. Null if the giver does not hold them
-- all, or the taker is purged.
create function share_holders(own_tenant text, giver text, taker text, ids bytea[])
returns bytea[] language plpgsql set enable_seqscan = off set jit = off as $$
begin
    if not takes_content(own_tenant, taker) then
        return null;
    end if;
    perform share_chunks(own_tenant);
    if cardinality(ids) > (select count(*) from chunk_holders
                           where tenant = own_tenant and session = giver and id = any (ids)) then
        return null;
    end if;
    perform add_holders(own_tenant, taker, ids, 0);
    return array(select distinct children_of(own_tenant, ids));
end $$;

-- Collection.

create function collect_after_upload() returns trigger language plpgsql as $$
begin
    insert into uncollected (tenant, session) values (old.tenant, old.session);
    return null;
end $$;

create trigger settled after delete on uploads for each row
    when (old.has_chunks) execute function collect_after_upload();

-- Adds `step` to a chunk's references, for each time that it is named.
create function count_references(own_log bigint, ids bytea[], step integer) returns void
language sql
begin atomic
    insert into chunk_marks as mark (log, id, refs, todo)
    select own_log, id, step * count(*), 'follow' from unnest(ids) as id group by id
    on conflict (log, id) do update set
        refs = mark.refs + excluded.refs,
        todo = case when mark.refs + excluded.refs = 0 then 'drop'
                    when not mark.is_followed then 'follow' end;
end;

-- Counts the roots of the checkpoints that are now kept, in place of those that were. Returns the
-- seq below which pins are over.
create function count_roots(own_log bigint, kept_turns bigint) returns bigint
language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    old_roots bytea[];
    new_roots bytea[];
    oldest bigint;
    horizon bigint;
    is_awaited boolean;
begin
    -- One statement, so that all of it is as of the same commit.
    with recent as (select oldest_kept_turn(own_log, kept_turns) as seq offset 0),
    life as (
        select greatest(recent.seq, (
            select max(seq) from checkpoints
            where log = own_log and seq >= recent.seq and roots is null)) as seq
        from recent offset 0),
    moments as (
        select unnest(array[started, ended]) as seq from life, turns
        where log = own_log and started >= life.seq
        union all
        -- A fork's first checkpoint, which no run of its own saved, is the turn it was forked at.
        select first.seq + 1 from life, (
            select seq, is_saved from checkpoints where log = own_log order by seq limit 1) first
        where not first.is_saved and first.seq >= life.seq
        union all
        select head + 1 from logs where key = own_log)
    select life.seq,
        array(select distinct unnest(roots) from moments, lateral (
            select roots from checkpoints where log = own_log and seq < moments.seq
            order by seq desc limit 1) in_force),
        case when attached then coalesce(
                (select max(seq) from checkpoints where log = own_log and is_saved), 1)
            else head + 1 end,
        not purged and exists (
            select from uploads where (tenant, session) = (logs.tenant, logs.id) and has_chunks)
    into oldest, new_roots, horizon, is_awaited
    from life, logs join sessions on log = key where key = own_log;
    if is_awaited then
        return null;
    end if;

    insert into collections (log) values (own_log) on conflict do nothing;
    update collections set kept_from = oldest where log = own_log returning roots into old_roots;
    if not (old_roots @> new_roots and new_roots @> old_roots) then
        update collections set roots = new_roots where log = own_log;
        perform count_references(
            own_log, array(select unnest(new_roots) except select unnest(old_roots)), 1);
        perform count_references(
            own_log, array(select unnest(old_roots) except select unnest(new_roots)), -1);
    end if;
    return horizon;
end $$;

-- Follows or drops a few marks, and returns how many rows that took: 0 if there were none.
create function work_on_marks(own_log bigint, own_tenant text, own_session text, task text)
returns bigint language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    ids bytea[];
    parents bytea[];
    children bytea[];
begin
    select array_agg(id), array_agg(id) filter (where is_parent) into ids, parents from (
        select id, is_parent, sum(size) over (rows unbounded preceding) - size as before from (
            select id, size is not null and is_followed = (task = 'drop') as is_parent,
                coalesce(size, 0) as size
            from (select * from chunk_marks where log = own_log and todo = task limit 500) mark,
                lateral (select (
                    select length(chunks.children) from chunk_holders join chunks using (tenant, id)
                    where tenant = own_tenant and session = own_session and id = mark.id
                ) as size offset 0) held
        ) marks
    ) page where before < 32 * 2000;
    if ids is null then
        return 0;
    end if;
    children := array(select children_of(own_tenant, parents));
    if task = 'follow' then
        update chunk_marks set todo = null, is_followed = is_followed or id = any (parents) is true
        where log = own_log and id = any (ids);
        perform count_references(own_log, children, 1);
    else
        delete from chunk_marks where log = own_log and id = any (ids);
        update chunk_holders set pinned_at = 0
        where tenant = own_tenant and session = own_session and id = any (ids)
            and pinned_at is null;
        perform count_references(own_log, children, -1);
    end if;
    return cardinality(ids) + cardinality(children);
end $$;

-- Unpins a few holders whose pins are over: those with a mark stay, and the others go, with the
-- chunks that nobody else holds. Returns whether there may be more.
create function sweep_holders(own_log bigint, own_tenant text, own_session text, horizon bigint)
returns boolean language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    most constant integer := 500;
    marked bytea[];
    unmarked bytea[];
begin
    select coalesce(array_agg(id) filter (where refs is not null), '{}'),
        coalesce(array_agg(id) filter (where refs is null), '{}')
    into marked, unmarked from (
        select id, (select refs from chunk_marks where log = own_log and id = held.id)
        from chunk_holders held
        where tenant = own_tenant and session = own_session and pinned_at < horizon
        order by pinned_at limit most) page;
    update chunk_holders set pinned_at = null
    where tenant = own_tenant and session = own_session and id = any (marked);
    if cardinality(unmarked) > 0 then
        perform lock_chunks(own_tenant);
        delete from chunk_holders
        where tenant = own_tenant and session = own_session and id = any (unmarked);
        delete from chunks where tenant = own_tenant and id = any (unmarked) and not exists (
            select from chunk_holders held where (tenant, id) = (own_tenant, chunks.id) offset 0);
    end if;
    return cardinality(marked) + cardinality(unmarked) = most;
end $$;

-- Does a bounded part of a session's collection, and returns whether there is more.
create function collect_chunks(own_tenant text, own_session text, kept_turns bigint)
returns boolean language plpgsql as $$
declare
    own_log bigint;
    horizon bigint;
    done bigint;
    budget bigint := 2000;
begin
    perform pg_advisory_xact_lock(hashtext(own_tenant), hashtext(own_session));
    delete from uncollected where tenant = own_tenant and session = own_session;
    -- With no log, it is a fork that is yet to be made, or never will be.
    select key, case when key is null and not exists (
        select from uploads where (tenant, session) = (own_tenant, own_session) and has_chunks
    ) then 1 end into own_log, horizon
    from (select) one left join logs on (tenant, kind, id) = (own_tenant, 'session', own_session);
    if own_log is not null then
        horizon := count_roots(own_log, kept_turns);
    end if;
    if horizon is null then
        -- A fork or a rewind is on its way, and its end queues the session again.
        return false;
    end if;
    while budget > 0 loop
        -- All that is reached is marked before anything is dropped.
        done := work_on_marks(own_log, own_tenant, own_session, 'follow');
        if done = 0 then
            done := work_on_marks(own_log, own_tenant, own_session, 'drop');
        end if;
        exit when done = 0;
        budget := budget - greatest(done, 20);
    end loop;
    if done = 0 then
        if not sweep_holders(own_log, own_tenant, own_session, horizon) then
            return false;
        end if;
    end if;
    insert into uncollected (tenant, session) values (own_tenant, own_session);
    return true;
end $$;
alter table workspaces add network text not null default 'null';
alter table workspaces add rules text not null default '{}';

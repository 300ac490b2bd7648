-- See src/webhooks.rs.

create table webhooks (
    key bigint generated always as identity primary key,
    tenant text not null references tenants,
    name text not null,
    subscription text not null,
    -- Its URL, which is often a secret too, and its key.
    sealed bytea not null,
    -- It gets the commits after this one.
    after_batch bigint not null,
    updated_at bigint not null,
    -- Null unless it is disabled.
    fault text,
    -- Null unless its last try has failed.
    failing_since bigint,
    -- Its endpoint has asked for a rest.
    not_before bigint not null default 0,
    tries bigint not null default 0,
    unique (tenant, name)
) with (fillfactor = 50);

-- The logs that a webhook is behind on. It holds no content, so a purge has nothing to erase here.
create table webhook_backlog (
    webhook bigint not null references webhooks on delete cascade,
    log bigint not null,
    -- The last event that it is done with, and the last that it is known to be due.
    position bigint not null,
    through bigint not null,
    -- At the next event that it wants.
    failures integer not null default 0,
    due_at bigint not null,
    primary key (webhook, log)
) with (fillfactor = 50);
create index on webhook_backlog (webhook, due_at);

create table webhook_deliveries (
    webhook bigint not null references webhooks on delete cascade,
    number bigint not null,
    body text not null,
    primary key (webhook, number)
);

insert into readers (name, batch) select 'webhooks', min(batch) from readers;

-- Moves the reader past a page of the outbox, and notes which webhooks are then behind. Returns
-- whether there may be more. It need not wait for the disk: a crash takes all of it back.
create function feed_webhooks(now bigint) returns boolean
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    page constant bigint := 1000;
    old_place bigint;
    new_place bigint;
    commits bigint;
begin
    set local synchronous_commit = off;
    select batch into old_place from readers where name = 'webhooks';
    select max(batch), count(*) into new_place, commits
    from (select batch from outbox where batch > old_place order by batch limit page) batches;
    update readers set batch = new_place
    where name = 'webhooks' and batch = old_place and new_place > old_place;
    if not found then
        return false;
    end if;
    -- As in `lock_webhooks`. A webhook that is being put or deleted is seen whole, or not at all.
    perform pg_advisory_xact_lock(hashtext('webhooks'));
    if exists (select from webhooks) then
        insert into webhook_backlog (webhook, log, position, through, due_at)
        select webhooks.key, logs.key, min(spans.first) - 1, max(spans.last), now
        from outbox, unnest(outbox.logs, firsts, lasts) as spans (log, first, last)
            join logs on logs.key = spans.log
            join webhooks using (tenant)
        where batch > old_place and batch <= new_place and batch > after_batch and not is_private
        group by webhooks.key, logs.key
        on conflict (webhook, log) do update set through = excluded.through;
    end if;
    perform trim_outbox();
    return commits = page;
end $$;

-- Records a try, if there was one, and how far the webhook has come in the log. A crash can only
-- make it repeat an event.
create function note_webhook_progress(
    own_webhook bigint, own_log bigint, new_position bigint, now bigint,
    delivery text, retry_at bigint, rest_until bigint, kept bigint
) returns void language plpgsql set enable_seqscan = off set jit = off as $$
declare
    own_number bigint;
begin
    set local synchronous_commit = off;
    if delivery is not null then
        update webhooks set tries = tries + 1,
            failing_since = case when retry_at is not null then coalesce(failing_since, now) end,
            not_before = greatest(not_before, rest_until)
        where key = own_webhook returning tries into own_number;
        if not found then
            return;
        end if;
        insert into webhook_deliveries values (own_webhook, own_number, delivery);
        delete from webhook_deliveries where webhook = own_webhook and number = own_number - kept;
    end if;
    delete from webhook_backlog
    where webhook = own_webhook and log = own_log and through <= new_position;
    update webhook_backlog set position = greatest(position, new_position),
        failures = case when retry_at is null then 0 else failures + 1 end,
        due_at = coalesce(retry_at, now)
    where webhook = own_webhook and log = own_log;
    -- What it failed at may have been passed over since, as after a purge.
    update webhooks set failing_since = null
    where key = own_webhook and failing_since is not null
        and not exists (select from webhook_backlog where webhook = own_webhook and failures > 0);
end $$;

-- See src/schedules.rs.

create table schedules (
    tenant text not null references tenants,
    name text not null,
    body text not null,
    -- Who put it, and owns its tasks.
    owner text not null,
    -- The first time that it has yet to deal with. Null if there is none.
    due_at bigint,
    last_run text,
    primary key (tenant, name)
);
create index on schedules (due_at);

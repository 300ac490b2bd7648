-- A snapshot says which version of the fold made it. One of 0.1.0 has none, and is folded again.

alter table sessions add version smallint;
alter table tasks add version smallint;
alter table panes add version smallint;

-- A receipt now names its log only if it repeats a user's words, which a purge must then erase.

update receipts set log = null where log is not null and answer not like '%"Goal"%';
create index on receipts (log) where log is not null;

-- Each element is a JSON array of rows, or null.
create or replace function write_read_models(models text[]) returns void
language plpgsql as $$
declare
    new_sessions text := models[1];
    new_turns text := models[2];
    new_spending text := models[3];
    new_tasks text := models[4];
    new_panes text := models[5];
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
end $$;

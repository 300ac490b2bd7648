create table people (
    id text primary key,
    tenant text not null references tenants,
    email text not null,
    monthly_usd float8,
    body text not null,
    -- Their account at the identity provider, once they have signed in.
    issuer text,
    subject text,
    unique (tenant, email),
    unique (issuer, subject, tenant)
);
create index on people (tenant) where monthly_usd is not null;

-- The person that a token acts as or was made by. Disabling them deletes it.
alter table tokens add person text references people;
create index on tokens (person) where person is not null;

-- See src/accounts.rs.
create table refresh_tokens (
    issuer text not null,
    subject text not null,
    sealed bytea not null,
    checked_at bigint not null,
    -- While a gateway is using it, and after a failure.
    not_before bigint not null,
    primary key (issuer, subject)
);
create index on refresh_tokens (issuer, checked_at);

-- See src/logins.rs.
create table logins (
    code text primary key,
    answer text not null,
    expires_at bigint not null
);

-- What a tenant has spent in the calendar month (UTC) of `now`.
create function spending_in_month(own_tenant text, now bigint) returns setof spending
language sql stable
begin atomic
    select spending.*
    from spending, date_trunc('month', to_timestamp(now / 1000) at time zone 'UTC') m
    where tenant = own_tenant and day >= (1000 * extract(epoch from m))::bigint
        and day < (1000 * extract(epoch from m + interval '1 month'))::bigint;
end;

-- Audit. See src/audit.rs.

create table audit (
    number bigint generated always as identity primary key,
    tenant text not null,
    time bigint not null,
    -- Empty for Daybook itself, and for a stranger.
    principal text not null,
    token text not null,
    on_behalf_of text,
    action text not null,
    target text,
    code integer not null,
    details text,
    -- Null unless repeats are counted in it.
    count bigint,
    is_published boolean not null default false
);
create index on audit (tenant, time, number);
create index on audit (tenant, principal, time, number);
create index on audit (tenant, action, time, number);
create index on audit (tenant, target, time, number);
create index on audit (number) where not is_published;

create function add_to_audit(entries text) returns void language sql
begin atomic
    insert into audit
        (tenant, time, principal, token, on_behalf_of, action, target, code, details, count)
    select tenant, time, principal, token, on_behalf_of, action, target, code, details, count
    from json_populate_recordset(null::audit, entries::json);
end;

-- Counts the entry in the row of its like from the last hour, or begins one. Past `most` rows of
-- refusals in that hour, all the others of one principal are alike.
create function count_in_audit(entry text, most bigint) returns void language plpgsql as $$
declare
    new audit := json_populate_record(null::audit, entry::json);
    since bigint := new.time - 3600 * 1000;
    earlier bigint;
    refusals bigint;
    rest bigint;
begin
    perform pg_advisory_xact_lock(hashtext('audit'), hashtext(new.tenant || new.principal));
    select max(number) filter (where (token, on_behalf_of, action, target, code)
            is not distinct from (new.token, new.on_behalf_of, new.action, new.target, new.code)),
        count(*) filter (where code <> 0),
        max(number) filter (where action = '*')
    into earlier, refusals, rest
    from audit
    where tenant = new.tenant and principal = new.principal and time > since and count is not null;
    if earlier is null and new.code <> 0 and refusals >= most then
        earlier := rest;
        new.action := '*';
        new.target := null;
    end if;
    if earlier is null then
        new.count := 1;
        perform add_to_audit(json_build_array(new)::text);
    else
        -- A crash can lose a count, and not the row.
        set local synchronous_commit = off;
        update audit set count = count + 1 where number = earlier;
    end if;
end $$;

create trigger cap_added after insert on people for each row
    when (new.monthly_usd is not null) execute function raise_limits_version();
create trigger cap_changed after update on people for each row
    when (old.monthly_usd is distinct from new.monthly_usd) execute function raise_limits_version();

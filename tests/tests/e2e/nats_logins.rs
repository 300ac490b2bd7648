//! The ways in which services log in to NATS, and Daybook's users beside a server's others.

use std::{fs, os::unix::fs::symlink};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use daybook_bus::{Access, Bus, permissions};
use daybook_tests::prelude::*;
use nkeys::KeyPair;

type Env = Vec<(&'static str, String)>;

async fn replace_nats(stack: &mut Stack, settings: &str) {
    stack.nats = Nats::start_with(&stack.path(""), &[], settings, 1 << 40).await;
}

fn url_without_login(port: u16) -> (&'static str, String) {
    ("DAYBOOK_NATS_URL", format!("nats://127.0.0.1:{port}"))
}

/// Runs `admin recover` and then a turn, with the environment that `env_of` gives each NATS user.
async fn everything_works(stack: &mut Stack, env_of: impl Fn(&str) -> Env) {
    let mut recover = stack.command(&["admin", "recover"]);
    recover.envs(env_of("daybook"));
    Ran::of(recover, "").await.ok();

    stack.env = env_of("pool-default");
    stack.add_runner();
    stack.env = env_of("daybook");
    stack.add_projector();
    stack.api = stack.add_gateway().await;
    stack.api.until_runners(1).await;
    assert_eq!(stack.session().await.run("say in").await["text"], "in");
}

/// The files are in a folder that sandboxes can read, as is the witness `open`.
async fn assert_hidden(stack: &Stack, files: &str, secret: &str) {
    fs::write(stack.path("gates/open"), "witness").unwrap();
    let adapters = stack.api.ok("adapters:list", json!({})).await;
    for sandbox in adapters[0]["sandboxes"].as_array().unwrap() {
        let session = stack.api.create(json!({"sandbox": sandbox})).await;
        let script = format!("sh cat {files} $GATES/open; true");
        let seen = session.run(&script).await["text"].to_string();
        assert_mentions!(seen, "witness");
        assert!(!seen.contains(secret), "{sandbox} shows {seen}");
    }
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = json!(2);
    let encode = |value: Value| BASE64_URL_SAFE_NO_PAD.encode(value.to_string());
    let head = encode(json!({"typ": "JWT", "alg": "ed25519-nkey"}));
    let body = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims});
    let signed = format!("{head}.{}", encode(body));
    let signature = BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap());
    format!("{signed}.{signature}")
}

/// The settings of a server in operator mode, with an account as hosted services have them: tiered,
/// small, and with `max_bytes` required.
fn operator_mode(account: &KeyPair) -> String {
    let operator = KeyPair::new_operator();
    let system = KeyPair::new_account();
    let tier = json!({
        "disk_storage": 64 << 20, "streams": 10, "consumer": -1, "max_bytes_required": true,
    });
    let limits = json!({
        "subs": -1, "data": -1, "payload": -1, "conn": -1, "tiered_limits": {"R1": tier},
    });
    let accounts = json!({
        account.public_key(): jwt(&operator, account, json!({"type": "account", "limits": limits})),
        system.public_key(): jwt(&operator, &system, json!({"type": "account"})),
    });
    format!(
        "operator: {:?}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {accounts:#}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        system.public_key()
    )
}

/// A file as `nsc` writes it, with the permissions that `admin nats-config` prints.
fn creds(account: &KeyPair, user: &permissions::User) -> String {
    let mut claims = json!({"type": "user", "subs": -1, "data": -1, "payload": -1});
    if let Some(allowed) = user
        .entry(&permissions::Login::Certificate)
        .get("permissions")
    {
        claims["pub"] = allowed["publish"].clone();
        claims["sub"] = allowed["subscribe"].clone();
        claims["resp"] = json!({"max": 1});
    }
    let key = KeyPair::new_user();
    format!(
        "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        jwt(account, &key, claims),
        key.seed().unwrap()
    )
}

#[tokio::test]
async fn creds_files_log_in_stay_hidden_and_can_be_renewed() {
    let mut stack = Stack::servers("").await;
    let account = KeyPair::new_account();
    replace_nats(&mut stack, &operator_mode(&account)).await;
    // As Kubernetes lays out a Secret's volume, and renews it.
    let volume = stack.path("gates/secret");
    let issue = |version: &str, account: &KeyPair| {
        fs::create_dir_all(volume.join(version)).unwrap();
        let pool = permissions::User::Pool("default".parse().unwrap());
        for user in [permissions::User::Services, pool] {
            let as_saved_on_windows = creds(account, &user).replace('\n', "\r\n");
            let name = user.name();
            let file = volume.join(version).join(&name);
            fs::write(file, format!("\u{feff}{as_saved_on_windows}")).unwrap();
            symlink(format!("..data/{name}"), volume.join(&name)).ok();
        }
        fs::remove_file(volume.join("..data")).ok();
        symlink(version, volume.join("..data")).unwrap();
    };
    issue("..first", &account);
    let port = stack.nats.port;

    everything_works(&mut stack, |user| {
        let file = volume.join(user).display().to_string();
        vec![url_without_login(port), ("DAYBOOK_NATS_CREDS_FILE", file)]
    })
    .await;

    let account = KeyPair::new_account();
    issue("..second", &account);
    let config = stack.nats.store.with_extension("conf");
    let old = fs::read_to_string(&config).unwrap();
    let (kept, _) = old.split_once("operator:").unwrap();
    fs::write(&config, format!("{kept}{}", operator_mode(&account))).unwrap();
    stack.nats.server.restart();
    Stack::until_ready(&stack.api).await;
    assert_hidden(&stack, "$GATES/secret/*", "NKEY SEED").await;
}

#[tokio::test]
async fn nkeys_log_in_and_stay_hidden() {
    let mut stack = Stack::servers("").await;
    let users = Nats::users(&stack.path("gates"), &["--login", "nkey"]);
    replace_nats(&mut stack, &users).await;
    let seeds = stack.path("gates/passwords");
    let port = stack.nats.port;

    everything_works(&mut stack, |user| {
        let file = seeds.join(user).display().to_string();
        vec![url_without_login(port), ("DAYBOOK_NATS_NKEY_FILE", file)]
    })
    .await;

    let seed = fs::read_to_string(seeds.join("pool-default")).unwrap();
    assert_hidden(&stack, "$GATES/passwords/pool-default", &seed).await;
}

#[tokio::test]
async fn dev_uses_the_settings_only_for_a_server_that_it_is_given() {
    let mut stack = Stack::servers("").await;
    let users = Nats::users(&stack.path("seeds"), &["--login", "nkey"]);
    replace_nats(&mut stack, &users).await;
    let (_, url) = url_without_login(stack.nats.port);
    let seed = stack.path("seeds/passwords/daybook");
    let for_another_server = ("DAYBOOK_NATS_TLS_FIRST", "true");

    for (options, setting) in [
        (
            vec!["--nats-url", &url],
            ("DAYBOOK_NATS_NKEY_FILE", seed.to_str().unwrap()),
        ),
        (vec![], for_another_server),
    ] {
        let home = tempfile::TempDir::new().unwrap();
        let mut command = Dev::command(&home, &["dev", "--listen", "127.0.0.1:0"]);
        command
            .args(options)
            .envs([setting, ("PGSSLROOTCERT", "system")]);
        let process = Process::start(command, home.path().join("dev.log"));
        Dev { process, home }.api().await.until_runners(1).await;
    }
}

fn tls_env(authority: &Authority, user: &str) -> Env {
    let client = authority.issue(user, &[user]);
    vec![
        ("DAYBOOK_NATS_CA_FILE", authority.own.certificate.clone()),
        ("DAYBOOK_NATS_CERT_FILE", client.certificate),
        ("DAYBOOK_NATS_KEY_FILE", client.key),
    ]
}

/// A server that knows users by their certificates.
async fn certificates_log_in(handshake_first: bool) {
    let mut stack = Stack::servers("").await;
    let authority = Authority::new(stack.path("gates/authority"), "ours");
    let own = authority.issue("nats", &["127.0.0.1"]);
    let mut tls = json!({
        "cert_file": own.certificate,
        "key_file": own.key,
        "ca_file": authority.own.certificate,
        "verify_and_map": true,
    });
    if handshake_first {
        tls["handshake_first"] = json!(true);
    }
    let users = Nats::users(&stack.path(""), &["--login", "certificate"]);
    replace_nats(&mut stack, &format!("{users}tls: {tls:#}")).await;
    let url = url_without_login(stack.nats.port);
    let runner_env = tls_env(&authority, "pool-default");

    everything_works(&mut stack, |user| {
        let mut env = match user {
            "daybook" => tls_env(&authority, user),
            _ => runner_env.clone(),
        };
        env.push(url.clone());
        env.push(("DAYBOOK_NATS_TLS_FIRST", handshake_first.to_string()));
        env
    })
    .await;

    assert_hidden(&stack, &runner_env[2].1, "PRIVATE KEY").await;
}

#[tokio::test]
async fn client_certificates_of_a_private_authority_log_in_and_stay_hidden() {
    certificates_log_in(false).await;
}

#[tokio::test]
#[ignore = "it needs NATS 2.10; run `make test-versions`"]
async fn tls_first_reaches_a_server_that_demands_it() {
    certificates_log_in(true).await;
}

#[tokio::test]
async fn tls_first_gets_through_a_proxy_that_ends_tls() {
    let mut stack = Stack::servers("").await;
    let authority = Authority::new(stack.path("authority"), "ours");
    let port = authority.proxy_to(stack.nats.port).await;
    let services_url = stack.nats.url_through("daybook", port);
    let runner_url = stack.nats.url_through("pool-default", port);

    everything_works(&mut stack, |user| {
        let url = match user {
            "daybook" => &services_url,
            _ => &runner_url,
        };
        let mut env = tls_env(&authority, user);
        env.push(("DAYBOOK_NATS_URL", url.clone()));
        env.push(("DAYBOOK_NATS_TLS_FIRST", "true".into()));
        env
    })
    .await;
}

#[tokio::test]
async fn a_setting_that_cannot_work_stops_a_service_by_name() {
    let stack = Stack::servers("").await;
    let config = stack.path("daybook.toml").display().to_string();
    for (name, value, expected) in [
        ("DAYBOOK_NATS_CREDS_FILE", "/no/such", "cannot use /no/such"),
        ("DAYBOOK_NATS_NKEY_FILE", &config, "no user's seed"),
        ("DAYBOOK_NATS_CA_FILE", &config, "PEM"),
        ("DAYBOOK_NATS_CERT_FILE", &config, "DAYBOOK_NATS_KEY_FILE"),
        ("DAYBOOK_NATS_TLS_FIRST", "yes", "true or false"),
    ] {
        let mut projector = stack.service("projector");
        projector.env(name, value);
        assert_mentions!(Ran::of(projector.into(), "").await.failed(), expected);
    }

    let mut recover = stack.command(&["admin", "recover"]);
    recover.envs([url_without_login(stack.nats.port)]);
    assert_mentions!(Ran::of(recover, "").await.failed(), "authorization");
}

#[tokio::test]
async fn daybooks_users_can_join_a_servers_other_users_or_accounts() {
    let theirs = "{user: theirs, password: secret}";
    let beside_accounts = format!(
        "accounts {{
           THEIRS {{ jetstream: enabled, users: [{theirs}] }}
           include users.conf
         }}"
    );
    let beside_users = format!(
        "include users.conf
         authorization {{ users: [
           {theirs}, $DAYBOOK_USER_daybook, $DAYBOOK_USER_pool-default,
           $DAYBOOK_USER_pool-other, $DAYBOOK_USER_tenant-default
         ] }}"
    );
    for (format, settings) in [("account", beside_accounts), ("variables", beside_users)] {
        let mut stack = Stack::servers("").await;
        let users = Nats::users(&stack.path(""), &["--format", format]);
        fs::write(stack.path("users.conf"), users).unwrap();
        replace_nats(&mut stack, &settings).await;

        stack.start_services().await;

        assert_eq!(stack.session().await.run("say in").await["text"], "in");
        let url = format!("nats://theirs:secret@127.0.0.1:{}", stack.nats.port);
        let bus = Bus::connect(&Access::url(url), "theirs", None).await;
        let jetstream = bus.unwrap().jetstream();
        jetstream.create_stream("THEIRS").await.unwrap();
    }
}

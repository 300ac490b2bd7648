//! Servers that Daybook cannot work on are refused at start, with the remedy.

use std::fs;

use daybook_tests::prelude::*;
use tempfile::TempDir;

#[tokio::test]
async fn a_database_that_is_not_utf8_is_refused_and_left_empty() {
    let stack = Stack::servers("").await;
    for encoding in ["LATIN1", "SQL_ASCII"] {
        let name = encoding.to_lowercase();
        let create = format!("create database {name} encoding '{encoding}' template template0");
        stack.postgres.execute(&create).await;
        let url = format!("{}{name}", stack.postgres.url.trim_end_matches("postgres"));
        let mut gateway = stack.service("gateway");
        gateway.args(["--listen", "127.0.0.1:0"]);

        for mut command in [
            gateway.into(),
            stack.service("projector").into(),
            stack.command(&["admin", "migrate"]),
        ] {
            command.env("DAYBOOK_DATABASE_URL", &url);
            let printed = Ran::of(command, "").await.failed();
            assert_mentions!(printed, encoding, "create database NAME encoding 'UTF8'");
        }

        let tables = "select from pg_tables where schemaname = 'public'";
        let client = connect_to_postgres(&url).await;
        assert_eq!(client.execute(tables, &[]).await.unwrap(), 0);
    }
}

#[tokio::test]
async fn a_small_max_payload_stops_each_service_even_if_nats_starts_later() {
    for is_accounts_own in [false, true] {
        let mut stack = Stack::servers("").await;
        let mut account = Nats::users(&stack.path(""), &["--format", "account"]);
        let mut server_limit = "max_payload: 512KB";
        if is_accounts_own {
            account = account.replacen('{', "{\nlimits: {max_payload: 512KB}", 1);
            server_limit = "";
        }
        let settings = format!("{server_limit}\naccounts {{\n{account}\n}}");
        stack.nats = Nats::start_with(&stack.path(""), &[], &settings, 1 << 40).await;
        stack.nats.server.kill();
        stack.env = vec![("DAYBOOK_LISTEN", "127.0.0.1:0".into())];
        let mut services = ["gateway", "projector", "runner"]
            .map(|name| Process::start(stack.service(name), stack.path(&format!("{name}.log"))));
        for service in &services {
            until("a try at NATS", async || service.log().contains("NATS")).await;
        }

        stack.nats.server.restart();

        for service in &mut services {
            assert_eq!(service.exit().await.code(), Some(1));
            assert_mentions!(service.log(), "524288", "max_payload: 1MB");
        }
    }
}

#[tokio::test]
async fn a_dev_database_of_another_major_version_is_refused_and_kept() {
    let home = TempDir::new().unwrap();
    let version_file = home.path().join("daybook/postgres/data/PG_VERSION");
    fs::create_dir_all(version_file.parent().unwrap()).unwrap();
    fs::write(&version_file, "10\n").unwrap();

    let dev = Dev::command(&home, &["dev", "--listen", "127.0.0.1:0"]);

    let printed = Ran::of(dev.into(), "").await.failed();
    assert_mentions!(printed, "Install PostgreSQL 10", "pg_upgrade", "--data-dir");
    assert_eq!(fs::read_to_string(version_file).unwrap(), "10\n");
}

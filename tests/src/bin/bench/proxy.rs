//! What a run's proxy costs: the same curl, from a guarded run and from outside.

use std::{fs, io, time::Duration};

use daybook_tests::{Authority, monotonic_nanos, prelude::*, stamp};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    process::Command,
};
use tokio_rustls::TlsAcceptor;

use crate::{
    host::Daybook,
    listener::Stamp,
    table::{self, Delays},
};

const RUNS: usize = 3;
const CHUNKS: usize = 400;
const CHUNK_INTERVAL: Duration = Duration::from_millis(20);
const MEGABYTES: usize = 1_000;
/// By default, it would not use the proxy for loopback.
const CURL: &str = "curl --silent --show-error --fail --noproxy ''";

/// Two places to run the same script.
struct Clients {
    guarded: Session,
    roots: String,
}

pub async fn measure() {
    let home = Daybook::new_home();
    let authority = Authority::new(home.path().join("authority"), "bench");
    let model = start_server(authority.acceptor("127.0.0.1")).await;
    let site = start_server(authority.acceptor("127.0.0.1")).await;
    let roots = authority.own.certificate;
    let daybook = start_daybook(home, &roots, &model).await;
    let network = json!({"mode": "listed", "allow": [site]});
    let tenant = json!({"id": "default", "network": network});
    daybook.api.ok("tenants:put", tenant).await;
    let clients = Clients {
        guarded: daybook.api.create(json!({})).await,
        roots,
    };

    chunk_delays(&clients, &model).await;
    download_rates(&clients, &site).await;
}

/// The `main` of `bench --read-stamps`: prints how many nanoseconds old each line's stamp is.
pub fn read_stamps() {
    let mut ages = Vec::new();
    for line in io::stdin().lines() {
        let now = monotonic_nanos();
        if let Some((_, rest)) = line.unwrap().split_once('<') {
            ages.push(now - Stamp::read(rest.as_bytes()).unwrap().made_at);
        }
    }
    println!("{}", json!(ages));
}

async fn chunk_delays(clients: &Clients, model: &str) {
    let script = format!(
        "{CURL} --no-buffer -H \"x-api-key: $MODEL_API_KEY\" -d '{{\"model\": \"m\"}}' \
         https://{model}/v1/messages | {:?} --read-stamps",
        binary("bench")
    );
    let mut delays = [Delays::default(), Delays::default()];
    for _ in 0..RUNS {
        for (delays, printed) in delays.iter_mut().zip(clients.run(&script).await) {
            let ages: Vec<u64> = serde_json::from_str(&printed).expect(&printed);
            assert_eq!(ages.len(), CHUNKS);
            for age in ages {
                delays.push_nanos(age);
            }
        }
    }
    let metered = clients.guarded.events().await.of("model.called");
    assert_eq!(metered.as_array().unwrap().len(), RUNS);

    let [mut proxied, mut direct] = delays;
    for percent in [50, 99] {
        let direct = direct.millis_at(percent);
        let added = proxied.millis_at(percent) - direct;
        table::row(
            &format!("A model's chunk, direct, p{percent} ms"),
            &[direct],
        );
        table::row(&format!("Added by the proxy, p{percent} ms"), &[added]);
    }
}

async fn download_rates(clients: &Clients, site: &str) {
    let script = format!("{CURL} -o /dev/null -w '%{{time_total}}' https://{site}/download");
    let mut times = [Delays::default(), Delays::default()];
    for _ in 0..RUNS {
        for (times, printed) in times.iter_mut().zip(clients.run(&script).await) {
            let seconds: f64 = printed.parse().expect(&printed);
            times.push_nanos((seconds * 1e9) as u64);
        }
    }
    let [proxied, direct] = times.map(|mut times| MEGABYTES as f64 * 1e3 / times.millis_at(50));
    table::row("A download of 1 GB, direct, MB/s", &[direct]);
    table::row("The same through a tunnel, MB/s", &[proxied]);
    table::row("Tunnel / direct", &[proxied / direct]);
}

impl Clients {
    /// What it prints in the guarded run, and then outside.
    async fn run(&self, script: &str) -> [String; 2] {
        let turn = self.guarded.run(&format!("sh {script}")).await;
        let mut outside = Command::new("sh");
        outside
            .args(["-c", script])
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("CURL_CA_BUNDLE", &self.roots);
        let output = outside.output().await.unwrap();
        [
            turn["text"].as_str().unwrap().into(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        ]
    }
}

async fn start_daybook(home: TempDir, roots: &str, model: &str) -> Daybook {
    let config = home.path().join("daybook.toml");
    let text = format!(
        "default_adapter = 'scripted'\n\
         [adapters.scripted]\n\
         command = [{:?}]\n\
         read = [{:?}]\n\
         pass_env = ['MODEL_API_KEY']\n\
         key_hosts = [{model:?}]",
        binary("scripted-agent"),
        binary("bench"),
    );
    fs::write(&config, text).unwrap();
    let mut command = Dev::command(&home, &["dev", "--listen", "127.0.0.1:0"]);
    command
        .arg("--config")
        .arg(config)
        .env("SSL_CERT_FILE", roots)
        .env("MODEL_API_KEY", "dummy-key-of-the-bench");
    let process = Process::start(command, home.path().join("dev.log"));
    Daybook::connect(Dev { process, home }, 0).await
}

/// Returns its address. It answers a POST as a model, and a GET with the download.
async fn start_server(acceptor: TlsAcceptor) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            answer(&acceptor, client).await.unwrap();
        }
    });
    address.to_string()
}

async fn answer(acceptor: &TlsAcceptor, client: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut client = BufReader::new(acceptor.accept(client).await?);
    let mut request = String::new();
    while !request.ends_with("\r\n\r\n") && client.read_line(&mut request).await? > 0 {}
    if request.starts_with("POST") {
        // A socket that is closed with unread bytes resets its peer.
        client.read_until(b'}', &mut Vec::new()).await?;
        stream_chunks(&mut client).await?;
    } else {
        send_download(&mut client).await?;
    }
    // The client may have all that it wants, and be gone.
    client.shutdown().await.ok();
    Ok(())
}

async fn stream_chunks(client: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n";
    client.write_all(head.as_bytes()).await?;
    for number in 0..CHUNKS {
        tokio::time::sleep(CHUNK_INTERVAL).await;
        let delta = json!({"type": "text_delta", "text": stamp(number, 64)});
        let event = json!({"type": "content_block_delta", "index": 0, "delta": delta});
        let event = format!("event: content_block_delta\ndata: {event}\n\n");
        client.write_all(event.as_bytes()).await?;
        client.flush().await?;
    }
    Ok(())
}

async fn send_download(client: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    let megabyte = vec![0; 1_000_000];
    let length = MEGABYTES * megabyte.len();
    let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n");
    client.write_all(head.as_bytes()).await?;
    for _ in 0..MEGABYTES {
        client.write_all(&megabyte).await?;
    }
    client.flush().await
}

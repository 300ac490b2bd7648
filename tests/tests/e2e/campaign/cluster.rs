//! Two gateways, two projectors, three runners, three NATS nodes and Postgres, with a breakable
//! link on every path. A provider of models and an endpoint for webhooks stand outside.

use std::sync::{Arc, Mutex};

use daybook_bus::{Access, Bus};
use daybook_tests::prelude::*;
use futures::StreamExt;

use super::provider::{PRICES, Provider, REAL_KEY};

/// The scripted agent, with a key and a way to be steered.
pub const ADAPTER: &str = "campaign";
/// Each delivery is a commit, so the agents' output is left out.
pub const WEBHOOK_TYPES: [&str; 4] = ["session.*", "run.*", "turn.*", "model.*"];

const CONFIG: &str =
    "projector.lease = '3s'\nevents.replicas = 3\nrunner.max_runs = 5\nrunner.drain_timeout = '1s'";

/// Notes which projector won each election, which made each commit, and each write of a role. A
/// commit with no events only renews the term, and a replaced leader makes those first.
const WITNESS: &str = "
    create table witness (place serial, deed text, who text default session_user);
    create index on witness (place) where deed = 'elected';
    create function witness() returns trigger language plpgsql as $$
        begin insert into witness (deed) values (tg_argv[0]); return null; end $$;
    create trigger elected after update of epoch on leader
        for each row execute function witness('elected');
    create trigger wrote after insert on events execute function witness('wrote');
    create trigger renewed after update on leader
        for each row when (old.epoch = new.epoch) execute function witness('wrote');
    create table role_writes (name text, body text);
    create function note_role() returns trigger language plpgsql as $$
        begin insert into role_writes values (new.name, new.body); return null; end $$;
    create trigger put after insert or update on roles for each row execute function note_role();";

pub struct Cluster {
    /// Its NATS is the first node.
    pub stack: Stack,
    other_nodes: Vec<Nats>,
    pub disk_megabytes: u64,
    pub postgres_disk: Disk,
    /// That of the last node.
    pub node_disk: Disk,
    /// As clients reach them.
    pub gateways: Vec<Api>,
    pub links: Vec<(String, Link)>,
    pub provider: Provider,
    pub receiver: Receiver,
    /// What JetStream held before each wipe, in its order.
    pub published: Vec<String>,
    /// What a plain NATS subscriber received.
    pub overheard: Arc<Mutex<Vec<String>>>,
}

impl Cluster {
    /// Its disks have room for what clients write during this many faults.
    pub async fn start(faults: u64) -> Self {
        let disk_megabytes = Disk::SMALL_MEGABYTES + faults;
        let provider = Provider::start().await;
        let mut stack = Stack::servers(&config(&provider)).await;
        let mut other_nodes = stack.make_nats_a_cluster().await;
        let postgres_disk = stack.postgres_on_disk(disk_megabytes).await;
        let last_node = &mut other_nodes[1];
        last_node.server.kill();
        let node_disk = Disk::under(&last_node.store, disk_megabytes).await;
        last_node.server.restart();
        let mut cluster = Self {
            disk_megabytes,
            postgres_disk,
            node_disk,
            stack,
            other_nodes,
            gateways: Vec::new(),
            links: Vec::new(),
            provider,
            receiver: Receiver::start().await,
            published: Vec::new(),
            overheard: Arc::default(),
        };
        cluster.stack.cli(&["admin", "migrate"]).await.ok();
        cluster.stack.postgres.execute(WITNESS).await;

        for number in 0..2 {
            cluster.wire(&format!("projector{number}")).await;
            cluster.stack.add_projector();
            cluster.wire(&format!("gateway{number}")).await;
            cluster.stack.api = cluster.stack.add_gateway().await;
            let url = url::Url::parse(&cluster.stack.api.url).unwrap();
            let port = url.port().unwrap();
            let port = cluster
                .link(format!("clients to gateway{number}"))
                .to(port)
                .await;
            cluster.gateways.push(Api::new(
                &format!("http://127.0.0.1:{port}"),
                &cluster.stack.api.token,
            ));
        }
        for number in 0..3 {
            cluster.wire(&format!("runner{number}")).await;
            cluster.stack.add_runner();
        }
        cluster.stack.api.until_runners(3).await;
        cluster.set_up_tenant().await;
        cluster.overhear().await;
        cluster.until_jetstream_is_whole().await;
        cluster
    }

    pub fn node(&mut self, number: usize) -> &mut Nats {
        if number == 0 {
            &mut self.stack.nats
        } else {
            &mut self.other_nodes[number - 1]
        }
    }

    /// The number of the projector that was elected last.
    pub async fn leader(&self) -> usize {
        let sql = "select who from witness where deed = 'elected' order by place desc limit 1";
        let postgres = self.stack.postgres.connect().await;
        let user: String = postgres.query_one(sql, &[]).await.unwrap().get(0);
        user.trim_start_matches("projector").parse().unwrap()
    }

    /// With no connection left over from a fault.
    pub async fn restarted_gateway(&mut self) -> Api {
        self.stack.gateways[1].restart();
        Stack::until_ready(&self.stack.api).await;
        self.stack.api.clone()
    }

    /// Until the feed has a leader, and two followers that are up to date.
    pub async fn until_jetstream_is_whole(&self) {
        let bus = self.stack.nats.connect().await;
        let is_whole = async || {
            let mut jetstream = bus.jetstream();
            jetstream.set_timeout(std::time::Duration::from_secs(1));
            let cluster = jetstream
                .get_stream("DAYBOOK_EVENTS")
                .await
                .ok()?
                .cached_info()
                .cluster
                .clone()?;
            cluster
                .leader
                .filter(|_| cluster.replicas.iter().filter(|peer| peer.current).count() == 2)
        };
        eventually("JetStream to be whole", is_whole).await;
    }

    /// Adds all that the feed holds to `published`.
    pub async fn read_jetstream(&mut self) {
        self.until_jetstream_is_whole().await;
        let bus = self.stack.nats.connect().await;
        let read = async || {
            let held = bus
                .jetstream()
                .get_stream("DAYBOOK_EVENTS")
                .await
                .ok()?
                .cached_info()
                .state
                .messages;
            Some(Events::on_jetstream(&bus, "daybook.>").await.lines)
                .filter(|lines| lines.len() as u64 >= held)
        };
        self.published
            .extend(eventually("the whole feed", read).await);
    }

    async fn set_up_tenant(&self) {
        let api = &self.stack.api;
        let role = json!({"name": "worker", "maxSessions": 2, "maxAttempts": 3});
        api.ok("roles:put", role).await;
        let key = json!({"name": "MODEL_API_KEY", "value": REAL_KEY});
        api.ok("secrets:put", key).await;
        let network = json!({"mode": "listed", "allow": [self.receiver.address]});
        api.ok("tenants:put", json!({"id": "default", "network": network}))
            .await;
        let webhook = json!({"name": "bot", "url": self.receiver.url, "types": WEBHOOK_TYPES});
        api.ok("webhooks:put", webhook).await;
        // The endpoint has faults of its own.
        self.receiver
            .answer(|_| if rand::random_ratio(1, 50) { 500 } else { 204 });
    }

    /// Gives the next service that starts its own links, and its own Postgres user.
    async fn wire(&mut self, name: &str) {
        let link = self.link(format!("{name} to NATS"));
        let is_runner = name.starts_with("runner");
        let mut urls = Vec::new();
        for node in [&self.stack.nats].into_iter().chain(&self.other_nodes) {
            urls.push(node.url_through(
                if is_runner { "pool-default" } else { "daybook" },
                link.to(node.port).await,
            ));
        }
        self.stack.env = vec![("DAYBOOK_NATS_URL", urls.join(","))];
        if !is_runner {
            self.stack
                .postgres
                .execute(&format!("create user {name} superuser"))
                .await;
            let port = self
                .link(format!("{name} to Postgres"))
                .to(self.stack.postgres.port)
                .await;
            self.stack.env.push((
                "DAYBOOK_DATABASE_URL",
                format!("postgres://{name}@127.0.0.1:{port}/postgres"),
            ));
        }
    }

    fn link(&mut self, name: String) -> Link {
        let link = Link::default();
        self.links.push((name, link.clone()));
        link
    }

    async fn overhear(&self) {
        let urls: Vec<_> = self
            .other_nodes
            .iter()
            .map(|node| node.url("daybook"))
            .collect();
        let bus = Bus::connect(&Access::url(urls.join(",")), "subscriber", None)
            .await
            .unwrap();
        let mut events = bus.nats.subscribe("daybook.events.>").await.unwrap();
        let overheard = self.overheard.clone();
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                overheard
                    .lock()
                    .unwrap()
                    .push(String::from_utf8(event.payload.into()).unwrap());
            }
        });
    }
}

fn config(provider: &Provider) -> String {
    let address = &provider.address;
    format!(
        "{CONFIG}\n{PRICES}\n\
         [adapters.{ADAPTER}]\n\
         command = ['$AGENT', '--quiet', '$DIR']\n\
         state = ['.scripted']\n\
         read = ['$DIR/gates']\n\
         steering = 'drain'\n\
         pass_env = ['MODEL_API_KEY']\n\
         key_hosts = ['{address}']\n\
         env.JOURNAL = '$DIR/gates/journal'\n\
         env.GATES = '$DIR/gates'\n\
         env.MODEL_BASE_URL = 'http://{address}'"
    )
}

//! The real uv, mise and a conda environment, laid out in a home as their installers leave them.

use daybook_tests::prelude::*;

use super::{Machine, SANDBOXES};

/// uv and mise fetch their builds from the internet, so they are given conda's.
const INSTALL: &str = r#"
copy() { mkdir -p "$(dirname "$1")"; cp -al "$CONDA" "$1" 2>/dev/null || cp -a "$CONDA" "$1"; }
version=$("$CONDA/bin/python" -c 'import platform; print(platform.python_version())')
copy .local/share/uv/python/cpython-$version-linux-$(uname -m)-gnu
copy .local/share/mise/installs/node/22.0.0
copy miniforge
copy builds/python
mkdir -p .local/bin project
cp "$CONDA/bin/uv" "$CONDA/bin/mise" .local/bin
for file in miniforge/.condarc miniforge/etc/npmrc .local/share/mise/installs/node/22.0.0/etc/npmrc
do rm -f $file; echo '_authToken=hunter2' > $file; done
export PATH=$HOME/.local/bin:$PATH MISE_OFFLINE=1
mise reshim
cd project
uv venv -q --offline --managed-python
../builds/python/bin/python -m venv --without-pip other
printf '[env]\nGREETING = "hello"\n' > mise.toml
mise trust -q
"#;
const CREDENTIALS: &str = "miniforge/.condarc miniforge/etc/npmrc .config/mise/config.toml \
    .local/share/uv/credentials/credentials.toml .local/share/mise/installs/node/22.0.0/etc/npmrc";

#[tokio::test]
async fn the_users_toolchains_work_and_their_credentials_stay_outside() {
    let conda = conda_environment("toolchains").filter(|folder| folder.exists());
    let conda = conda.expect("run `scripts/need toolchains`");
    // The copies look for OpenSSL's settings in the environment that conda made.
    let in_home = "{home}/.local/bin:{home}/.local/share/mise/shims:{home}/miniforge/bin";
    let path = format!("{in_home}:{}/bin:{{path}}", conda.display());
    let machine = Machine {
        files: &[
            (
                ".config/mise/config.toml",
                "[tools]\nnode = '22.0.0'\n[env]\nAPI_TOKEN = 'hunter2'",
            ),
            (
                ".local/share/uv/credentials/credentials.toml",
                "password = 'hunter2'",
            ),
        ],
        script: &format!("CONDA={conda:?}\n{INSTALL}"),
        variables: &[("PATH", &path)],
        ..Machine::default()
    };
    let user = machine.start().await;
    let conda_bin = user.path("miniforge/bin");
    let conda_bin = conda_bin.display();

    for sandbox in SANDBOXES {
        let session = user.session_in("project", sandbox).await;
        let prefix = "-c 'import ssl, sys; print(sys.base_prefix)'";
        for (command, expected) in [
            (format!(".venv/bin/python {prefix}"), "/uv/python/cpython-3"),
            (
                format!("uv run --offline python {prefix}"),
                "/uv/python/cpython-3",
            ),
            (
                "uv python find --offline --system --managed-python".into(),
                "/uv/python/cpython-3",
            ),
            (format!("other/bin/python {prefix}"), "/builds/python"),
            (
                "node -p process.execPath".into(),
                "/mise/installs/node/22.0.0/",
            ),
            (
                "node -p 'process.env.GREETING + process.env.API_TOKEN'".into(),
                "helloundefined",
            ),
            (
                format!("{conda_bin}/node -p process.execPath"),
                "/miniforge/bin/node",
            ),
            (
                format!("PATH={conda_bin}:$PATH npm exec -c 'echo ran'"),
                "ran",
            ),
            (format!("ls {conda_bin}/../share/zoneinfo"), "UTC"),
        ] {
            let output = session
                .shell(&format!("export MISE_OFFLINE=1; {command}"))
                .await;
            assert_mentions!(output, expected);
        }
        assert_eq!(user.readable(&session, CREDENTIALS).await, "");
        let write = format!("touch {conda_bin}/new {conda_bin}/../../.local/share/uv/python/new");
        let refused = session.ok("shell:run", json!({"command": write})).await;
        assert_eq!(refused["stderr"].as_str().unwrap().lines().count(), 2);
    }
    let stranger = user.stranger().await.create(json!({})).await;
    let of_user = "miniforge/share/zoneinfo/UTC builds/python/bin/python";
    assert_eq!(user.readable(&stranger, of_user).await, "");
}

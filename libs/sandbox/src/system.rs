//! What of this machine every sandbox gets: its programs and toolchains, but not its users' files.

use std::path::{Path, PathBuf};

use crate::{helper::own_program, process::Env};

const FOLDERS: [&str; 12] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix/store",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
];
/// An agent that runs as root could read these as their owner.
const SECRETS: [&str; 12] = [
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/daybook",
    "/etc/nats",
    "/etc/nats-server.conf",
    "/etc/postgresql",
    "/etc/kubernetes",
    "/etc/credstore",
];
/// Variables that name the TLS roots to trust.
const ROOTS: [&str; 7] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
];
const SETTINGS: [&str; 6] = [
    "PATH",
    "LANG",
    "LC_ALL",
    "TZ",
    "PYENV_ROOT",
    "RUSTUP_TOOLCHAIN",
];

/// Variables that name an HTTP proxy. One may hold a password, so a jail gets none by default.
pub const PROXY_VARIABLES: [&str; 6] = [
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "https_proxy",
    "http_proxy",
    "no_proxy",
];

pub fn environment() -> Env {
    let mut env: Env = inherited(&SETTINGS).chain(inherited(&ROOTS)).collect();
    env.entry("PATH".into())
        .or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".into());
    env.entry("LANG".into()).or_insert_with(|| "C.UTF-8".into());
    if let Some(home) = rustup_home() {
        env.insert("RUSTUP_HOME".into(), home.to_string_lossy().into_owned());
    }
    env
}

/// Those of these variables that this process has.
pub fn inherited(names: &[impl AsRef<str>]) -> impl Iterator<Item = (String, String)> {
    names
        .iter()
        .filter_map(|name| Some((name.as_ref().into(), std::env::var(name.as_ref()).ok()?)))
}

pub fn readable() -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = FOLDERS.iter().map(PathBuf::from).collect();
    paths.extend(ROOTS.iter().filter_map(std::env::var_os).map(PathBuf::from));
    // Often a link into /run.
    paths.extend(Path::new("/etc/resolv.conf").canonicalize());
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()) {
        paths.extend(toolchain(&folder));
        paths.extend(linked_programs(&folder));
    }
    paths.extend(rustup_home());
    paths.push(own_program().into());
    paths.retain(|path| path.is_absolute() && path.exists());
    paths.sort();
    paths.dedup();
    paths
}

/// What a program needs in order to start: itself, a link's target, and the npm packages or the
/// Python environment around it.
pub fn program_paths(program: &Path) -> Vec<PathBuf> {
    let Ok(real) = program.canonicalize() else {
        return Vec::new();
    };
    let packages = real
        .ancestors()
        .filter(|folder| folder.ends_with("node_modules"))
        .last();
    let environment = program
        .ancestors()
        .nth(2)
        .filter(|prefix| prefix.join("pyvenv.cfg").exists());
    let mut paths = vec![
        packages.unwrap_or(&real).into(),
        environment.unwrap_or(program).into(),
    ];
    if real != program
        && let Some(folder) = real.parent()
        && folder.ends_with("bin")
    {
        paths.extend(toolchain(folder));
    }
    paths
}

pub fn secrets() -> impl Iterator<Item = PathBuf> {
    SECRETS.iter().map(PathBuf::from)
}

/// A folder of PATH, with the libraries beside it. Its other neighbours, such as
/// `~/.cargo/credentials.toml` or `~/.local/share`, are private. A version manager's shims need its
/// whole folder.
fn toolchain(folder: &Path) -> Vec<PathBuf> {
    let holds_home = |path: &Path| dirs::home_dir().is_some_and(|home| home.starts_with(path));
    let mut paths = vec![folder.to_path_buf()];
    match folder.parent() {
        Some(prefix) if folder.ends_with("shims") => paths.push(prefix.into()),
        Some(prefix) if folder.ends_with("bin") && !holds_home(prefix) => {
            paths.extend(["lib", "libexec", "include", "pyvenv.cfg"].map(|name| prefix.join(name)));
        }
        _ => {}
    }
    paths.retain(|path| !holds_home(path));
    paths
}

/// Where the links in a folder of PATH lead, as pipx, uv and Homebrew make them.
fn linked_programs(folder: &Path) -> Vec<PathBuf> {
    let links = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let is_outside =
        |real: PathBuf| real.is_file() && !FOLDERS.iter().any(|system| real.starts_with(system));
    links
        .map(|link| link.path())
        .filter(|link| link.canonicalize().is_ok_and(is_outside))
        .flat_map(|link| program_paths(&link))
        .collect()
}

fn rustup_home() -> Option<PathBuf> {
    let home = std::env::var_os("RUSTUP_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::home_dir()?.join(".rustup")));
    home.filter(|home| home.is_dir())
}

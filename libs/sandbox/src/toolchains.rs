//! What a jail of this machine's user gets besides the programs on PATH: the rest of their
//! installations, and those of version managers. Credentials lie beside them, and stay out.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use crate::{Jail, system::inherited};

struct Manager {
    /// It names the manager's folder, which a jail's own HOME does not have.
    variable: &'static str,
    /// Where that is by default, under the user's home.
    folder: &'static str,
    /// How far below it each version is installed.
    depth: usize,
}

const fn manager(variable: &'static str, folder: &'static str, depth: usize) -> Manager {
    Manager {
        variable,
        folder,
        depth,
    }
}

const MANAGERS: [Manager; 14] = [
    manager("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", 1),
    manager("MISE_DATA_DIR", ".local/share/mise", 3),
    manager("ASDF_DATA_DIR", ".asdf", 3),
    manager("PYENV_ROOT", ".pyenv", 2),
    manager("RBENV_ROOT", ".rbenv", 2),
    manager("NODENV_ROOT", ".nodenv", 2),
    manager("GOENV_ROOT", ".goenv", 2),
    manager("NVM_DIR", ".nvm", 3),
    manager("FNM_DIR", ".local/share/fnm", 3),
    manager("VOLTA_HOME", ".volta", 4),
    manager("SDKMAN_DIR", ".sdkman", 3),
    manager("PIXI_HOME", ".pixi", 2),
    manager("ELAN_HOME", ".elan", 2),
    manager("OPAMROOT", ".opam", 1),
];
/// Each names one installation.
const INSTALLATIONS: [&str; 4] = ["JAVA_HOME", "GOROOT", "DOTNET_ROOT", "CONDA_PREFIX"];
const CHOSEN_VERSIONS: [&str; 4] = [
    "PYENV_VERSION",
    "RBENV_VERSION",
    "NODENV_VERSION",
    "GOENV_VERSION",
];
/// A folder with one of these is all one installation: conda's, Homebrew's, Go's or Java's.
const MARKERS: [&str; 4] = ["conda-meta", "Cellar", "pkg/tool", "lib/modules"];
/// In an installation: settings, data, and records of the URLs that it came from.
const PRIVATE_FOLDERS: [&str; 5] = ["conda-meta", "envs", "etc", "pkgs", "var"];
/// In an installation or a manager's folder.
const PRIVATE_FILES: [&str; 9] = [
    ".condarc",
    ".npmrc",
    "condarc",
    "config.toml",
    "conda-meta/state",
    "etc/npmrc",
    "pip.conf",
    "conf/settings.xml",
    "etc/gemrc",
];

impl Jail {
    /// Lets it read the toolchains of the user whose home that is. `projects` are folders whose
    /// virtual environments are to work.
    pub fn show_users_toolchains(&mut self, home: &Path, projects: &[&Path]) {
        self.env.extend(inherited(&CHOSEN_VERSIONS));
        for manager in &MANAGERS {
            self.show_manager(manager, home);
        }
        let mut installations = Vec::new();
        for (variable, folder) in inherited(&INSTALLATIONS) {
            installations.push(PathBuf::from(&folder));
            self.env.insert(variable, folder);
        }
        let path = env::var_os("PATH").unwrap_or_default();
        let mut prefixes: Vec<_> = env::split_paths(&path).map(|bin| bin.join("..")).collect();
        let of_conda = fs::read_to_string(home.join(".conda/environments.txt"));
        prefixes.extend(of_conda.unwrap_or_default().lines().map(PathBuf::from));
        // A program on PATH may be a link into its installation.
        prefixes.extend(
            self.read
                .iter()
                .filter(|path| path.ends_with("bin"))
                .map(|bin| bin.join("..")),
        );
        prefixes.retain(|prefix| MARKERS.iter().any(|marker| prefix.join(marker).exists()));
        installations.extend(prefixes);
        installations.extend(projects.iter().flat_map(|project| pythons_of(project)));

        for installation in installations.iter().flat_map(fs::canonicalize) {
            // What the jail can write, it could replace with a link to anything.
            let is_in_project = projects
                .iter()
                .any(|project| installation.starts_with(project));
            let is_shown = self
                .read
                .iter()
                .any(|shown| installation.starts_with(shown));
            if !is_in_project && !is_shown && !is_shared_prefix(&installation, home) {
                self.show_installation(&installation);
            }
        }
    }

    fn show_manager(&mut self, manager: &Manager, home: &Path) {
        let data_home = env::var_os("XDG_DATA_HOME").filter(|folder| !folder.is_empty());
        let folder = match (
            env::var_os(manager.variable),
            data_home,
            manager.folder.strip_prefix(".local/share/"),
        ) {
            (Some(folder), _, _) => PathBuf::from(folder),
            (None, Some(data_home), Some(name)) => Path::new(&data_home).join(name),
            (None, _, _) => home.join(manager.folder),
        };
        if !folder.is_absolute() || !folder.is_dir() || is_shared_prefix(&folder, home) {
            return;
        }
        let mut level = vec![folder.clone()];
        self.hide_private_files(&folder);
        for _ in 0..manager.depth {
            level = level
                .iter()
                .flat_map(|folder| entries(folder))
                .filter(|entry| entry.is_dir() && !entry.ends_with(".git"))
                .collect();
            for inner in &level {
                self.hide_private_files(inner);
            }
        }
        self.env.insert(
            manager.variable.into(),
            folder.to_string_lossy().into_owned(),
        );
        self.read.push(folder);
    }

    fn show_installation(&mut self, prefix: &Path) {
        self.hide_private_files(prefix);
        for entry in entries(prefix) {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            if !name.starts_with('.') && !PRIVATE_FOLDERS.contains(&&*name) {
                self.read.push(entry);
            }
        }
    }

    fn hide_private_files(&mut self, folder: &Path) {
        for file in PRIVATE_FILES {
            self.hidden.extend(folder.join(file).canonicalize());
        }
    }
}

/// Many programs keep their private files there.
fn is_shared_prefix(folder: &Path, home: &Path) -> bool {
    let home = home.canonicalize().unwrap_or_else(|_| home.into());
    home.join(".local/share").starts_with(folder)
}

/// The installations that a folder's virtual environments were made from. A jail can write the
/// link, so it counts only if it leads to a Python with its standard library.
fn pythons_of(project: &Path) -> Vec<PathBuf> {
    let mut prefixes = Vec::new();
    for environment in entries(project) {
        if let Ok(python) = environment.join("bin/python").canonicalize()
            && let Some(prefix) = python.ancestors().nth(2)
            && entries(&prefix.join("lib")).any(|library| library.join("os.py").is_file())
        {
            prefixes.push(prefix.into());
        }
    }
    prefixes
}

/// Without links, which a sandbox would follow to wherever they lead.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    all.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        .map(|entry| entry.path())
}

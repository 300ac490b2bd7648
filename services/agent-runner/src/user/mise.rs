//! What mise's shims need in order to choose a version: the user's global choices, and the projects
//! that they trust. The rest of its configuration is variables and tokens, and stays out.

use std::{
    env, fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use daybook_sandbox::Jail;
use toml::{Table, Value};

const TABLES: [&str; 3] = ["tools", "alias", "tool_alias"];
const SETTINGS: [&str; 3] = [
    "experimental",
    "idiomatic_version_file_enable_tools",
    "trusted_config_paths",
];

/// `project` is the outermost folder that the jail has. The copy is kept in `data_dir`.
pub fn show_choices(
    jail: &mut Jail,
    home: &Path,
    project: Option<&Path>,
    data_dir: &Path,
) -> io::Result<()> {
    if !jail.env.contains_key("MISE_DATA_DIR") {
        return Ok(());
    }
    // Under Landlock, it would find the files further up, and fail to read them.
    let ceiling = project.and_then(Path::parent).unwrap_or(data_dir);
    jail.env.insert(
        "MISE_CEILING_PATHS".into(),
        ceiling.to_string_lossy().into_owned(),
    );
    let state = own_folder(
        "MISE_STATE_DIR",
        "XDG_STATE_HOME",
        home.join(".local/state"),
    );
    let trusted = state
        .join("trusted-configs")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let mut trusted: Vec<_> = trusted
        .filter_map(|link| fs::read_link(link.path()).ok())
        .collect();
    trusted.extend(
        env::var_os("MISE_TRUSTED_CONFIG_PATHS")
            .iter()
            .flat_map(env::split_paths),
    );
    if !trusted.is_empty()
        && let Ok(paths) = env::join_paths(trusted)
    {
        jail.env.insert(
            "MISE_TRUSTED_CONFIG_PATHS".into(),
            paths.to_string_lossy().into_owned(),
        );
    }

    let config = own_folder("MISE_CONFIG_DIR", "XDG_CONFIG_HOME", home.join(".config"));
    let config =
        env::var_os("MISE_GLOBAL_CONFIG_FILE").map_or(config.join("config.toml"), PathBuf::from);
    let Ok(text) = fs::read_to_string(config) else {
        return Ok(());
    };
    let choices = choices_in(text.parse().map_err(io::Error::other)?).to_string();
    let copy = data_dir.join("mise.toml");
    if fs::read_to_string(&copy).ok().as_ref() != Some(&choices) {
        let mut draft = tempfile::NamedTempFile::new_in(data_dir)?;
        draft.write_all(choices.as_bytes())?;
        draft.persist(&copy)?;
    }
    jail.env.insert(
        "MISE_GLOBAL_CONFIG_FILE".into(),
        copy.to_string_lossy().into_owned(),
    );
    jail.read.push(copy);
    Ok(())
}

fn choices_in(mut config: Table) -> Table {
    if let Some(Value::Table(settings)) = config.get_mut("settings") {
        settings.retain(|name, _| SETTINGS.contains(&name));
    }
    config.retain(|name, _| name == "settings" || TABLES.contains(&name));
    config
}

fn own_folder(variable: &str, xdg_variable: &str, xdg_default: PathBuf) -> PathBuf {
    match env::var_os(variable) {
        Some(folder) => folder.into(),
        None => env::var_os(xdg_variable)
            .map_or(xdg_default, PathBuf::from)
            .join("mise"),
    }
}

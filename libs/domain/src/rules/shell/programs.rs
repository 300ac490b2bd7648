//! What well-known programs do with their arguments: run them, or read or change them as files.

use super::{Reader, Result, SimpleCommand, Unreadable, Word};
use crate::rules::{
    Tool,
    analysis::{Part, Standing},
};

const UNSEEN_SCRIPT: Unreadable = "it runs text that is known only later";

const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "ksh", "zsh", "fish"];
const SYSTEM_FOLDERS: &[&str] = &["/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin"];
/// After their own options, their arguments are a command.
const WRAPPERS: &[&str] = &[
    "builtin", "bunx", "busybox", "command", "doas", "env", "exec", "ionice", "nice", "noglob",
    "nohup", "npx", "setsid", "stdbuf", "strace", "sudo", "time", "timeout", "unshare", "uvx",
    "xargs",
];
/// The same after `run` or `exec`.
const LAUNCHERS: &[&str] = &[
    "bundle", "mise", "npm", "pipenv", "pnpm", "poetry", "uv", "yarn",
];
/// Any of their arguments may begin a command, or be a whole script.
const SCRIPT_RUNNERS: &[&str] = &[
    "chroot", "flock", "parallel", "script", "ssh", "su", "taskset", "trap", "watch",
];
const READERS: &[&str] = &["cat", "head", "less", "more", "tail"];
const WRITERS: &[&str] = &["rm", "rmdir", "tee", "touch", "unlink"];
/// Some of their arguments are files, and others are not.
const POSSIBLE_READERS: &[&str] = &[
    ".", "awk", "base64", "cp", "cut", "diff", "grep", "jq", "ln", "mv", "nl", "od", "rg", "sed",
    "sort", "source", "strings", "tac", "xxd",
];
const POSSIBLE_WRITERS: &[&str] = &["chmod", "cp", "install", "ln", "mv", "truncate"];
const FIND_RUNS: &[&str] = &["-exec", "-execdir", "-ok", "-okdir"];

impl Reader<'_> {
    /// Notes a simple command, with all that it is known to do.
    pub(super) fn run(&mut self, command: SimpleCommand) -> Result {
        self.budget.spend(command.size(), 1)?;
        let is_passed_on = self.passes_on(&command);
        let standing = if is_passed_on {
            self.standing.max(Standing::Implied)
        } else {
            self.standing
        };
        let part = Part::Command(command.clone());
        self.analysis.parts.push((part, standing));

        let inner = if is_passed_on {
            Standing::Direct
        } else {
            Standing::Implied
        };
        let arguments = command.arguments();
        let first = arguments.first().map(|word| word.text.as_str());
        let program = command.program().unwrap_or_default();
        self.named_files(program, arguments)?;
        match program {
            "cd" | "pushd" | "popd" => {
                let target = arguments.last().filter(|word| !word.is_option());
                let directory = self.directory.as_deref();
                self.directory = target.and_then(|target| self.resolve(directory, target));
                Ok(())
            }
            "eval" => {
                let script = Vec::from_iter(arguments.iter().map(Word::known_parts)).join(" ");
                self.nested(inner, |reader| reader.script(&script))
            }
            "alias" => Err(UNSEEN_SCRIPT),
            "." | "source" => check_script_file(arguments.first()),
            "find" => self.find(arguments),
            "command" if matches!(first, Some("-v" | "-V")) => Ok(()),
            "xargs" => self.wrapped(&[arguments, &[Word::unknown()]].concat(), inner),
            _ if SHELLS.contains(&program) => self.shell(arguments, inner),
            _ if WRAPPERS.contains(&program) => self.wrapped(arguments, inner),
            _ if LAUNCHERS.contains(&program) && matches!(first, Some("run" | "exec")) => {
                self.wrapped(&arguments[1..], Standing::Possible)
            }
            _ if SCRIPT_RUNNERS.contains(&program) => {
                for word in arguments {
                    let script = word.known_parts();
                    self.nested(Standing::Possible, |reader| reader.script(&script))?;
                }
                self.possible_commands(arguments)
            }
            _ => Ok(()),
        }
    }

    /// Whether it does nothing but run another command, which `allow` rules then look at in its
    /// place. Codex wraps each of its commands in `bash -lc`.
    fn passes_on(&self, command: &SimpleCommand) -> bool {
        let [program, option, rest @ ..] = &command.words[..] else {
            return false;
        };
        let (folder, name) = program
            .text
            .rsplit_once('/')
            .unwrap_or(("/bin", &program.text));
        let is_passing = match rest {
            [] => false,
            [_] if matches!(name, "sh" | "bash" | "zsh") => matches!(&*option.text, "-c" | "-lc"),
            [next, ..] => name == "timeout" && is_duration(option) && !is_wrappers_own(next),
        };
        is_passing
            && self.standing == Standing::Direct
            && command.assignments.is_empty()
            && SYSTEM_FOLDERS.contains(&folder)
    }

    fn shell(&mut self, arguments: &[Word], standing: Standing) -> Result {
        let has_option = |letter| {
            let mut short = arguments.iter().filter(|word| !word.text.starts_with("--"));
            short.any(|word| word.is_option() && word.text.contains(letter))
        };
        // These options take a value.
        let is_value = |at: usize| {
            let before = arguments[..at].last();
            before.is_some_and(|word| {
                word.text.starts_with(['-', '+']) && word.text.ends_with(['o', 'O'])
            })
        };
        let mut places = 0..arguments.len();
        let at = places.find(|at| !arguments[*at].text.starts_with(['-', '+']) && !is_value(*at));
        let operand = at.map(|at| &arguments[at]);
        match operand {
            Some(script) if has_option('c') => {
                self.nested(standing, |reader| reader.script(&script.known_parts()))
            }
            None if arguments.iter().any(|word| word.text == "--version") => Ok(()),
            _ if has_option('s') => Err(UNSEEN_SCRIPT),
            _ => check_script_file(operand),
        }
    }

    /// The command is at the first word that is not the wrapper's own. If an option came before,
    /// that word may be its value, and the command begin at any later one.
    fn wrapped(&mut self, arguments: &[Word], standing: Standing) -> Result {
        let own = arguments.iter().take_while(|word| is_wrappers_own(word));
        let (own, command) = arguments.split_at(own.count());
        if !command.is_empty() {
            self.run_words(command, standing)?;
        }
        if own.iter().any(Word::is_option) {
            // As in `env -S 'git push'`.
            for word in own.iter().chain(command.first()) {
                if word.text.contains(' ') {
                    self.nested(Standing::Possible, |reader| reader.script(&word.text))?;
                }
            }
            self.possible_commands(command.get(1..).unwrap_or_default())?;
        }
        Ok(())
    }

    fn possible_commands(&mut self, words: &[Word]) -> Result {
        for (at, word) in words.iter().enumerate() {
            if word.is_known() && !word.is_option() && word.text != "." {
                self.run_words(&words[at..], Standing::Possible)?;
            }
        }
        Ok(())
    }

    fn find(&mut self, arguments: &[Word]) -> Result {
        const DOES_MORE: &str = "its `find` runs a command or changes files";
        for (at, word) in arguments.iter().enumerate() {
            if FIND_RUNS.contains(&word.text.as_str()) {
                self.note_obstacle(DOES_MORE);
                let mut command = Vec::new();
                for word in &arguments[at + 1..] {
                    match word.text.as_str() {
                        ";" | "+" => break,
                        "{}" => command.push(Word::unknown()),
                        _ => command.push(word.clone()),
                    }
                }
                self.run_words(&command, Standing::Implied)?;
            } else if matches!(&*word.text, "-delete" | "-fls") || word.text.starts_with("-fprint")
            {
                self.note_obstacle(DOES_MORE);
            }
        }
        Ok(())
    }

    fn run_words(&mut self, words: &[Word], standing: Standing) -> Result {
        self.budget.spend(0, words.len())?;
        let command = SimpleCommand {
            assignments: Vec::new(),
            words: words.to_vec(),
        };
        self.nested(standing, |reader| reader.run(command))
    }

    fn named_files(&mut self, program: &str, arguments: &[Word]) -> Result {
        let is_in_place = |word: &Word| match word.text.strip_prefix("--") {
            Some(long) => long.starts_with("in-place"),
            None => word.is_option() && word.text.contains('i'),
        };
        let edits_in_place = match program {
            "sed" | "perl" => arguments.iter().any(is_in_place),
            "git" => arguments
                .first()
                .is_some_and(|word| matches!(&*word.text, "rm" | "mv")),
            _ => false,
        };
        for (applies, tool, standing) in [
            (READERS.contains(&program), Tool::Read, Standing::Implied),
            (WRITERS.contains(&program), Tool::Edit, Standing::Implied),
            (
                POSSIBLE_READERS.contains(&program),
                Tool::Read,
                Standing::Possible,
            ),
            (
                POSSIBLE_WRITERS.contains(&program),
                Tool::Edit,
                Standing::Possible,
            ),
            (edits_in_place, Tool::Edit, Standing::Possible),
        ] {
            for word in arguments.iter().filter(|word| applies && !word.is_option()) {
                self.file(tool, word, standing)?;
            }
        }
        Ok(())
    }
}

/// A script in a file is a program like any other. One that comes from stdin or from a substitution
/// is part of this line.
fn check_script_file(file: Option<&Word>) -> Result {
    match file {
        Some(file) if file.is_known() && !file.text.starts_with("/dev/") => Ok(()),
        Some(_) | None => Err(UNSEEN_SCRIPT),
    }
}

fn is_wrappers_own(word: &Word) -> bool {
    word.is_option() || word.text.contains('=') || is_duration(word)
}

fn is_duration(word: &Word) -> bool {
    let number = word.text.trim_end_matches(['s', 'm', 'h', 'd']);
    !number.is_empty() && number.chars().all(|c| c.is_ascii_digit() || c == '.')
}

//! What the clients have agents do in a turn, and how to read what they say. Each script has a
//! *tag* as its first line, which is also what it remembers and writes.

/// How many numbers a turn counts at its end.
pub const COUNT: usize = 40;
const BURST: &str = "tool-stamps 60 0 4000\nsleep 600\n";
/// The folder whose files each turn deletes.
const LATEST: &str = "./latest/";

pub struct Script {
    pub tag: String,
    pub asks: bool,
    /// Otherwise a steer that comes while it counts is too late.
    pub takes_late_steers: bool,
    /// It waits for this gate, and then bursts.
    pub burst_gate: Option<String>,
}

/// The text of a turn.
pub struct Said<'a> {
    /// `None` for a task, and for a turn that was cut off before it had written its files.
    pub found: Option<Found<'a>>,
    pub numbers: &'a str,
}

/// What a turn found when it began.
pub struct Found<'a> {
    pub memory: Vec<&'a str>,
    /// Each line of each file, as `PATH:LINE`.
    pub files: Vec<&'a str>,
}

impl Script {
    pub fn text(&self) -> String {
        let tag = &self.tag;
        let mut steps = vec![
            tag.clone(),
            "recall".into(),
            format!("remember \"{tag} \""),
            format!(
                "sh found=$(grep -r . .); rm -rf {LATEST}; mkdir -p turns {LATEST}; \
                 echo {tag} | tee -a notes turns/{tag} > {LATEST}{tag}; echo '|' $found '|'"
            ),
        ];
        if let Some(gate) = &self.burst_gate {
            steps.push(format!("wait {gate}\n{}", BURST.repeat(3)));
        }
        // Two calls, since the first is already held to the cap by the start of the turn.
        steps.push(format!(
            "sh set -f; seen=$(env); for call in 1 2; do \
             seen=$(curl --silent --include --data '{{\"model\": \"small\"}}' \
             --header \"x-api-key: $MODEL_API_KEY\" --header 'x-tag: {tag}' \
             --header \"x-seen: $(echo $seen | tr -d '\\r')\" $MODEL_BASE_URL/v1/messages); done"
        ));
        if self.asks {
            steps.push("ask edit".into());
        }
        steps.push(format!("drain\ncount {COUNT} 50"));
        if self.takes_late_steers {
            steps.push("drain".into());
        }
        steps.join("\n")
    }
}

impl<'a> Said<'a> {
    pub fn read(text: &'a str) -> Self {
        match text.splitn(3, '|').collect::<Vec<_>>()[..] {
            [memory, files, numbers] => Self {
                found: Some(Found {
                    memory: memory.split_whitespace().collect(),
                    files: files.split_whitespace().collect(),
                }),
                numbers: numbers.trim_start(),
            },
            _ => Self {
                found: None,
                numbers: if text.starts_with(['t', '|']) {
                    ""
                } else {
                    text
                },
            },
        }
    }
}

pub fn of_task(tag: &str) -> String {
    format!("{tag}\ncount {COUNT} 50")
}

pub fn new_tag() -> String {
    format!("tag{:016x}", rand::random::<u64>())
}

pub fn tag_of(script: &str) -> &str {
    script.lines().next().unwrap_or_default()
}

/// What a turn adds to [`Found::files`]: it appends to one file and makes two.
pub fn lines_written(tag: &str) -> [String; 3] {
    [
        format!("./notes:{tag}"),
        format!("./turns/{tag}:{tag}"),
        format!("{LATEST}{tag}:{tag}"),
    ]
}

/// For one of [`Found::files`].
pub fn is_deleted_by_next_turn(line: &str) -> bool {
    line.starts_with(LATEST)
}

/// For one of [`Found::files`] or [`Found::memory`].
pub fn writer_of(line: &str) -> &str {
    line.rsplit(':').next().unwrap()
}

//! Sessions do random things to their files and their repositories, move, and go back to earlier
//! turns. `SEED` chooses what.

use daybook_tests::prelude::*;
use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::workspaces::in_clone;

const SESSIONS: u64 = 6;
const MOVES: usize = 3;
const TURNS_PER_MOVE: usize = 3;
const STEPS_PER_TURN: usize = 6;

/// `$A` and `$B` are paths, `$N` is a small number and `$R` a large one. Any of them may fail.
const STEPS: [&str; 56] = [
    "echo $R >> $A",
    "echo $R >> $A",
    "mkdir -p $(dirname $A); echo $R > $A",
    "mkdir -p $(dirname $A); echo $R > $A",
    "rm -rf $A; mkdir -p $A/empty",
    "rm -rf $A",
    "rm -rf $A; ln -s $B $A",
    "mv $A $B",
    "cp -R $A $B",
    "ln $A $B",
    "touch $A",
    ": > $A",
    "chmod +x $A",
    "[ -f $A ] && chmod 600 $A",
    "mkdir ro$N; echo $R > ro$N/f; chmod 555 ro$N",
    "seq $R | head -c 300000 > $A",
    r#"echo $R > "$(printf 'caf\351 \n%s' $N)""#,
    r"printf 'a\r\n%s\r\n' $R > dos.bat",
    "echo $R > x$N.ignored",
    "echo $R > forced$N.ignored; git add -f forced$N.ignored",
    "echo $R >> tracked.ignored",
    "mkdir -p ../beside; echo $R > ../beside/$N",
    "git add -A",
    "git add $A",
    "echo $R > new$N; git add -N new$N",
    "git rm -rq --cached $A",
    "git update-index --assume-unchanged $A",
    "git update-index --skip-worktree $A",
    "git add -A; git commit -qm $R",
    "git commit -qam $R",
    "git commit -q --amend -m $R",
    "git checkout -qb b$N",
    "git checkout -q b$N",
    "git checkout -q main",
    "git checkout -q other",
    "git checkout -q --detach",
    "git checkout -q --orphan pages$N",
    "git reset -q --hard",
    "git reset -q HEAD~",
    "git stash -qu",
    "git stash pop -q",
    "git tag t$N",
    "git tag -am $R a$N",
    "git notes add -fm $R",
    "git remote add r$N https://example.com/$R",
    "git merge -q --no-edit origin/other",
    "git rebase -q origin/other",
    "GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -qi --root",
    "git cherry-pick origin/other",
    "git bisect start",
    "git gc -q --prune=now",
    "git worktree add -q .claude/worktrees/w$N",
    "git worktree add -q ../w$N",
    "cd .claude/worktrees/w$N && echo $R >> a.txt && git add a.txt && echo $R > loose",
    "cd ../w$N && echo $R > c && git add c && git commit -qm $R",
    "git init -q nested$N && cd nested$N && echo $R >> n && git add n && git commit -qm $R",
];
const PATHS: [&str; 9] = [
    "a.txt",
    "b.txt",
    "src",
    "src/x",
    "src/deep",
    "src/deep/y",
    "new",
    "new/z",
    "link",
];

/// All that a session should keep, as text. Git knows the empty tree whether or not it is stored.
const LOOK: &str = r#"
    for top in . ../beside ../w?; do
        [ -d "$top" ] || continue
        list() { find "$top" -mindepth 1 \( -name .git -o -name 'x?.ignored' \) -prune -o "$@"; }
        list -printf '%p %y %m %l\n' | sort
        list -type f -exec cksum {} + | sort
    done 2>&1 | cat -v
    for repository in . .claude/worktrees/w? ../w? nested?; do
        [ -e "$repository/.git" ] || continue
        git() { command git --no-optional-locks -C "$repository" "$@"; }
        echo "== $repository"
        git status --long; git ls-files --stage -v; git for-each-ref; git stash list; git reflog
        git log --all --stat --notes; git diff | cksum; git diff --cached --stat
        git config --get-regexp '^remote'
        git worktree list | cut -d ' ' -f 2- | tr -s ' '; git fsck --no-dangling --connectivity-only
    done 2>&1 | cat -v | sed 's|/[^ ]*/inside/|/|; /missing tree 4b825dc6/d'
    true"#;

fn origin(stack: &Stack) -> String {
    let mut files = vec![
        ("a.txt", "a\n"),
        ("b.txt", "b\n"),
        ("src/x", "x\n"),
        ("src/deep/y", "y\n"),
        ("dos.bat", "d\n"),
        ("tracked.ignored", "t\n"),
        (".gitignore", "*.ignored\n"),
        (".gitattributes", "*.bat text eol=crlf\n"),
    ];
    // Enough for the tracker to watch, and to ask git's index.
    let names: Vec<_> = (0..80).map(|number| format!("many/{number}")).collect();
    files.extend(names.iter().map(|name| (name.as_str(), "same\n")));
    let script = "git init -qb main; ln -s a.txt link; git add -f .; git commit -qm first; \
                  git checkout -qb other; echo o >> a.txt; git commit -qam other; \
                  git checkout -q main; echo m >> b.txt; git commit -qam second; \
                  git clone -q --bare . ../origin.git";
    stack.sh(stack.folder("source", &files), script);
    format!("file://{}", stack.folder("origin.git", &[]))
}

fn random_turn(random: &mut StdRng) -> String {
    let mut script = String::new();
    for _ in 0..STEPS_PER_TURN {
        let step = STEPS
            .choose(random)
            .unwrap()
            .replace("$A", PATHS.choose(random).unwrap())
            .replace("$B", PATHS.choose(random).unwrap())
            .replace("$N", &random.random_range(0..2).to_string())
            .replace("$R", &random.random_range(10_000..99_999).to_string());
        script += &format!("sh ({step}) >/dev/null 2>&1\n");
    }
    script
}

struct Worker {
    session: Session,
    random: StdRng,
    /// For the message of a failure.
    scripts: String,
    /// What it looked like after each turn.
    looks: Vec<String>,
}

impl Worker {
    async fn work(&mut self) {
        for _ in 0..TURNS_PER_MOVE {
            let script = random_turn(&mut self.random);
            self.scripts += &script;
            let script = format!("remember this\n{script}sh sh $GATES/look");
            let turn = self.session.run(&script).await;
            assert_eq!(turn["outcome"], "done", "{turn}");
            self.looks.push(turn["text"].as_str().unwrap().into());
        }
    }

    /// Over the folder that its runner has kept, and to rewound turns too.
    async fn rewind(&mut self) {
        let turn = self.random.random_range(0..self.looks.len());
        self.scripts += &format!("rewind to {turn}\n");
        let argument = json!({"turn_id": turn});
        self.session.ok("session:rewind", argument).await;
        self.assert_is_as_after(turn).await;
    }

    async fn assert_is_as_after(&self, turn: usize) {
        let now = self.session.shell(LOOK).await;
        let then = &self.looks[turn];
        let difference = similar::TextDiff::from_lines(then, &now)
            .unified_diff()
            .to_string();
        assert!(
            difference.is_empty(),
            "turn {turn} of\n{}\n{difference}",
            self.scripts
        );
    }
}

async fn moves_whole(config: &str) {
    let seed: u64 = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut stack = Stack::with(config).await;
    let workspace = json!({"git": {"url": origin(&stack)}});
    std::fs::write(stack.path("gates/look"), LOOK).unwrap();
    let mut workers = Vec::new();
    for number in 0..SESSIONS {
        workers.push(Worker {
            session: in_clone(&stack, workspace.clone()).await,
            random: StdRng::seed_from_u64(seed << 32 | number << 8 | config.len() as u64),
            scripts: String::new(),
            looks: Vec::new(),
        });
    }
    for _ in 0..MOVES {
        join_all(workers.iter_mut().map(Worker::work)).await;
        // With no last checkpoint: that of the turn must do.
        stack.runners.last_mut().unwrap().kill();
        stack.add_runner();
        let check = async |worker: &Worker| {
            worker.session.until_reads(json!({"attached": false})).await;
            worker.assert_is_as_after(worker.looks.len() - 1).await;
        };
        join_all(workers.iter().map(check)).await;
        join_all(workers.iter_mut().map(Worker::rewind)).await;
    }
    for worker in &workers {
        let events = worker.session.events().await;
        assert_eq!(events.of("fault.recorded"), json!([]), "{}", worker.scripts);
        assert_eq!(
            super::skipped(&worker.session).await,
            [""; 0],
            "{}",
            worker.scripts
        );
    }
}

#[tokio::test]
async fn any_work_survives_a_move() {
    moves_whole("projector.lease = '4s'").await;
}

#[tokio::test]
async fn any_work_survives_a_move_to_another_path() {
    moves_whole("projector.lease = '4s'\nrunner.sandboxes = ['landlock']").await;
}

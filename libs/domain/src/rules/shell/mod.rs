//! Finds every simple command in a command line, and the files that it redirects to.
//!
//! `parse.rs` gets the syntax tree, `word.rs` reads each word, and `programs.rs` knows the programs
//! that run others or that name files.

mod parse;
mod programs;
mod word;

use brush_parser::ast::{
    self, AndOr, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    IoFileRedirectKind, IoFileRedirectTarget, IoRedirect, Program,
};
pub use word::{UNKNOWN, Word};

use self::parse::Budget;
use super::{
    Folders, Tool,
    analysis::{Analysis, MASK, Part, Standing},
};

/// Why the rest of a line cannot be read. It could then do anything.
type Unreadable = &'static str;
type Result<T = ()> = std::result::Result<T, Unreadable>;

const TOO_COMPLEX: Unreadable = "it is too complex to read";
const HAS_CONTROL_FLOW: &str = "it has a loop, a test or a function";
const HAS_REDIRECTION: &str = "it has a redirection";
const HAS_SUBSTITUTION: &str = "it has a variable or a substitution";
/// Commands that run commands.
const MOST_DEPTH: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct SimpleCommand {
    pub assignments: Vec<Word>,
    /// The program first.
    pub words: Vec<Word>,
}

struct Reader<'a> {
    folders: &'a Folders,
    analysis: Analysis,
    budget: Budget,
    /// Of what is being read.
    standing: Standing,
    depth: usize,
    /// Where the line begins, and where its `cd`s so far have led. `None` if that is unknown.
    first_directory: Option<String>,
    directory: Option<String>,
}

/// `directory` is where the line runs, if not in the working directory.
pub fn analyse(line: &str, directory: Option<&str>, folders: &Folders) -> Analysis {
    let directory = folders.resolve(&folders.cwd, directory.unwrap_or("."));
    let mut reader = Reader {
        folders,
        analysis: Analysis::default(),
        budget: Budget::default(),
        standing: Standing::Direct,
        depth: 0,
        first_directory: directory.clone(),
        directory,
    };
    if line.contains(MASK) {
        reader.note_obstacle("it has a masked secret");
    }
    let read = reader.script(line);
    let mut analysis = reader.analysis;
    if let Err(why) = read {
        analysis.obstacle = Some(why);
        analysis.parts.extend([
            (Part::Unknown(Tool::Bash), Standing::Implied),
            (Part::Unknown(Tool::Read), Standing::Possible),
            (Part::Unknown(Tool::Edit), Standing::Possible),
        ]);
    }
    analysis
}

impl SimpleCommand {
    /// Without its folder.
    pub fn program(&self) -> Option<&str> {
        self.words.first()?.text.rsplit('/').next()
    }

    pub fn arguments(&self) -> &[Word] {
        self.words.get(1..).unwrap_or_default()
    }

    /// Without quotes, and with one space between words.
    pub fn as_written(&self) -> String {
        let words = self.assignments.iter().chain(&self.words);
        Vec::from_iter(words.map(|word| word.text.as_str())).join(" ")
    }

    /// The same, without the assignments and the program's folder.
    pub fn by_name(&self) -> String {
        let arguments = self.arguments().iter().map(|word| word.text.as_str());
        Vec::from_iter(self.program().into_iter().chain(arguments)).join(" ")
    }

    /// The same, with [`UNKNOWN`] for what a glob or braces may become.
    pub fn known_parts(&self) -> String {
        let mut words: Vec<_> = self.words.iter().map(Word::known_parts).collect();
        if let Some(program) = words.first_mut()
            && let Some(slash) = program.rfind('/')
        {
            program.drain(..=slash);
        }
        words.join(" ")
    }

    pub fn size(&self) -> usize {
        let words = self.assignments.iter().chain(&self.words);
        words.map(|word| word.text.len() + 1).sum()
    }
}

impl Reader<'_> {
    fn script(&mut self, text: &str) -> Result {
        let program = self.budget.parse(text)?;
        self.program(&program)
    }

    fn program(&mut self, program: &Program) -> Result {
        for list in &program.complete_commands {
            self.list(list)?;
        }
        Ok(())
    }

    /// Reads what the command at hand runs in its turn.
    fn nested(&mut self, standing: Standing, read: impl FnOnce(&mut Self) -> Result) -> Result {
        if self.depth == MOST_DEPTH {
            return Err(TOO_COMPLEX);
        }
        let outer = self.standing;
        self.standing = outer.max(standing);
        self.depth += 1;
        read(self)?;
        self.depth -= 1;
        self.standing = outer;
        Ok(())
    }

    fn note_obstacle(&mut self, obstacle: &'static str) {
        if self.standing == Standing::Direct {
            self.analysis.obstacle.get_or_insert(obstacle);
        }
    }

    fn list(&mut self, list: &CompoundList) -> Result {
        for ast::CompoundListItem(chain, _) in &list.0 {
            let mut pipelines = vec![&chain.first];
            for AndOr::And(pipeline) | AndOr::Or(pipeline) in &chain.additional {
                pipelines.push(pipeline);
            }
            for command in pipelines.iter().flat_map(|pipeline| &pipeline.seq) {
                self.command(command)?;
            }
        }
        Ok(())
    }

    fn command(&mut self, command: &ast::Command) -> Result {
        let redirections = match command {
            ast::Command::Simple(simple) => return self.simple(simple),
            ast::Command::Compound(compound, redirections) => {
                self.compound(compound)?;
                redirections
            }
            ast::Command::Function(function) => {
                self.note_obstacle(HAS_CONTROL_FLOW);
                self.compound(&function.body.0)?;
                &function.body.1
            }
            ast::Command::ExtendedTest(test, redirections) => {
                self.note_obstacle(HAS_CONTROL_FLOW);
                self.expanded_text(&test.expr.to_string())?;
                redirections
            }
        };
        for redirection in redirections.iter().flat_map(|list| &list.0) {
            self.redirection(redirection)?;
        }
        Ok(())
    }

    fn compound(&mut self, compound: &CompoundCommand) -> Result {
        let mut lists = Vec::new();
        match compound {
            CompoundCommand::BraceGroup(group) => lists.push(&group.list),
            CompoundCommand::Subshell(subshell) => lists.push(&subshell.list),
            CompoundCommand::IfClause(clause) => {
                lists.extend([&clause.condition, &clause.then]);
                for branch in clause.elses.iter().flatten() {
                    lists.extend(&branch.condition);
                    lists.push(&branch.body);
                }
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.note_obstacle(HAS_CONTROL_FLOW);
                lists.extend([&clause.0, &clause.1.list]);
            }
            CompoundCommand::ForClause(clause) => {
                self.note_obstacle(HAS_CONTROL_FLOW);
                for value in clause.values.iter().flatten() {
                    self.word(&value.value)?;
                }
                lists.push(&clause.body.list);
            }
            CompoundCommand::CaseClause(clause) => {
                self.note_obstacle(HAS_CONTROL_FLOW);
                self.word(&clause.value.value)?;
                for case in &clause.cases {
                    for pattern in &case.patterns {
                        self.word(&pattern.value)?;
                    }
                    lists.extend(&case.cmd);
                }
            }
            // The parser takes `( (command) )` for arithmetic too.
            CompoundCommand::Arithmetic(_)
            | CompoundCommand::ArithmeticForClause(_)
            | CompoundCommand::Coprocess(_) => return Err(TOO_COMPLEX),
        }
        for list in lists {
            self.list(list)?;
        }
        Ok(())
    }

    fn simple(&mut self, simple: &ast::SimpleCommand) -> Result {
        let mut command = SimpleCommand::default();
        for item in simple.prefix.iter().flat_map(|prefix| &prefix.0) {
            command.assignments.extend(self.item(item)?);
        }
        if let Some(program) = &simple.word_or_name {
            command.words.push(self.word(&program.value)?);
        }
        for item in simple.suffix.iter().flat_map(|suffix| &suffix.0) {
            command.words.extend(self.item(item)?);
        }
        self.run(command)
    }

    fn item(&mut self, item: &Item) -> Result<Option<Word>> {
        match item {
            Item::Word(word) | Item::AssignmentWord(_, word) => Ok(Some(self.word(&word.value)?)),
            Item::IoRedirect(redirection) => {
                self.redirection(redirection)?;
                Ok(None)
            }
            Item::ProcessSubstitution(_, subshell) => {
                self.note_obstacle(HAS_SUBSTITUTION);
                self.list(&subshell.list)?;
                Ok(Some(Word::unknown()))
            }
        }
    }

    fn redirection(&mut self, redirection: &IoRedirect) -> Result {
        let (tool, target) = match redirection {
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => return Ok(()),
            IoRedirect::File(_, _, IoFileRedirectTarget::Duplicate(word))
                if word.value.chars().all(|c| c.is_ascii_digit() || c == '-') =>
            {
                return Ok(());
            }
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.note_obstacle(HAS_SUBSTITUTION);
                return self.list(&subshell.list);
            }
            IoRedirect::File(
                _,
                kind,
                IoFileRedirectTarget::Filename(word) | IoFileRedirectTarget::Duplicate(word),
            ) => match kind {
                IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput => (Tool::Read, word),
                _ => (Tool::Edit, word),
            },
            IoRedirect::OutputAndError(word, _) => (Tool::Edit, word),
            IoRedirect::HereString(_, word) => {
                self.note_obstacle(HAS_REDIRECTION);
                self.word(&word.value)?;
                return Ok(());
            }
            IoRedirect::HereDocument(_, document) => {
                self.note_obstacle(HAS_REDIRECTION);
                if document.requires_expansion {
                    self.expanded_text(&document.doc.value)?;
                }
                return Ok(());
            }
        };
        let target = self.word(&target.value)?;
        if target.text == "/dev/null" {
            return Ok(());
        }
        self.note_obstacle(HAS_REDIRECTION);
        self.file(tool, &target, Standing::Implied)
    }

    /// A `cd` may have failed, or have been in a subshell, so a path may be from either directory.
    fn file(&mut self, tool: Tool, word: &Word, standing: Standing) -> Result {
        let mut places = vec![(self.directory.clone(), standing.max(self.standing))];
        if self.first_directory != self.directory {
            places.push((self.first_directory.clone(), Standing::Possible));
        }
        for (directory, standing) in places {
            let part = match self.resolve(directory.as_deref(), word) {
                Some(path) => {
                    self.budget.spend(path.len(), 1)?;
                    Part::File(tool, path)
                }
                None => Part::Unknown(tool),
            };
            self.analysis.parts.push((part, standing));
        }
        Ok(())
    }

    fn resolve(&self, directory: Option<&str>, word: &Word) -> Option<String> {
        if !word.is_known() {
            return None;
        }
        self.folders.resolve(directory?, &word.text)
    }
}

//! Keeps an agent in a mode in which it asks, while its session has `deny` or `ask` rules.

use daybook_acp::Error;
use daybook_domain::{
    Choices, Directive, Fields, Refusal, Selection, Selector, Seq, check_mode_asks,
};

use super::MainLoop;

impl MainLoop {
    /// What the agent must be told before a turn. One that has loaded its state may be back in a
    /// mode that nobody chose.
    pub(super) fn selections(&self, directive: &Directive) -> Result<Vec<Selection>, Refusal> {
        let mut selections = directive.selections.clone();
        let Some(asking_modes) = self.run.asking_modes() else {
            return Ok(selections);
        };
        if let Some(chosen) = selections.iter().find(|one| one.selector == Selector::Mode) {
            check_mode_asks(&chosen.id, asking_modes)?;
        } else if let Some(agent) = &self.agent
            && let Some(own) = &agent.acp.choices().mode
            && !asking_modes.contains(own)
        {
            selections.extend(asking_modes.first().map(|id| Selection {
                selector: Selector::Mode,
                id: id.clone(),
                chosen_at: Seq(0),
            }));
        }
        Ok(selections)
    }

    /// An agent can change its own mode, as at a slash command.
    pub(super) fn check_mode_update(&self, update: &Fields) -> Result<(), Error> {
        if let Some(asking_modes) = self.run.asking_modes()
            && !asking_modes.is_empty()
            && self.turn.is_some()
            && let Some(mode) = Choices::mode_in(update)
            && !asking_modes.contains(&mode)
        {
            return Err(Error::Misbehaved(format!(
                "went into the mode {mode:?}, in which it may skip asking, and the session has \
                 deny or ask rules"
            )));
        }
        Ok(())
    }
}

//! When an agent's saved memory is loaded or given up, and what it is told instead.

use super::{create, given};
use crate::{
    Assignment, Restored, TurnId, limit,
    memory::{FailedPrompt, SavedMemory, catch_up, restored, session_to_resume},
};

const SAVED: SavedMemory = SavedMemory {
    agent_session: Some("theirs"),
    cwd: Some("/work"),
    has_state_paths: true,
    needs_same_cwd: false,
};

const FIRST_AFTER_RESTORE: FailedPrompt = FailedPrompt {
    restored: Restored::Native,
    is_first: true,
    had_output: false,
    was_cancelled: false,
    is_about_model: false,
};

fn new_session() -> Assignment {
    given([create()]).aggregate.state.unwrap().assignment()
}

fn with_history() -> Assignment {
    Assignment {
        has_history: true,
        ..new_session()
    }
}

fn with_lost_turns() -> Assignment {
    Assignment {
        lost_turns: vec![TurnId(2), TurnId(3)],
        ..with_history()
    }
}

#[test]
fn saved_memory_is_loaded_only_for_a_session_with_history() {
    assert_eq!(
        session_to_resume(&with_history(), SAVED, "/work").ok(),
        Some("theirs")
    );
    assert_eq!(session_to_resume(&new_session(), SAVED, "/work").ok(), None);
}

#[test]
fn the_last_try_to_start_goes_without_saved_memory() {
    let resumed_after = |failed_starts| {
        session_to_resume(
            &Assignment {
                failed_starts,
                ..with_history()
            },
            SAVED,
            "/work",
        )
    };
    assert_eq!(resumed_after(limit::FAILED_STARTS - 2), Ok("theirs"));
    assert_eq!(
        resumed_after(limit::FAILED_STARTS - 1),
        Err("it failed to start with its saved state")
    );
}

#[test]
fn an_adapter_without_state_paths_has_nothing_to_load() {
    let saved = SavedMemory {
        has_state_paths: false,
        ..SAVED
    };
    assert_eq!(
        session_to_resume(&with_history(), saved, "/work").ok(),
        None
    );
}

#[test]
fn another_directory_matters_only_to_an_agent_that_needs_the_same() {
    let assignment = with_history();
    let bound = SavedMemory {
        needs_same_cwd: true,
        ..SAVED
    };
    assert_eq!(
        session_to_resume(&assignment, SAVED, "/other").ok(),
        Some("theirs")
    );
    assert_eq!(
        session_to_resume(&assignment, bound, "/work").ok(),
        Some("theirs")
    );
    assert_eq!(session_to_resume(&assignment, bound, "/other").ok(), None);
}

#[test]
fn an_agent_that_did_not_resume_gets_a_transcript_if_there_is_history() {
    assert_eq!(restored(&new_session(), false), Restored::None);
    assert_eq!(restored(&with_history(), true), Restored::Native);
    assert_eq!(restored(&with_history(), false), Restored::Transcript);
}

#[test]
fn an_agent_that_missed_nothing_is_told_nothing() {
    assert_eq!(catch_up(&new_session(), Restored::None), None);
    assert_eq!(catch_up(&with_history(), Restored::Native), None);
}

#[test]
fn a_resumed_agent_is_told_only_of_the_lost_turns() {
    let told = catch_up(&with_lost_turns(), Restored::Native).unwrap();
    assert_eq!(told.turns(), Some(vec![TurnId(2), TurnId(3)]));
    assert_eq!(
        told.message("TURNS\n"),
        "<daybook-history>\nThis session was restored from a checkpoint that lacks the turns \
         below. Changes to files from these turns may be missing, so check before you rely on \
         them: 2, 3.\n\nTURNS\n</daybook-history>"
    );
}

#[test]
fn a_new_agent_is_told_the_whole_conversation_and_which_changes_may_be_gone() {
    let told = catch_up(&with_history(), Restored::Transcript).unwrap();
    assert_eq!(told.turns(), None);
    assert_eq!(
        told.message("TURNS\n"),
        "<daybook-history>\nYou are taking over this session. Here is the conversation so far.\
         \n\nTURNS\n</daybook-history>"
    );

    let told = catch_up(&with_lost_turns(), Restored::Transcript).unwrap();
    assert_eq!(told.turns(), None);
    assert!(told.message("").contains("rely on them: 2, 3."));
}

#[test]
fn a_first_prompt_that_fails_outright_after_a_restore_discredits_the_memory() {
    assert!(FIRST_AFTER_RESTORE.discredits_memory());
}

#[test]
fn a_failure_with_any_other_explanation_keeps_the_memory() {
    for failure in [
        FailedPrompt {
            restored: Restored::None,
            ..FIRST_AFTER_RESTORE
        },
        FailedPrompt {
            restored: Restored::Transcript,
            ..FIRST_AFTER_RESTORE
        },
        FailedPrompt {
            is_first: false,
            ..FIRST_AFTER_RESTORE
        },
        FailedPrompt {
            had_output: true,
            ..FIRST_AFTER_RESTORE
        },
        FailedPrompt {
            was_cancelled: true,
            ..FIRST_AFTER_RESTORE
        },
        FailedPrompt {
            is_about_model: true,
            ..FIRST_AFTER_RESTORE
        },
    ] {
        assert!(!failure.discredits_memory(), "{failure:?}");
    }
}

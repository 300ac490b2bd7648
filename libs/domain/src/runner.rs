//! What runners say of themselves, and what follows from that for a pool.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AdapterId, Capacity, Fault, Millis, PoolId, RunnerId, SandboxKind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Runner {
    pub id: RunnerId,
    pub pool: PoolId,
    pub version: String,
    pub started_at: Millis,
    pub runs: u32,
    /// Runs that are working, and so cannot make room for another session.
    pub busy_runs: u32,
    pub max_runs: u32,
    pub draining: bool,
    pub adapters: Vec<AdapterInfo>,
    /// Adapters that it knows and cannot start, each with the remedy.
    pub missing: BTreeMap<AdapterId, String>,
    /// What its default sandbox cannot do or enforce on this machine, each with the remedy.
    #[serde(default)]
    pub sandbox_gaps: Vec<String>,
    /// The last things that went wrong and belong to no session.
    #[serde(default)]
    pub faults: Vec<Fault>,
    /// Why the projector gives it no work. It is then shown as draining, with no adapters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdapterInfo {
    pub adapter: AdapterId,
    /// Those that are allowed and work. The first is the default.
    pub sandboxes: Vec<SandboxKind>,
    /// Whether a prompt can demand a reply that fits a schema. ACP has no way to.
    pub structured_output: bool,
    pub session_resume: SessionResume,
    /// Whether a turn that was cut short can be picked up where it stopped. No ACP agent can.
    pub turn_continuation: bool,
    /// The modes in which the agent still asks. Under `deny` or `ask` rules, no other can be chosen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asking_modes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SessionResume {
    /// The agent's own state is in the checkpoint.
    Persistent,
    /// The agent remembers only while it runs. A new one is given a transcript.
    LiveProcess,
}

impl Runner {
    #[must_use]
    pub fn refused(self, why: &str) -> Self {
        Self {
            draining: true,
            adapters: Vec::new(),
            refusal: Some(why.into()),
            ..self
        }
    }

    pub fn offer(&self, pool: &PoolId, adapter: &AdapterId) -> Option<&AdapterInfo> {
        if self.pool != *pool || self.draining {
            return None;
        }
        self.adapters.iter().find(|info| info.adapter == *adapter)
    }
}

impl AdapterInfo {
    /// Each adapter once, claiming only what holds on every runner that offers it.
    pub fn common(runners: Vec<Runner>) -> Vec<Self> {
        let mut all = BTreeMap::new();
        for info in runners.into_iter().flat_map(|runner| runner.adapters) {
            let known = all
                .entry(info.adapter.clone())
                .or_insert_with(|| info.clone());
            known.sandboxes.retain(|kind| info.sandboxes.contains(kind));
            known
                .asking_modes
                .retain(|mode| info.asking_modes.contains(mode));
            if info.session_resume == SessionResume::LiveProcess {
                known.session_resume = SessionResume::LiveProcess;
            }
        }
        all.into_values().collect()
    }
}

impl Capacity {
    pub fn of(runners: &[Runner], pool: &PoolId, adapter: &AdapterId) -> Self {
        let mut capacity = Self::NoRunner;
        for runner in runners {
            if runner.offer(pool, adapter).is_none() {
                continue;
            }
            if runner.busy_runs < runner.max_runs {
                return Self::Free;
            }
            capacity = Self::Full;
        }
        capacity
    }
}

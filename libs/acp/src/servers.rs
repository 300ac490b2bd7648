//! Keeps from an agent the MCP servers that it says it cannot reach. Codex would refuse the whole
//! session for one of them.

use daybook_domain::{Fields, Json};
use serde_json::Value;

use crate::Incoming;

/// Adds a fault for each server that it leaves out.
pub fn supported(servers: &[Json], capabilities: &Value, faults: &mut Vec<Incoming>) -> Vec<Json> {
    let mut supported = Vec::new();
    for server in servers {
        let fields: Fields = server.read().unwrap_or_default();
        let transport: String = fields.get("type").unwrap_or_default();
        if capabilities["mcpCapabilities"][&transport] == false {
            let name: String = fields.get("name").unwrap_or_default();
            faults.push(Incoming::Fault(format!(
                "the MCP server {name} is left out, since the agent does not speak {transport}"
            )));
        } else {
            supported.push(server.clone());
        }
    }
    supported
}

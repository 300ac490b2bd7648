//! Spans, and how they cross processes as a W3C `traceparent`. The GenAI names still change, so
//! they are only here. No span holds a prompt, an answer, or a tool's title or input.

use std::collections::HashMap;

use daybook_domain::{AdapterId, Fields, SessionId, TurnId, Usage, is_final, limit};
use opentelemetry::{
    propagation::TextMapPropagator,
    trace::{Status, TraceContextExt},
};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::{Span, field::Empty};
use tracing_opentelemetry::OpenTelemetrySpanExt;

pub const TRACEPARENT: &str = "traceparent";

/// An agent chooses these texts, so one that is longer stays out of the trace.
const MAX_TOOL_ID_BYTES: usize = 256;
const MAX_TOOL_KIND_BYTES: usize = 20;

/// An agent's turn, with its open tool calls.
pub struct TurnTrace {
    span: Span,
    tools: HashMap<String, Span>,
}

/// What is logged inside it names the session and the trace.
pub fn span(name: &str, session: Option<&str>, parent: Option<&str>) -> Span {
    let span =
        tracing::info_span!(parent: None, "span", otel.name = name, session, trace_id = Empty);
    if let Some(parent) = parent {
        let carrier = HashMap::from([(TRACEPARENT.to_owned(), parent.to_owned())]);
        span.set_parent(TraceContextPropagator::new().extract(&carrier))
            .ok();
    }
    let context = span.context().span().span_context().clone();
    if context.is_valid() {
        span.record("trace_id", context.trace_id().to_string());
    }
    span
}

/// The current span's, if traces are exported.
pub fn traceparent() -> Option<String> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut carrier);
    carrier.remove(TRACEPARENT)
}

impl TurnTrace {
    pub fn start(
        adapter: &AdapterId,
        provider: Option<&str>,
        session: &SessionId,
        turn: TurnId,
        parent: Option<&str>,
    ) -> Self {
        let name = format!("invoke_agent {adapter}");
        let span = span(&name, Some(session.as_str()), parent);
        span.set_attribute("gen_ai.operation.name", "invoke_agent");
        let provider = provider.unwrap_or(adapter.as_str());
        span.set_attribute("gen_ai.provider.name", provider.to_owned());
        span.set_attribute("gen_ai.agent.name", adapter.to_string());
        span.set_attribute("gen_ai.conversation.id", session.to_string());
        span.set_attribute("daybook.turn.id", turn.0.cast_signed());
        Self {
            span,
            tools: HashMap::new(),
        }
    }

    pub fn tool_called(&mut self, call: &Fields) {
        let id = match call.get::<String>("toolCallId") {
            Some(id) if id.len() <= MAX_TOOL_ID_BYTES => id,
            _ => return,
        };
        let kind = match call.get::<String>("kind") {
            Some(kind) if kind.len() <= MAX_TOOL_KIND_BYTES => kind,
            _ => "other".into(),
        };
        if self.tools.len() < limit::OPEN_TOOL_CALLS {
            let name = format!("execute_tool {kind}");
            let span = tracing::info_span!(parent: &self.span, "span", otel.name = name);
            span.set_attribute("gen_ai.operation.name", "execute_tool");
            span.set_attribute("gen_ai.tool.name", kind);
            span.set_attribute("gen_ai.tool.call.id", id.clone());
            self.tools.insert(id, span);
        }
        self.tool_updated(call);
    }

    /// A final status ends the call's span.
    pub fn tool_updated(&mut self, update: &Fields) {
        if !is_final(update) {
            return;
        }
        let Some(id) = update.get::<String>("toolCallId") else {
            return;
        };
        // The span ends when it is dropped.
        let Some(span) = self.tools.remove(&id) else {
            return;
        };
        if update.get::<String>("status").as_deref() == Some("failed") {
            mark_failed(&span, "tool_error");
        }
    }

    /// `error_type` is one of a few words, or a code, and never the agent's own text.
    pub fn fail(&self, error_type: &str) {
        mark_failed(&self.span, error_type);
    }

    pub fn record_usage(&self, usage: Usage) {
        // Daybook counts cached tokens apart from input, and these conventions as part of it.
        let all_input = [usage.input_tokens, usage.cached_tokens]
            .into_iter()
            .flatten()
            .reduce(u64::saturating_add);
        for (name, tokens) in [
            ("gen_ai.usage.input_tokens", all_input),
            ("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens),
            ("gen_ai.usage.output_tokens", usage.output_tokens),
        ] {
            if let Some(tokens) = tokens {
                self.span.set_attribute(name, tokens.cast_signed());
            }
        }
    }
}

fn mark_failed(span: &Span, error_type: &str) {
    span.set_status(Status::error("failed"));
    span.set_attribute("error.type", error_type.to_owned());
}

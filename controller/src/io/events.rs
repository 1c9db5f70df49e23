//! Kubernetes Events. They are best effort: no session waits for one, and they wait for every taint.

use std::collections::VecDeque;

use kube::{
    Client,
    runtime::events::{self, EventType, Recorder},
};
use sickbay_api::text::printable;
use sickbay_runtime::REQUEST_TIMEOUT;
use tokio::{task::JoinSet, time::timeout};

use super::requests::FIELD_MANAGER;
use sickbay_core::effect::Event;

const MAX_IN_FLIGHT: usize = 8;
/// Beyond this the oldest are dropped. The log has them all.
const MAX_BACKLOG: usize = 10_000;

pub struct Events {
    recorder: Recorder,
    backlog: VecDeque<Event>,
    pub sending: JoinSet<()>,
}

impl Events {
    pub fn new(client: Client) -> Self {
        Self {
            recorder: Recorder::new(client, FIELD_MANAGER.into()),
            backlog: VecDeque::new(),
            sending: JoinSet::new(),
        }
    }

    pub fn add(&mut self, event: Event) {
        if self.backlog.len() >= MAX_BACKLOG {
            self.backlog.pop_front();
        }
        self.backlog.push_back(event);
    }

    pub fn is_idle(&self) -> bool {
        self.backlog.is_empty() && self.sending.is_empty()
    }

    pub fn send_some(&mut self) {
        while self.sending.len() < MAX_IN_FLIGHT
            && let Some(Event { about, is_warning, reason, message }) = self.backlog.pop_front()
        {
            let type_ = if is_warning { EventType::Warning } else { EventType::Normal };
            // The recorder folds Events that differ only in their note, so the action carries a digest of it.
            let action = format!("{reason}-{}", sickbay_core::names::short_hash(&message));
            let event =
                events::Event { type_, action, reason, note: Some(printable(&message, 1_000)), secondary: None };
            let recorder = self.recorder.clone();
            self.sending.spawn(async move {
                if let Ok(Err(error)) = timeout(REQUEST_TIMEOUT, recorder.publish(&event, &about)).await {
                    tracing::warn!("cannot publish an Event: {error}");
                }
            });
        }
    }
}

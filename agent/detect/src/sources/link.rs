//! The channel between one source and whoever runs the sources.

use std::sync::Arc;

use futures::FutureExt;
use sickbay_api::node_health::SourceState;
use tokio::sync::{mpsc, watch};

use crate::observation::Observation;

/// Numbers the daemon's requests to read every source to its end.
pub type Round = u64;

pub enum Message {
    Observed(Observation),
    Finished(Round),
    /// The source's task has panicked or returned.
    Stopped,
}

/// A source's end of the channel.
pub struct Link {
    name: Arc<str>,
    messages: mpsc::Sender<(Arc<str>, Message)>,
    rounds: watch::Receiver<Round>,
    finished: Option<Round>,
}

impl Link {
    pub fn new(name: Arc<str>, messages: mpsc::Sender<(Arc<str>, Message)>, rounds: watch::Receiver<Round>) -> Self {
        Self { name, messages, rounds, finished: None }
    }

    /// Waits while the daemon is behind, which bounds memory in a flood.
    pub async fn send(&self, observation: Observation) {
        self.post(Message::Observed(observation)).await;
    }

    /// Sends only if that takes no wait.
    pub fn offer(&self, observation: impl FnOnce() -> Observation) {
        if let Ok(place) = self.messages.try_reserve() {
            place.send((self.name.clone(), Message::Observed(observation())));
        }
    }

    /// Resolves when an [`Link::offer`] may work.
    pub fn room(&self) -> impl Future<Output = ()> + use<> {
        self.messages.clone().reserve_owned().map(drop)
    }

    pub async fn set_state(&self, state: SourceState, message: impl Into<String>) {
        self.send(Observation::Availability { state, message: message.into() }).await;
    }

    /// Call before reading, and pass the result to [`Link::finish`] after sending all that the read found.
    pub fn begin(&mut self) -> Round {
        *self.rounds.borrow_and_update()
    }

    pub async fn finish(&mut self, round: Round) {
        if self.finished.replace(round) != Some(round) {
            self.post(Message::Finished(round)).await;
        }
    }

    pub fn has_finished(&self, round: Round) -> bool {
        self.finished == Some(round)
    }

    /// Resolves when the daemon has asked for a read since [`Link::begin`].
    pub async fn asked(&mut self) {
        if self.rounds.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    async fn post(&self, message: Message) {
        // The daemon drops the receiver only together with this task.
        let _ = self.messages.send((self.name.clone(), message)).await;
    }
}

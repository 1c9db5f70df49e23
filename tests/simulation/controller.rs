//! The controller's loop, with every delay in the hands of the schedule. It thinks only about the subjects that the
//! fleet names and at the times that decisions ask for, so a lost wake-up shows.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use sickbay_controller::io::Ending;
use sickbay_core::{
    decide,
    effect::{Call, Effect, Reply},
    fleet::{Fleet, HeartbeatBudget, Input, Receipt, Settings, Subject},
};

const SUMMARY_DELAY: Duration = Duration::from_secs(2);
const RETRY_DELAY: Duration = Duration::from_millis(300);

pub struct Controller {
    pub fleet: Fleet,
    /// How far its clock is ahead.
    pub skew: SignedDuration,
    /// To be thought about, with no action in flight.
    pub ready: BTreeSet<Subject>,
    /// On the true clock.
    wakes: BTreeMap<Subject, Timestamp>,
    /// With whether there has been news of it meanwhile.
    in_flight: BTreeMap<Subject, bool>,
    /// Not yet at the server.
    pub sent: Vec<Sent>,
    /// Answered, and not yet back.
    pub returning: Vec<(Sent, Outcome)>,
}

pub struct Sent {
    subject: Subject,
    receipt: Receipt,
    /// Taken out when it goes astray.
    pub action: Option<Effect>,
    /// A boot has moved some GPUs' minors since it was sent.
    pub is_from_before_boot: bool,
}

pub struct Outcome {
    pub written: Result<Option<Input>, Ending>,
    pub answer: Option<Result<Reply, String>>,
}

impl Controller {
    pub fn new(heartbeats: HeartbeatBudget, skew: SignedDuration) -> Self {
        Self {
            fleet: Fleet::new(Settings { namespace: "sickbay".into(), heartbeats, ..Settings::default() }),
            skew,
            ready: BTreeSet::new(),
            wakes: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            sent: Vec::new(),
            returning: Vec::new(),
        }
    }

    pub fn take(&mut self, input: Input, now: Timestamp) {
        for subject in self.fleet.apply(input.trimmed(), now + self.skew) {
            self.touch(subject, now);
        }
    }

    fn touch(&mut self, subject: Subject, now: Timestamp) {
        if let Some(has_news) = self.in_flight.get_mut(&subject) {
            *has_news = true;
        } else if let Subject::Policy(_) | Subject::Rule(_) = subject {
            let wake = self.wakes.entry(subject).or_insert(Timestamp::MAX);
            *wake = (now + SUMMARY_DELAY).min(*wake);
        } else {
            self.ready.insert(subject);
        }
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.wakes.values().min().copied()
    }

    /// The same, but for the nodes that are being polled.
    pub fn next_wake_but(&self, is_polled: impl Fn(&str) -> bool) -> Option<Timestamp> {
        let others =
            self.wakes.iter().filter(|(subject, _)| !matches!(subject, Subject::Node(name) if is_polled(name)));
        others.map(|(_, wake)| *wake).min()
    }

    pub fn wake_due(&mut self, now: Timestamp) {
        self.ready.extend(self.wakes.extract_if(.., |_, wake| *wake <= now).map(|(subject, _)| subject));
    }

    pub fn think(&mut self, subject: Subject, now: Timestamp) {
        self.ready.remove(&subject);
        self.wakes.remove(&subject);
        let decision = decide(&self.fleet, &subject, now + self.skew);
        let Some(step) = decision.command else {
            return self.wakes.extend(decision.wake.map(|wake| (subject, wake - self.skew)));
        };
        self.in_flight.insert(subject.clone(), false);
        let receipt = self.fleet.expect(&step.effect);
        self.sent.push(Sent { subject, receipt, action: Some(step.effect), is_from_before_boot: false });
    }

    pub fn finish(&mut self, sent: Sent, outcome: Outcome, now: Timestamp) {
        let own_now = now + self.skew;
        if let Some((call, answer)) = sent.action.as_ref().and_then(call_of).zip(outcome.answer) {
            let affected = self.fleet.take_answer(call, answer, Duration::ZERO, own_now);
            affected.into_iter().for_each(|subject| self.touch(subject, now));
        }
        let has_news = self.in_flight.remove(&sent.subject).unwrap();
        match outcome.written {
            Ok(reply) => {
                let affected = reply.map(|reply| self.fleet.take_reply(reply.trimmed(), sent.receipt, own_now));
                affected.into_iter().flatten().chain([sent.subject]).for_each(|subject| self.touch(subject, now));
            }
            Err(Ending::Conflict) if has_news => self.touch(sent.subject, now),
            Err(_) => drop(self.wakes.insert(sent.subject, now + RETRY_DELAY)),
        }
    }
}

pub fn call_of(action: &Effect) -> Option<&Call> {
    match action {
        Effect::Call(call) | Effect::Dispatch(_, call) => Some(call),
        _ => None,
    }
}

//! Which subject to think about next: each at most once in the queue, and never while its write is in flight.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    time::Duration,
};

use jiff::Timestamp;
use sickbay_runtime::backoff;

use sickbay_core::fleet::Subject;

/// A policy's status sums up the fleet, so changes are gathered for a moment first.
const POLICY_DELAY: Duration = Duration::from_millis(200);

/// Choosing the next idle test takes a look at every node, and none is urgent.
const IDLE_TESTS_DELAY: Duration = Duration::from_secs(1);
/// In each lane.
const MAX_IN_FLIGHT: usize = 32;
const MAX_ROUTINE_BESIDE_ISOLATION: usize = 1;
/// Routine writes give way for this long after each that leads to a taint, so one that hangs cannot stall the fleet.
const RIGHT_OF_WAY: Duration = Duration::from_millis(500);
/// A subject goes straight on while the answers that it gathered are fresh, for this many steps in a row.
const MAX_STREAK: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Done,
    /// Our copy was stale. The watch is about to say how.
    Conflict,
    Failed,
}

/// Every moment before a taint lets another job land on a broken GPU, so the writes that lead to one go first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    Isolation,
    Routine,
}

#[derive(Default)]
pub struct Queue {
    ready: Line,
    /// These have a routine step to take, which is decided afresh when their turn comes.
    deferred: Line,
    /// With whether the subject was touched since its write began.
    in_flight: HashMap<Subject, (Lane, bool)>,
    right_of_way_ends: Option<Timestamp>,
    streaks: HashMap<Subject, u32>,
    failures: HashMap<Subject, (u32, Ending)>,
    wakes: BTreeSet<(Timestamp, Subject)>,
    wake_of: HashMap<Subject, Timestamp>,
}

#[derive(Default)]
struct Line {
    /// May hold subjects that have left.
    order: VecDeque<Subject>,
    members: HashSet<Subject>,
}

impl Line {
    fn join(&mut self, subject: Subject, at_the_front: bool) {
        match self.members.insert(subject.clone()) {
            true if at_the_front => self.order.push_front(subject),
            true => self.order.push_back(subject),
            false => {}
        }
    }

    fn next(&mut self) -> Option<Subject> {
        std::iter::from_fn(|| self.order.pop_front()).find(|subject| self.members.remove(subject))
    }
}

fn later(now: Timestamp, delay: Duration) -> Timestamp {
    now.checked_add(delay).unwrap_or(now)
}

impl Queue {
    /// Something that the subject's decision reads has changed.
    pub fn touch(&mut self, subject: Subject, now: Timestamp) {
        if let Some((_, touched)) = self.in_flight.get_mut(&subject) {
            *touched = true;
        } else if self.failures.get(&subject).is_some_and(|(_, ending)| *ending == Ending::Failed) {
            // It is backing off from a server that is failing or overloaded.
        } else if let Some(delay) = self.delay_of(&subject) {
            let soon = later(now, delay);
            let wake = self.wake_of.get(&subject).map_or(soon, |wake| soon.min(*wake));
            self.set_wake(subject, Some(wake));
        } else {
            let goes_on = self.is_on_a_streak(&subject);
            self.ready.join(subject, goes_on);
        }
    }

    fn delay_of(&self, subject: &Subject) -> Option<Duration> {
        match subject {
            Subject::Policy(_) | Subject::Rule(_) => Some(POLICY_DELAY),
            Subject::Rollout(_) => (!self.is_on_a_streak(subject)).then_some(POLICY_DELAY),
            Subject::IdleTests(_) => (!self.is_on_a_streak(subject)).then_some(IDLE_TESTS_DELAY),
            Subject::Node(_) | Subject::Request(_) => None,
        }
    }

    fn is_on_a_streak(&self, subject: &Subject) -> bool {
        self.streaks.get(subject).is_some_and(|steps| steps % MAX_STREAK != 0)
    }

    pub fn pop(&mut self) -> Option<Subject> {
        self.ready.next()
    }

    pub fn defer(&mut self, subject: Subject) {
        let goes_on = self.is_on_a_streak(&subject);
        self.deferred.join(subject, goes_on);
    }

    pub fn pop_deferred(&mut self) -> Option<Subject> {
        self.deferred.next()
    }

    fn in_lane(&self, lane: Lane) -> usize {
        self.in_flight.values().filter(|(own, _)| *own == lane).count()
    }

    pub fn is_isolating(&self) -> bool {
        self.right_of_way_ends.is_some() && self.in_lane(Lane::Isolation) > 0
    }

    pub fn has_room(&self, lane: Lane) -> bool {
        let gives_way = lane == Lane::Routine && self.is_isolating();
        self.in_lane(lane) < if gives_way { MAX_ROUTINE_BESIDE_ISOLATION } else { MAX_IN_FLIGHT }
    }

    pub fn rest(&mut self, subject: Subject, wake: Option<Timestamp>) {
        self.failures.remove(&subject);
        self.streaks.remove(&subject);
        self.deferred.members.remove(&subject);
        self.set_wake(subject, wake);
    }

    pub fn begin(&mut self, subject: Subject, lane: Lane, now: Timestamp) {
        if lane == Lane::Isolation {
            self.right_of_way_ends = Some(later(now, RIGHT_OF_WAY));
        }
        self.ready.members.remove(&subject);
        self.deferred.members.remove(&subject);
        self.set_wake(subject.clone(), None);
        self.in_flight.insert(subject, (lane, false));
    }

    pub fn end(&mut self, subject: &Subject, ending: Ending, now: Timestamp) {
        let was_touched = self.in_flight.remove(subject).is_some_and(|(_, was_touched)| was_touched);
        if ending == Ending::Done {
            self.failures.remove(subject);
            *self.streaks.entry(subject.clone()).or_default() += 1;
            return self.touch(subject.clone(), now);
        }
        self.streaks.remove(subject);
        let failures = self.failures.get(subject).map_or(0, |(count, _)| *count) + 1;
        self.failures.insert(subject.clone(), (failures, ending));
        self.set_wake(subject.clone(), Some(later(now, backoff(failures))));
        if was_touched {
            self.touch(subject.clone(), now);
        }
    }

    /// Whether no subject is queued or waits to retry a write.
    pub fn is_settled(&self) -> bool {
        self.ready.members.is_empty() && self.deferred.members.is_empty() && self.failures.is_empty()
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.wakes.first().map(|(wake, _)| *wake).into_iter().chain(self.right_of_way_ends).min()
    }

    pub fn wake_due(&mut self, now: Timestamp) {
        self.right_of_way_ends.take_if(|end| *end <= now);
        while self.next_wake().is_some_and(|wake| wake <= now)
            && let Some((_, subject)) = self.wakes.pop_first()
        {
            self.wake_of.remove(&subject);
            self.ready.join(subject, false);
        }
    }

    fn set_wake(&mut self, subject: Subject, wake: Option<Timestamp>) {
        if let Some(old) = self.wake_of.remove(&subject) {
            self.wakes.remove(&(old, subject.clone()));
        }
        if let Some(wake) = wake {
            self.wake_of.insert(subject.clone(), wake);
            self.wakes.insert((wake, subject));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn in_flight() -> (Queue, Subject) {
        let (mut queue, subject) = (Queue::default(), Subject::Node("n".into()));
        queue.begin(subject.clone(), Lane::Routine, NOW);
        queue.touch(subject.clone(), NOW);
        assert_eq!(queue.pop(), None);
        (queue, subject)
    }

    #[test]
    fn a_conflict_is_retried_as_soon_as_there_is_news() {
        let (mut queue, subject) = in_flight();
        queue.end(&subject, Ending::Conflict, NOW);
        assert_eq!((queue.pop(), queue.pop()), (Some(subject), None));
    }

    #[test]
    fn routine_writes_give_way_to_a_taint_and_never_fill_its_lane() {
        let (mut queue, node) = (Queue::default(), |number: usize| Subject::Node(number.to_string()));
        queue.begin(node(0), Lane::Routine, NOW);
        queue.begin(node(1), Lane::Isolation, NOW);
        assert!(!queue.has_room(Lane::Routine));
        queue.end(&node(1), Ending::Done, NOW);
        assert!(queue.has_room(Lane::Routine));
        (1..MAX_IN_FLIGHT).for_each(|number| queue.begin(node(number), Lane::Routine, NOW));
        assert!(!queue.has_room(Lane::Routine) && queue.has_room(Lane::Isolation));
    }

    #[test]
    fn a_taint_that_hangs_loses_its_right_of_way() {
        let (mut queue, _) = in_flight();
        queue.begin(Subject::Node("hung".into()), Lane::Isolation, NOW);
        assert!(!queue.has_room(Lane::Routine));
        queue.wake_due(queue.next_wake().unwrap());
        assert!(queue.has_room(Lane::Routine) && queue.next_wake().is_none());
    }

    #[test]
    fn a_subject_goes_straight_on_but_starves_no_other() {
        let (mut queue, busy) = in_flight();
        queue.defer(Subject::Node("waiting".into()));
        let turns = std::iter::from_fn(|| {
            queue.end(&busy, Ending::Done, NOW);
            let subject = queue.pop()?;
            queue.defer(subject);
            queue.pop_deferred().filter(|next| *next == busy).map(|next| queue.begin(next, Lane::Routine, NOW))
        });
        assert_eq!(turns.take(100).count(), MAX_STREAK as usize - 1);
    }

    #[test]
    fn a_deferred_subject_that_has_begun_a_write_gets_no_second_one() {
        let (mut queue, subject) = (Queue::default(), Subject::Node("n".into()));
        queue.defer(subject.clone());
        queue.touch(subject.clone(), NOW);
        queue.begin(subject, Lane::Isolation, NOW);
        assert_eq!((queue.pop(), queue.pop_deferred()), (None, None));
    }

    #[test]
    fn a_failure_waits_out_its_backoff_whatever_the_news() {
        let (mut queue, subject) = in_flight();
        queue.end(&subject, Ending::Failed, NOW);
        queue.touch(subject.clone(), NOW);
        assert_eq!(queue.pop(), None);
        queue.wake_due(later(NOW, backoff(1)));
        assert_eq!(queue.pop(), Some(subject));
    }
}

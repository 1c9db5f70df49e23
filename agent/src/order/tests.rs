use std::{sync::LazyLock, time::Duration};

use sickbay_api::node_health::{NodeHealthSpec, NodeHealthStatus};

use super::*;
use crate::testing::order as order_to;

fn order() -> Order {
    order_to(OrderAction::Reboot, "b")
}

fn progress(order: &Order, state: OrderState, message: &str) -> OrderProgress {
    TakenOrder::new(order, state, message).progress
}

fn health(published: Option<OrderState>) -> NodeHealth {
    let spec = NodeHealthSpec { session: Some("s".into()), order: Some(order()), ..NodeHealthSpec::default() };
    let order = published.map(|state| progress(&order(), state, ""));
    NodeHealth { status: Some(NodeHealthStatus { order, ..Default::default() }), ..NodeHealth::new("n", spec) }
}

fn facts(health: &NodeHealth) -> Facts<'_> {
    let allowed = Allowed { reboot: true, reset_gpu: false };
    static PAST: LazyLock<Past> = LazyLock::new(Past::default);
    let (published, past) = (health.status.as_ref().unwrap().order.as_ref(), &*PAST);
    let now = Instant::now();
    Facts { health, published, past, boot_id: "b", remembered: None, claim: None, has_started_one: false, allowed, now }
}

fn recorded(next: Next) -> OrderState {
    let Next::Record(taken) = next else { panic!("{next:?}") };
    taken.progress.state
}

#[test]
fn an_order_starts_only_once_its_acceptance_is_seen() {
    let claim = Claim { order: order(), at: Instant::now() };
    assert_eq!(next(&Facts { claim: Some(&claim), ..facts(&health(None)) }), Next::Accept(order()));
    let accepted = health(Some(OrderState::Accepted));
    assert_eq!(next(&Facts { claim: Some(&claim), ..facts(&accepted) }), Next::Start(claim.clone()));
}

#[test]
fn an_accepted_order_does_not_start_once_the_spec_shows_it_withdrawn() {
    let claim = Claim { order: order(), at: Instant::now() };
    for asked in [None, Some(Order { id: "next".into(), ..order() })] {
        let mut accepted = health(Some(OrderState::Accepted));
        accepted.spec.order = asked;
        let Next::Record(taken) = next(&Facts { claim: Some(&claim), ..facts(&accepted) }) else { panic!("it starts") };
        assert_eq!((taken.progress.id, taken.progress.state, taken.is_stale), (order().id, OrderState::Failed, true));
    }
}

#[test]
fn a_late_start_fails() {
    let claim = Claim { order: order(), at: Instant::now() };
    let accepted = health(Some(OrderState::Accepted));
    let late = Facts { claim: Some(&claim), now: claim.at + Duration::from_secs(30), ..facts(&accepted) };
    assert_eq!(recorded(next(&late)), OrderState::Failed);
}

#[test]
fn nothing_found_after_a_restart_is_run() {
    let intent = progress(&order(), OrderState::Started, "");
    for published in [None, Some(OrderState::Accepted), Some(OrderState::Started)] {
        assert_eq!(next(&Facts { remembered: Some(&intent), ..facts(&health(published)) }), Next::Nothing);
    }
    assert_eq!(recorded(next(&facts(&health(Some(OrderState::Accepted))))), OrderState::Failed);
    assert_eq!(recorded(next(&facts(&health(Some(OrderState::Started))))), OrderState::Started);
    assert_eq!(recorded(next(&facts(&health(Some(OrderState::Failed))))), OrderState::Failed);
}

#[test]
fn an_order_for_another_boot_or_without_a_session_is_not_taken() {
    assert_eq!(next(&Facts { boot_id: "later", ..facts(&health(None)) }), Next::Nothing);
    let mut orphan = health(None);
    orphan.spec.session = None;
    assert_eq!(next(&facts(&orphan)), Next::Nothing);
}

#[test]
fn an_order_that_cannot_be_carried_out_is_refused() {
    assert_eq!(recorded(next(&Facts { allowed: Allowed::default(), ..facts(&health(None)) })), OrderState::Failed);
    let mut novel = health(None);
    for action in [OrderAction::Unknown, OrderAction::ResetGpu] {
        novel.spec.order = Some(Order { action, ..order() });
        assert_eq!(recorded(next(&facts(&novel))), OrderState::Failed);
    }
}

#[test]
fn a_reset_that_only_the_report_shows_has_failed_in_this_boot_or_a_later_one() {
    let reset = order_to(OrderAction::ResetGpu, "b");
    let (accepted, started) = (progress(&reset, OrderState::Accepted, ""), TakenOrder::started(&reset).progress);
    for (published, boot_id) in [(&accepted, "b"), (&accepted, "later"), (&started, "b"), (&started, "later")] {
        for asked in [Some(reset.clone()), None] {
            let mut health = health(None);
            health.spec.order = asked;
            health.status.as_mut().unwrap().order = Some(published.clone());
            let state = recorded(next(&Facts { boot_id, ..facts(&health) }));
            assert_eq!(state, OrderState::Failed, "{published:?} in {boot_id}");
        }
    }
}

#[test]
fn a_reboot_that_only_the_report_shows_is_completed_by_a_new_boot() {
    for published in [OrderState::Accepted, OrderState::Started] {
        let health = health(Some(published));
        assert_eq!(recorded(next(&Facts { boot_id: "later", ..facts(&health) })), OrderState::Completed);
    }
}

#[test]
fn an_old_report_of_our_own_reset_is_not_taken_for_one_from_before_a_restart() {
    let mut health = health(None);
    let reset = Order { id: "earlier".into(), ..order_to(OrderAction::ResetGpu, "b") };
    health.status.as_mut().unwrap().order = Some(TakenOrder::started(&reset).progress);
    let refused = progress(&order(), OrderState::Failed, "");
    assert_eq!(next(&Facts { remembered: Some(&refused), has_started_one: true, ..facts(&health) }), Next::Nothing);
}

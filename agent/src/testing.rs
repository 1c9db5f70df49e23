//! Values that the unit tests share.

use jiff::Timestamp;
use sickbay_api::{
    Action, ClearRule, FaultKind, Finding, Period,
    order::{Order, OrderAction},
};

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn xid(code: u32, fatal: bool) -> Finding {
    Finding {
        kind: FaultKind::Xid,
        code: Some(code),
        reason: "Xid".into(),
        pci: Some("0000:3b:00".into()),
        device: None,
        fatal,
        action: if fatal { Action::Reboot } else { Action::RestartApp },
        clears: if fatal { ClearRule::Reboot } else { ClearRule::Immediately },
        description: "a test fault".into(),
        evidence: vec![format!("line of {code}")],
    }
}

pub fn order(action: OrderAction, boot_id: &str) -> Order {
    Order {
        id: "o".into(),
        action,
        gpus: if action == OrderAction::ResetGpu { vec!["0000:3b:00".into()] } else { Vec::new() },
        reason: String::new(),
        boot_id: boot_id.into(),
        start_within: Period::seconds(30),
    }
}

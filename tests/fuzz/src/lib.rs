//! What must hold for any input. Each module has `seeds`, and a `check` that panics if a property fails.
//!
//! The agent's ordinary tests include this file, which is how the linters see it.

pub mod config;
pub mod kmsg;
pub mod messages;
pub mod saved_log;
pub mod state;

use sickbay_api::{Action, ClearRule, Finding};
use sickbay_detect::{Address, internals::MAX_EVIDENCE_BYTES};

/// Fuzzes a module's `check`, from a corpus that holds at least its seeds.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(
            init: for (index, seed) in $crate::$name::seeds().iter().enumerate() {
                let corpus = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/", stringify!($name));
                std::fs::create_dir_all(corpus).and_then(|()| std::fs::write(format!("{corpus}/{index}"), seed)).unwrap();
            },
            |data: &[u8]| $crate::$name::check(data)
        );
    };
}

/// A fatal fault that nothing before it may hide.
const SOUND_LINE: &str = "NVRM: Xid (PCI:0000:99:00): 79, pid=5, name=train, GPU has fallen off the bus.";

fn is_sound_lines(finding: &Finding) -> bool {
    finding.fatal && finding.code == Some(79) && finding.pci.as_deref() == Some("0000:99:00")
}

/// The groups of messages that the recognisers are tested with.
fn samples() -> impl Iterator<Item = &'static str> {
    let groups = include_str!("../../../agent/detect/src/kernel/samples.txt").split("\n= ").skip(1);
    groups.filter_map(|group| Some(group.split_once('\n')?.1.trim_end()))
}

#[track_caller]
fn assert_well_formed(finding: &Finding) {
    assert!((1..=4).contains(&finding.evidence.len()), "{finding:?}");
    for text in finding.evidence.iter().chain(&finding.device).chain([&finding.description, &finding.reason]) {
        assert!(text.len() <= MAX_EVIDENCE_BYTES && !text.contains(char::is_control), "{finding:?}");
    }
    assert!(finding.pci.iter().all(|pci| Address::parse(pci).is_some_and(|it| it.to_string() == *pci)), "{finding:?}");
    let can_be_repaired = finding.action >= Action::ResetGpu && finding.clears != ClearRule::Immediately;
    assert!(!finding.fatal || can_be_repaired, "{finding:?}");
}

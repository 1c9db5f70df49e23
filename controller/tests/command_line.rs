//! The controller's start-up errors, through the real binary.

#![expect(clippy::unwrap_used, reason = "test helpers")]

use std::process::Command;

fn refusal(arguments: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_sickbay-controller")).env_clear().args(arguments).output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_missing_kubeconfig_is_named() {
    assert!(refusal(&["--kubeconfig", "/no/such/file"]).contains("cannot use the kubeconfig /no/such/file"));
}

#[test]
fn a_bad_namespace_is_explained() {
    assert!(refusal(&["--kubeconfig", "/no/such/file", "--namespace", "Sick Bay"]).contains("lower-case letters"));
}

#[test]
fn a_history_too_short_for_the_cap_on_repairs_is_refused() {
    for (flag, words) in [
        ("--history-age=29d", "the least is 30d"),
        ("--history-age=90", "not a duration"),
        ("--history-per-node=19", "the least is 20"),
        ("--rack-label=a rack", "a label's key"),
    ] {
        assert!(refusal(&["--kubeconfig", "/no/such/file", flag]).contains(words), "{flag}");
    }
}

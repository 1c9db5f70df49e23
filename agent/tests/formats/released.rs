//! `released/` keeps a state file of each release, with every field filled. Add a file; never edit one.

use std::{fs, path::Path};

use serde_json::Value;
use sickbay_agent::internals::{decode, encode};

use crate::lost::lost;

#[test]
fn every_released_state_is_read_whole_and_the_latest_has_every_field() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/released");
    let mut has_every_field = false;
    for file in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let bytes = fs::read(&file).unwrap();
        let saved_again = encode(&decode(&bytes).unwrap()).unwrap();
        let [old, new] = [bytes, saved_again].map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap());
        assert_eq!(lost(&old["state"], &new["state"], ""), [""; 0], "{}", file.display());
        has_every_field |= old == new;
    }
    assert!(has_every_field, "the state has a new field or format: add a file that has it");
}

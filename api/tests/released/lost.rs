//! Shared with the agent's test of its released state files.

use serde_json::Value;

/// The places in `old` whose values `new` does not have.
pub fn lost(old: &Value, new: &Value, place: &str) -> Vec<String> {
    match old {
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, old)| lost(old, &new[name], &format!("{place}.{name}"))).collect()
        }
        Value::Array(items) => (0..items.len()).flat_map(|index| lost(&old[index], &new[index], place)).collect(),
        _ => (old != new).then(|| place.to_owned()).into_iter().collect(),
    }
}

//! Kubernetes names: making them, checking them and matching them.

use wildmatch::WildMatch;

/// The longest label value, and so the longest name of anything that a label must name, such as a Job.
const MAX_LABEL: usize = 63;

/// `<prefix>-<suffix>` in at most 63 characters. A prefix that must be cut or respelled gains a hash of its whole.
pub fn join(prefix: &str, suffix: &str) -> String {
    let room = MAX_LABEL.saturating_sub(suffix.len() + 1);
    if prefix.len() <= room && !prefix.contains('.') {
        return format!("{prefix}-{suffix}");
    }
    let hash = short_hash(prefix);
    let kept: String = prefix.replace('.', "-").chars().take(room.saturating_sub(hash.len() + 1)).collect();
    format!("{kept}-{hash}-{suffix}")
}

/// The name itself if it fits in a label's value, which a node's name need not.
pub fn as_label_value(name: &str) -> String {
    if is_label_value(name) { name.into() } else { join(name, "cut") }
}

/// FNV-1a, written out because names must not change with the standard library's hasher.
pub fn short_hash(text: &str) -> String {
    let hash = text.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{hash:08x}")
}

/// Changes with any of the settings.
pub fn digest(settings: &impl serde::Serialize) -> String {
    short_hash(&serde_json::json!(settings).to_string())
}

fn is_word(text: &str, longest: usize, allowed: impl Fn(char) -> bool) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest && text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(allowed)
}

pub fn is_dns_label(text: &str) -> bool {
    is_word(text, MAX_LABEL, |c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

pub fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || is_word(text, MAX_LABEL, |c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// The key of a label, annotation or taint.
pub fn is_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_name) && !name.is_empty() && is_label_value(name)
}

/// MIG devices and shared GPUs have names of their own, such as `nvidia.com/mig-1g.10gb` and `nvidia.com/gpu.shared`.
pub fn is_gpu_resource(name: &str, configured: &str) -> bool {
    let kind = name.split_once('/').map_or("", |(_, kind)| kind);
    name == configured || kind.starts_with("gpu") || kind.starts_with("mig-")
}

/// Whether `text` fits `pattern`, in which `*` stands for any run of characters.
pub fn fits(pattern: &str, text: &str) -> bool {
    WildMatch::new(pattern).matches(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_names_are_labels_and_stay_distinct() {
        assert_eq!(join("gpu-1", "2"), "gpu-1-2");
        let long = format!("{}.example.test", "n".repeat(200));
        let names = [join(&long, "1"), join(&format!("{long}x"), "1"), join("a.b", "1"), join("a-b", "1")];
        assert!(names.iter().all(|name| is_dns_label(name)), "{names:?}");
        assert!(names[0] != names[1] && names[2] != names[3]);
    }

    #[test]
    fn keys_follow_the_api_servers_rules() {
        assert!(["a", "sickbay.dev/quarantined", "A_b.c"].iter().all(|key| is_key(key)));
        assert!(!["", "a b", "a/", "/a", "a/b/c", "UP.example/a", "-a"].iter().any(|key| is_key(key)));
    }

    #[test]
    fn a_star_stands_for_anything() {
        assert!(fits("*", "") && fits("team-*", "team-a") && fits("*/*nvidia*", "gpu/nvidia-driver") && fits("a", "a"));
        assert!(!fits("a", "ab") && !fits("a*a", "a") && !fits("*/*nvidia*", "nvidia/logs"));
    }
}

//! Why a GPU's clocks are below their maximum: NVML's clock event reasons, formerly throttle reasons.

const IDLE: u64 = 0x1;
const HARDWARE_SLOWDOWN: u64 = 0x8;
const SOFTWARE_THERMAL: u64 = 0x20;
const HARDWARE_THERMAL: u64 = 0x40;
const POWER_BRAKE: u64 = 0x80;

/// The gravest first.
const NAMES: [(u64, &str); 9] = [
    (HARDWARE_THERMAL, "hardware thermal slowdown"),
    (POWER_BRAKE, "the power brake"),
    (HARDWARE_SLOWDOWN, "hardware slowdown"),
    (SOFTWARE_THERMAL, "software thermal slowdown"),
    (0x4, "the power cap"),
    (0x10, "sync boost"),
    (0x2, "the application clock setting"),
    (0x100, "the display clock setting"),
    (IDLE, "idleness"),
];

#[derive(Clone, Copy)]
pub struct ClockReasons(pub u64);

impl ClockReasons {
    /// The hardware has cut the clocks to half or less, to protect itself.
    pub fn is_slowed_by_hardware(self) -> bool {
        self.0 & (HARDWARE_SLOWDOWN | HARDWARE_THERMAL | POWER_BRAKE) != 0
    }

    /// The driver is lowering the clocks to keep the GPU or its memory below its operating limit. That costs an idle
    /// GPU nothing.
    pub fn is_throttled_for_heat(self) -> bool {
        self.0 & SOFTWARE_THERMAL != 0 && self.0 & IDLE == 0
    }

    pub fn in_words(self) -> String {
        let mut names: Vec<_> = NAMES.iter().filter(|(bit, _)| self.0 & bit != 0).map(|(_, name)| *name).collect();
        let unnamed = NAMES.iter().fold(self.0, |rest, (bit, _)| rest & !bit);
        let unknown = format!("a reason that this release does not know ({unnamed:#x})");
        if unnamed != 0 {
            names.push(&unknown);
        }
        format!("the clocks are held down by {}", names.join(", "))
    }
}

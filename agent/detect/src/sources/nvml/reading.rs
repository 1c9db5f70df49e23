//! What the child prints: one JSON line for each step, so that a hang shows how far it got.

use serde::{Deserialize, Serialize};
use sickbay_api::evidence::DeviceEvidence;

use crate::hardware::GpuNames;

#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    /// How many GPUs NVML counts.
    Started(Answer<u32>),
    /// The PCI address of the next GPU.
    Opened(Answer<String>),
    Read(Box<Gpu>),
    /// What a vendor would ask about that GPU. No fault is judged by it.
    Recorded(Box<DeviceEvidence>),
    /// Whether the unified-memory device could be opened, or the error's number.
    UnifiedMemory(Result<(), i32>),
}

pub type Answer<T> = Result<T, Failure>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Failure {
    /// This GPU or this driver has no such thing.
    Unsupported,
    GpuLost,
    ResetRequired,
    InsufficientPower,
    VersionMismatch,
    InfoRomCorrupted,
    /// The driver is not there or not ready, or this process may not use it or lacks the means.
    Unreachable(String),
    Other(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Gpu {
    pub uuid: Answer<String>,
    pub serial: Answer<String>,
    pub names: GpuNames,
    pub recovery_action: Answer<u64>,
    /// Since the driver was loaded or the GPU reset.
    pub uncorrected_errors: Answer<u64>,
    pub sram_worn_out: Answer<bool>,
    pub remapping: Answer<Remapping>,
    pub retirement_pending: Answer<bool>,
    pub retired_pages: Answer<usize>,
    pub slowdown_reasons: Answer<u64>,
    pub active_nvlinks: Answer<u32>,
    pub fabric: Answer<Fabric>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Remapping {
    pub pending: bool,
    pub failed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Fabric {
    pub state: u32,
    pub status: u32,
    /// The driver's summary, or 0 if it gives none.
    pub health: u32,
    /// Two bits for each kind of trouble, or 0 if the driver gives none.
    pub health_mask: u32,
}

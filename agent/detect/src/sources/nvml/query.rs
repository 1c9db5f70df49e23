//! The child's work: load NVML, read every GPU, print, exit.

use std::{ffi::OsStr, fs::File, io::Write};

use nvml_wrapper::{
    Device, Nvml,
    enum_wrappers::device::{EccCounter, MemoryError, RetirementCause},
    enums::device::SampleValue,
    error::{NvmlError, nvml_sym, nvml_try},
    structs::device::FieldId,
};
use nvml_wrapper_sys::bindings::{
    field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, nvmlEccSramErrorStatus_v1_t, nvmlGpuFabricInfo_t,
    nvmlGpuFabricInfo_v2_t, nvmlGpuFabricInfo_v3_t,
    nvmlReturn_enum_NVML_ERROR_ARGUMENT_VERSION_MISMATCH as WRONG_EDITION,
    nvmlReturn_enum_NVML_ERROR_DEPRECATED as DEPRECATED,
    nvmlReturn_enum_NVML_ERROR_INSUFFICIENT_RESOURCES as EXHAUSTED, nvmlReturn_enum_NVML_ERROR_NOT_READY as NOT_READY,
};
use sickbay_api::evidence::DeviceEvidence;

use super::reading::{Fabric, Failure, Gpu, Remapping, Step};
use crate::hardware::GpuNames;

type Result<T> = std::result::Result<T, NvmlError>;

/// `NVML_NVLINK_MAX_LINKS` in NVIDIA's header, which has outgrown the bindings' copy.
const MAX_LINKS: u32 = 36;

pub fn print_readings(library: &OsStr) {
    let started = Nvml::builder().lib_path(library).init().and_then(|nvml| Ok((nvml.device_count()?, nvml)));
    let (count, nvml) = match started {
        Ok(started) => started,
        Err(error) => return print(&Step::Started(Err(error.into()))),
    };
    print(&Step::Started(Ok(count)));
    for index in 0..count {
        match nvml.device_by_index(index).and_then(|device| Ok((device.pci_info()?.bus_id, device))) {
            Ok((address, device)) => {
                print(&Step::Opened(Ok(address.clone())));
                print(&Step::Read(Box::new(read(&device, index))));
                print(&Step::Recorded(Box::new(record(&device, address))));
            }
            Err(error) => print(&Step::Opened(Err(error.into()))),
        }
    }
}

/// Opens the device and closes it again. Every CUDA program has to open it.
pub fn print_unified_memory(device: &OsStr) {
    let opened = File::options().read(true).write(true).open(device);
    print(&Step::UnifiedMemory(opened.map(drop).map_err(|error| error.raw_os_error().unwrap_or_default())));
}

fn print(step: &Step) {
    // The library may have printed half a line of its own.
    let _ = writeln!(std::io::stdout(), "\n{}", serde_json::to_string(step).unwrap_or_default());
}

fn is_unsupported(error: &NvmlError) -> bool {
    use NvmlError::*;
    matches!(error, NotSupported | FunctionNotFound | FailedToLoadSymbol(_) | VgpuEccNotSupported | InvalidArg)
        || matches!(error, UnexpectedVariant(WRONG_EDITION | DEPRECATED))
}

impl From<NvmlError> for Failure {
    fn from(error: NvmlError) -> Self {
        use NvmlError::*;
        match error {
            _ if is_unsupported(&error) => Self::Unsupported,
            CorruptedInfoROM => Self::InfoRomCorrupted,
            GpuLost => Self::GpuLost,
            ResetRequired => Self::ResetRequired,
            InsufficientPower => Self::InsufficientPower,
            LibRmVersionMismatch => Self::VersionMismatch,
            DriverNotLoaded | NoPermission | OperatingSystem | InUse | InsufficientMemory => {
                Self::Unreachable(error.to_string())
            }
            UnexpectedVariant(EXHAUSTED) => Self::Unreachable("the host has run out of resources".into()),
            UnexpectedVariant(NOT_READY) => Self::Unreachable("the system is not ready".into()),
            other => Self::Other(format!("{:#}", anyhow::Error::new(other))),
        }
    }
}

fn read(device: &Device, index: u32) -> Gpu {
    let retired = |cause| device.retired_pages(cause).map(|pages| pages.len());
    let retired =
        || Ok(retired(RetirementCause::MultipleSingleBitEccErrors)? + retired(RetirementCause::DoubleBitEccError)?);
    fn answer<T>(result: Result<T>) -> std::result::Result<T, Failure> {
        result.map_err(Failure::from)
    }
    Gpu {
        uuid: answer(device.uuid()),
        serial: answer(device.serial()),
        names: GpuNames {
            index: Some(index),
            minor: device.minor_number().ok(),
            mig_devices: mig_devices(device).ok(),
        },
        recovery_action: answer(recovery_action(device)),
        uncorrected_errors: answer(device.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile)),
        sram_worn_out: answer(sram_worn_out(device)),
        remapping: answer(remapping(device)),
        retirement_pending: answer(device.are_pages_pending_retired()),
        retired_pages: answer(retired()),
        slowdown_reasons: answer(slowdown_reasons(device)),
        active_nvlinks: answer(active_nvlinks(device)),
        fabric: answer(fabric(device)),
    }
}

fn record(device: &Device, pci: String) -> DeviceEvidence {
    use {EccCounter::*, MemoryError::*, RetirementCause::*};
    let retired = |cause| device.retired_pages(cause).ok().map(|pages| pages.len() as u64);
    let rows = remapped_rows(device).ok();
    let row_count = |index: usize| rows.map(|rows| rows[index].into());
    let counters = [
        ("eccCorrectedSinceReset", device.total_ecc_errors(Corrected, Volatile).ok()),
        ("eccUncorrectedSinceReset", device.total_ecc_errors(Uncorrected, Volatile).ok()),
        ("eccCorrectedLifetime", device.total_ecc_errors(Corrected, Aggregate).ok()),
        ("eccUncorrectedLifetime", device.total_ecc_errors(Uncorrected, Aggregate).ok()),
        ("remappedRowsCorrected", row_count(0)),
        ("remappedRowsUncorrected", row_count(1)),
        ("remappingPending", row_count(2)),
        ("remappingFailed", row_count(3)),
        ("retiredPagesSingleBit", retired(MultipleSingleBitEccErrors)),
        ("retiredPagesDoubleBit", retired(DoubleBitEccError)),
        ("sramThresholdExceeded", sram_worn_out(device).ok().map(u64::from)),
        ("pcieReplays", device.pcie_replay_counter().ok().map(u64::from)),
    ];
    DeviceEvidence {
        pci,
        product: device.name().unwrap_or_default(),
        serial: device.serial().unwrap_or_default(),
        uuid: device.uuid().unwrap_or_default(),
        vbios: device.vbios_version().unwrap_or_default(),
        read_at: None,
        counters: counters.into_iter().filter_map(|(name, count)| Some((name.into(), count?))).collect(),
    }
}

fn mig_devices(device: &Device) -> Result<Vec<String>> {
    if device.mig_mode()?.current == 0 {
        return Ok(Vec::new());
    }
    // The count is of places, and an empty one is "not found".
    let places = (0..device.mig_device_count()?).map(|index| device.mig_device_by_index(index));
    places.filter(|place| !matches!(place, Err(NvmlError::NotFound))).map(|mig| mig?.uuid()).collect()
}

fn recovery_action(device: &Device) -> Result<u64> {
    let mut samples = device.field_values_for(&[FieldId(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)])?;
    match samples.pop().ok_or(NvmlError::NoData)??.value? {
        SampleValue::U32(value) => Ok(value.into()),
        SampleValue::U64(value) => Ok(value),
        SampleValue::I64(value) => Ok(value.unsigned_abs()),
        SampleValue::F64(_) => Err(NvmlError::NotSupported),
    }
}

fn active_nvlinks(device: &Device) -> Result<u32> {
    // MIG takes the links down on purpose.
    match device.mig_mode() {
        Ok(mode) if mode.current != 0 => return Err(NvmlError::NotSupported),
        Err(error) if !is_unsupported(&error) => return Err(error),
        _ => {}
    }
    let mut active = None;
    for link in 0..MAX_LINKS {
        match device.link_wrapper_for(link).is_active() {
            Ok(is_active) => *active.get_or_insert(0) += u32::from(is_active),
            Err(error) if is_unsupported(&error) => {}
            Err(error) => return Err(error),
        }
    }
    // A GPU that has lost all its links may answer as if it never had any.
    Ok(active.unwrap_or(0))
}

/// The version field by which NVML knows a structure's layout.
const fn version<T>(edition: u32) -> u32 {
    size_of::<T>() as u32 | edition << 24
}

/// NVML 13 deprecates the older name, and old drivers lack the newer.
#[expect(unsafe_code)]
fn slowdown_reasons(device: &Device) -> Result<u64> {
    let library = device.nvml().lib();
    let newer = library.nvmlDeviceGetCurrentClocksEventReasons.as_ref();
    let call = nvml_sym(newer.or(library.nvmlDeviceGetCurrentClocksThrottleReasons.as_ref()))?;
    let mut reasons = 0;
    // SAFETY: the handle is live, and the pointer is to an integer of the declared type.
    nvml_try(unsafe { call(device.handle(), &mut reasons) }).map(|()| reasons)
}

fn remapping(device: &Device) -> Result<Remapping> {
    remapped_rows(device).map(|[_, _, pending, failed]| Remapping { pending: pending != 0, failed: failed != 0 })
}

/// The rows remapped for corrected and for uncorrected errors; whether a remapping is pending; whether one has failed.
#[expect(unsafe_code)]
fn remapped_rows(device: &Device) -> Result<[u32; 4]> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetRemappedRows.as_ref())?;
    let (mut corrected, mut uncorrected, mut pending, mut failed) = (0, 0, 0, 0);
    // SAFETY: the handle is live, and each pointer is to an integer of the declared type.
    nvml_try(unsafe { call(device.handle(), &mut corrected, &mut uncorrected, &mut pending, &mut failed) })?;
    Ok([corrected, uncorrected, pending, failed])
}

#[expect(unsafe_code)]
fn sram_worn_out(device: &Device) -> Result<bool> {
    let call = nvml_sym(device.nvml().lib().nvmlDeviceGetSramEccErrorStatus.as_ref())?;
    // SAFETY: the structure is all integers, and the handle is live.
    unsafe {
        let mut status =
            nvmlEccSramErrorStatus_v1_t { version: version::<nvmlEccSramErrorStatus_v1_t>(1), ..std::mem::zeroed() };
        nvml_try(call(device.handle(), &mut status)).map(|()| status.bThresholdExceeded != 0)
    }
}

/// Asks for the newest edition of the answer that the driver has. Only "not supported" leads to an older one, because
/// that says less about health, and so would clear a fault that nobody has looked at.
#[expect(unsafe_code)]
fn fabric(device: &Device) -> Result<Fabric> {
    let library = device.nvml().lib();
    let versioned = || nvml_sym(library.nvmlDeviceGetGpuFabricInfoV.as_ref());
    // SAFETY: the structures are all integers, and the handle is live. The call takes any edition of the structure, and
    // tells which from its first field.
    unsafe {
        let mut info = nvmlGpuFabricInfo_v3_t { version: version::<nvmlGpuFabricInfo_v3_t>(3), ..std::mem::zeroed() };
        match versioned().and_then(|call| nvml_try(call(device.handle(), &mut info))) {
            Err(error) if is_unsupported(&error) => {}
            answer => {
                let (state, health) = (info.state.into(), info.healthSummary.into());
                return answer.map(|()| Fabric { state, status: info.status, health, health_mask: info.healthMask });
            }
        }
        let mut info = nvmlGpuFabricInfo_v2_t { version: version::<nvmlGpuFabricInfo_v2_t>(2), ..std::mem::zeroed() };
        match versioned().and_then(|call| nvml_try(call(device.handle(), (&raw mut info).cast()))) {
            Err(error) if is_unsupported(&error) => {}
            answer => {
                let (state, health_mask) = (info.state.into(), info.healthMask);
                return answer.map(|()| Fabric { state, status: info.status, health: 0, health_mask });
            }
        }
        let mut info: nvmlGpuFabricInfo_t = std::mem::zeroed();
        nvml_try(nvml_sym(library.nvmlDeviceGetGpuFabricInfo.as_ref())?(device.handle(), &mut info))?;
        Ok(Fabric { state: info.state.into(), status: info.status, health: 0, health_mask: 0 })
    }
}

//! A GPU in a simulated machine's sysfs, so that faults have a slot and a serial number.

use std::{fs, os::unix::fs::symlink};

use crate::{
    eventually,
    machine::{GPU, Host},
};

impl Host {
    /// Returns once the agent has reported it.
    pub fn fit_gpu(&self, slot: &str, serial: &str) {
        let device = format!("devices/pci0000:00/{GPU}.0");
        for (file, value) in
            [("class", "0x030200"), ("vendor", "0x10de"), ("device", "0x2330"), ("serial_number", serial)]
        {
            fs::write(self.path(&format!("sys/{device}/{file}")), value).unwrap();
        }
        fs::write(self.path(&format!("sys/bus/pci/slots/{slot}/address")), GPU).unwrap();
        symlink(format!("../../../{device}"), self.path(&format!("sys/bus/pci/devices/{GPU}.0"))).unwrap();
        // There is no driver for the agent to wait for.
        let config = self.path("etc/sickbay.yaml");
        fs::write(&config, "nvml: {enabled: false}").unwrap();
        self.behaviour().agent_arguments.extend(["--config".into(), config.display().to_string()]);
        self.start_agent();
        eventually("the GPU to be reported", || {
            let health = self.cluster.healths.get(&self.name)?;
            health.status.as_ref()?.inventory.iter().any(|it| it.serial.as_deref() == Some(serial)).then_some(())
        });
    }
}

#![no_main]
sickbay_fuzz::target!(saved_log);

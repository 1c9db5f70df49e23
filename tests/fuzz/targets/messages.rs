#![no_main]
sickbay_fuzz::target!(messages);

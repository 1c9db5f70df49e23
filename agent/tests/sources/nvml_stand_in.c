/* A stand-in for libnvidia-ml.so.1 with two GPUs. The file SETTINGS holds "name value" lines: those about a GPU apply
 * to the second one, and the first is always healthy. The layouts are declared here, apart from the Rust bindings. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, WRONG_VERSION = 25 };
typedef unsigned long long u64;
typedef size_t gpu; /* the index, plus one */

static unsigned setting(const char *wanted, unsigned usual) {
    char name[64];
    unsigned value;
    FILE *file = fopen(SETTINGS, "r");
    while (file && fscanf(file, "%63s %u", name, &value) == 2)
        if (!strcmp(name, wanted)) usual = value;
    if (file) fclose(file);
    return usual;
}

static unsigned of(gpu device, const char *name, unsigned usual) { return device == 2 ? setting(name, usual) : usual; }

int nvmlInit_v2(void) {
    FILE *loads = fopen(SETTINGS ".loads", "a");
    fprintf(loads, "%d\n", getpid());
    fclose(loads);
    printf("a library may print too");
    fflush(stdout);
    if (setting("crash", 0)) _exit(70);
    while (setting("hang", 0)) sleep(1);
    return setting("init", OK);
}

int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = setting("gpus", 2); return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, gpu *device) { *device = index + 1; return of(*device, "open", OK); }
int nvmlDeviceGetUUID(gpu device, char *text, unsigned size) { snprintf(text, size, device < 100 ? "GPU-%zu" : "MIG-%zu", device); return OK; }
int nvmlDeviceGetSerial(gpu device, char *text, unsigned size) { snprintf(text, size, "S%zu", device); return OK; }
int nvmlDeviceGetName(gpu device, char *text, unsigned size) { snprintf(text, size, "Stand-in GPU"); return OK; }
int nvmlDeviceGetVbiosVersion(gpu device, char *text, unsigned size) { snprintf(text, size, "96.00.0%zu", device); return OK; }
int nvmlDeviceGetPcieReplayCounter(gpu device, unsigned *count) { *count = of(device, "replays", 0); return OK; }

struct pci { char legacy[16]; unsigned domain, bus, device, id, subsystem; char address[32]; };
int nvmlDeviceGetPciInfo_v3(gpu device, struct pci *pci) {
    snprintf(pci->address, sizeof pci->address, "00000000:%02zX:00.0", 0x19 + device);
    return OK;
}

struct field { unsigned id, scope; long long time, latency; unsigned type, status; u64 value; };
int nvmlDeviceGetFieldValues(gpu device, int count, struct field *fields) {
    for (struct field *field = fields; field < fields + count; field++) {
        field->status = field->id == 230 ? OK : NOT_SUPPORTED;
        field->type = 1;
        field->value = of(device, "recovery", 0);
    }
    return OK;
}

int nvmlDeviceGetTotalEccErrors(gpu device, int uncorrected, int aggregate, u64 *count) {
    *count = uncorrected && !aggregate ? of(device, "uncorrected", 0) : 9;
    return of(device, "ecc_status", OK);
}

struct sram { unsigned version; u64 counts[11]; unsigned exceeded; };
int nvmlDeviceGetSramEccErrorStatus(gpu device, struct sram *sram) {
    sram->exceeded = of(device, "sram", 0);
    return sram->version == (sizeof *sram | 1 << 24) ? OK : WRONG_VERSION;
}

int nvmlDeviceGetRemappedRows(gpu device, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
    *corrected = *uncorrected = 2;
    *pending = of(device, "remap_pending", 0);
    *failed = of(device, "remap_failed", 0);
    return OK;
}

int nvmlDeviceGetRetiredPagesPendingStatus(gpu device, unsigned *pending) { *pending = of(device, "retiring", 0); return OK; }
int nvmlDeviceGetRetiredPages(gpu device, int cause, unsigned *count, u64 *pages) {
    unsigned room = *count;
    *count = of(device, "retired", 1);
    return *count > room ? TOO_SMALL : OK;
}
int nvmlDeviceGetRetiredPages_v2(gpu device, int cause, unsigned *count, u64 *pages, u64 *times) {
    return nvmlDeviceGetRetiredPages(device, cause, count, pages);
}

#ifndef CLOCK_REASONS
#define CLOCK_REASONS nvmlDeviceGetCurrentClocksEventReasons
#endif
int CLOCK_REASONS(gpu device, u64 *reasons) { *reasons = of(device, "clocks", 0x5); return OK; }

int nvmlDeviceGetMigMode(gpu device, unsigned *now, unsigned *next) {
    *now = *next = of(device, "mig", 0);
    return of(device, "mig_status", OK);
}

int nvmlDeviceGetMinorNumber(gpu device, unsigned *minor) { *minor = 2 - device; return OK; }
int nvmlDeviceGetMaxMigDeviceCount(gpu device, unsigned *count) { *count = 7; return OK; }
/* "mig_places" has a bit for each place that is in use. */
int nvmlDeviceGetMigDeviceHandleByIndex(gpu device, unsigned index, gpu *mig) {
    *mig = 100 * device + index;
    return of(device, "mig_places", 0) >> index & 1 ? OK : NOT_FOUND;
}

int nvmlDeviceGetNvLinkState(gpu device, unsigned link, unsigned *active) {
    *active = link < of(device, "links", 4);
    return link < setting("most_links", 12) ? OK : INVALID_ARGUMENT;
}

struct fabric { unsigned char cluster[16]; unsigned status, clique; unsigned char state; };
int nvmlDeviceGetGpuFabricInfo(gpu device, struct fabric *fabric) {
    fabric->state = of(device, "fabric", 3);
    fabric->status = of(device, "fabric_status", OK);
    return OK;
}

struct fabric3 { unsigned version; struct fabric first; unsigned mask; unsigned char health; };
int nvmlDeviceGetGpuFabricInfoV(gpu device, struct fabric3 *fabric) {
    unsigned edition = setting("fabric_edition", 3);
    size_t size = edition == 3 ? sizeof *fabric : offsetof(struct fabric3, health);
    if (setting("old_driver", 0) || fabric->version != (size | edition << 24)) return WRONG_VERSION;
    if (of(device, "health_status", OK)) return of(device, "health_status", OK);
    fabric->mask = of(device, "fabric_mask", 0xaa);
    if (edition == 3) fabric->health = of(device, "fabric_health", 1);
    return nvmlDeviceGetGpuFabricInfo(device, &fabric->first);
}

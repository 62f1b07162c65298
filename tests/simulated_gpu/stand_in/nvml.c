/* NVIDIA's management library. It numbers the cards by PCI address, and sees them all. */
#include <nvml.h>
#include <stdint.h>
#include <stdio.h>

#include "cards.h"

static int line_of(nvmlDevice_t device) { return (int)(intptr_t)device - 1; }
static Card card_of(nvmlDevice_t device) { return card_at(line_of(device)); }

nvmlReturn_t nvmlInitWithFlags(unsigned flags) { return NVML_SUCCESS; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *text, unsigned size) {
    snprintf(text, size, "580.65.06");
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount(unsigned *count) {
    int lines[MOST_CARDS];
    *count = lines_in_pci_order(lines);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *device) {
    int lines[MOST_CARDS];
    lines_in_pci_order(lines);
    *device = (nvmlDevice_t)(intptr_t)(lines[index] + 1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *text, unsigned size) {
    Card card = card_of(device);
    snprintf(text, size, "%s", card.name);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo(nvmlDevice_t device, nvmlPciInfo_t *pci) {
    snprintf(pci->busId, sizeof pci->busId, NVML_DEVICE_PCI_BUS_ID_FMT, 0, card_of(device).pci_bus, 0);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
    memory->total = card_of(device).total;
    memory->free = free_bytes(line_of(device));
    memory->used = memory->total - memory->free;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) {
    *major = card_of(device).major;
    *minor = card_of(device).minor;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryBusWidth(nvmlDevice_t device, unsigned *bits) {
    *bits = card_of(device).bus_bits;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t kind, unsigned *mhz) {
    *mhz = card_of(device).clock_mhz;
    return kind == NVML_CLOCK_MEM ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned *count,
                                                  nvmlProcessInfo_t *processes) {
    Holder holders[16];
    unsigned found = holders_of(line_of(device), holders, 15), room = *count;
    size_t others = card_of(device).used_by_others;
    if (others) holders[found++] = (Holder){1, others};
    *count = found;
    if (found > room) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned index = 0; index < found; index++)
        processes[index] = (nvmlProcessInfo_t){holders[index].pid, holders[index].bytes};
    return NVML_SUCCESS;
}

/* A stand-in for NVIDIA's management library. FAKE_NVML picks a fault. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, NOT_LOADED = 9, LOST = 15, MISMATCH = 18 };

typedef struct {
    const char *name, *bus_id;
    unsigned long long total_mib, free_mib;
    int major, minor;
    unsigned bus_bits, clock_mhz;
} Card;

static Card cards[] = {
    {"NVIDIA GeForce RTX 3090", "00000000:0A:00.0", 24576, 22000, 8, 6, 384, 9751},
    {"Tesla P40", "00000000:41:00.0", 23040, 23000, 6, 1, 0, 3615},
};

typedef struct { unsigned pid; unsigned long long used; unsigned instance, compute_instance; } Process;
typedef struct { char legacy_id[16]; unsigned numbers[5]; char bus_id[32]; } Pci;

static int fault(const char *name) {
    const char *chosen = getenv("FAKE_NVML");
    return chosen && !strcmp(chosen, name);
}

int nvmlInitWithFlags(unsigned flags) {
    while (fault("hang")) sleep(1);
    if (fault("crash")) abort();
    return fault("unloaded") ? NOT_LOADED : fault("mismatch") ? MISMATCH : SUCCESS;
}

int nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "580.65"); return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Card **card) {
    *card = &cards[index];
    return index == 0 && fault("lost") ? LOST : SUCCESS;
}

int nvmlDeviceGetName(Card *card, char *text, unsigned size) { snprintf(text, size, "%s", card->name); return SUCCESS; }
int nvmlDeviceGetPciInfo_v3(Card *card, Pci *pci) { strcpy(pci->bus_id, card->bus_id); return SUCCESS; }

int nvmlDeviceGetMemoryInfo(Card *card, unsigned long long *memory) {
    memory[0] = card->total_mib << 20;
    memory[1] = card->free_mib << 20;
    memory[2] = memory[0] - memory[1];
    return SUCCESS;
}

int nvmlDeviceGetCudaComputeCapability(Card *card, int *major, int *minor) {
    *major = card->major;
    *minor = card->minor;
    return SUCCESS;
}

int nvmlDeviceGetMemoryBusWidth(Card *card, unsigned *bits) { *bits = card->bus_bits; return *bits ? SUCCESS : NOT_SUPPORTED; }
int nvmlDeviceGetMaxClockInfo(Card *card, int kind, unsigned *mhz) { *mhz = kind == 2 ? card->clock_mhz : 1; return SUCCESS; }

int nvmlDeviceGetComputeRunningProcesses_v3(Card *card, unsigned *count, Process *processes) {
    *count = card == cards;
    if (*count && !processes) return INSUFFICIENT_SIZE;
    if (*count) processes[0] = (Process){1, 2048ull << 20};
    return SUCCESS;
}

/* The CUDA runtime's devices, errors and kernel launches. No kernel runs. */
#include "devices.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cards.h"

static int visible[MOST_CARDS], visible_count;
static __thread int current, last_error;

/* By default CUDA puts the fastest card first, which here is the order of the file. */
__attribute__((constructor)) static void number_the_devices(void) {
    int lines[MOST_CARDS], count = lines_in_pci_order(lines);
    const char *order = getenv("CUDA_DEVICE_ORDER"), *chosen = getenv("CUDA_VISIBLE_DEVICES");
    if (!order || strcmp(order, "PCI_BUS_ID"))
        for (int line = 0; line < count; line++) lines[line] = line;
    for (; !chosen && visible_count < count; visible_count++)
        visible[visible_count] = lines[visible_count];
    /* The list ends at its first invalid number. */
    for (char *end; chosen && *chosen; chosen = end + (*end == ',')) {
        long number = strtol(chosen, &end, 10);
        if (end == chosen || number < 0 || number >= count) break;
        visible[visible_count++] = lines[number];
    }
}

int line_of_device(int device) { return visible[device]; }
int current_line(void) { return visible[current]; }
int failed(int error) { return last_error = error; }

cudaError_t cudaGetLastError(void) {
    int error = last_error;
    last_error = cudaSuccess;
    return error;
}

cudaError_t cudaPeekAtLastError(void) { return last_error; }

/* These three are the real libraries' own words, since the launcher reads them. */
const char *cudaGetErrorString(cudaError_t error) {
    switch (error) {
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorNoDevice: return "no CUDA-capable device is detected";
    case cudaErrorNoKernelImageForDevice: return "no kernel image is available for execution on the device";
    default: return "a simulated error";
    }
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = cudaGetErrorString((cudaError_t)error);
    return CUDA_SUCCESS;
}

cudaError_t cudaRuntimeGetVersion(int *version) { *version = CUDART_VERSION; return cudaSuccess; }
cudaError_t cudaGetDevice(int *device) { *device = current; return cudaSuccess; }
cudaError_t cudaSetDevice(int device) { current = device; return cudaSuccess; }
CUresult cuDeviceGet(CUdevice *device, int number) { *device = number; return CUDA_SUCCESS; }

cudaError_t cudaGetDeviceCount(int *count) {
    *count = visible_count;
    return visible_count ? cudaSuccess : failed(cudaErrorNoDevice);
}

/* Shared memory for a block that opts in, from the CUDA programming guide's table. */
static int most_shared_kib(const Card *card) {
    switch (card->major * 10 + card->minor) {
    case 70: return 96;
    case 75: return 64;
    case 80: return 163;
    case 90: case 100: return 227;
    default: return card->major < 7 ? 48 : 99;
    }
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    Card card = card_at(visible[device]);
    *properties = (struct cudaDeviceProp){
        .totalGlobalMem = card.total, .major = card.major, .minor = card.minor,
        .multiProcessorCount = card.multiprocessors, .pciBusID = card.pci_bus, .warpSize = 32,
        .sharedMemPerBlock = 48 << 10, .sharedMemPerBlockOptin = most_shared_kib(&card) << 10,
    };
    strcpy(properties->name, card.name);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *text, int size, int device) {
    snprintf(text, size, "0000:%02X:00.0", card_at(visible[device]).pci_bus);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    Card card = card_at(visible[device]);
    switch (attribute) {
    case cudaDevAttrMultiProcessorCount: *value = card.multiprocessors; break;
    case cudaDevAttrComputeCapabilityMajor: *value = card.major; break;
    case cudaDevAttrComputeCapabilityMinor: *value = card.minor; break;
    case cudaDevAttrMaxGridDimX: *value = 0x7fffffff; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *value = 48 << 10; break;
    default: *value = attribute == cudaDevAttrCooperativeLaunch;
    }
    return cudaSuccess;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    *value = attribute == CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED;
    return CUDA_SUCCESS;
}

/* GeForce cards cannot. */
cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer) { *can = 0; return cudaSuccess; }

static cudaError_t launched(void) {
    static __thread int has_kernels[MOST_CARDS];
    int *known = &has_kernels[current];
    *known = *known || card_at(current_line()).has_kernels;
    return *known ? cudaSuccess : failed(cudaErrorNoKernelImageForDevice);
}

cudaError_t __cudaLaunchKernel(void) { return launched(); }
cudaError_t cudaLaunchKernel(const void *f, dim3 g, dim3 b, void **a, size_t s, cudaStream_t t) { return launched(); }
cudaError_t cudaLaunchCooperativeKernel(const void *f, dim3 g, dim3 b, void **a, size_t s, cudaStream_t t) { return launched(); }
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *c, const void *f, void **a) { return launched(); }

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
    Card card = card_at(current_line());
    int version = card.major * 10 + card.minor;
    *attributes = (struct cudaFuncAttributes){
        .maxThreadsPerBlock = 1024, .ptxVersion = version, .binaryVersion = version};
    return launched();
}

/* A real figure depends on each kernel's registers, and sizes a few MiB of scratch memory. */
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        int *blocks, const void *kernel, int threads, size_t shared_bytes, unsigned flags) {
    *blocks = 2;
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    *status = cudaStreamCaptureStatusNone;
    return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count) {
    *count = 0;
    return cudaSuccess;
}

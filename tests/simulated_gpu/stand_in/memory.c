/* A card's memory is counted, and has addresses, but no content: it reads as zeros. */
#define _GNU_SOURCE
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cards.h"
#include "devices.h"

enum { IN_RAM = -1, PAGE_BYTES = 2 << 20, RING_BYTES = 64 << 20, HUGE_BYTES = 1 << 30 };

typedef struct Block { char *start; size_t bytes; int line; struct Block *next; } Block;
static Block *blocks;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void *remember(void *start, size_t bytes, int line) {
    Block *block = malloc(sizeof *block);
    pthread_mutex_lock(&lock);
    *block = (Block){start, bytes, line, blocks};
    blocks = block;
    pthread_mutex_unlock(&lock);
    return start;
}

/* Gives back all that starts in this range, and returns its size. */
static size_t forget(char *start, size_t bytes) {
    size_t forgotten = 0;
    pthread_mutex_lock(&lock);
    for (Block **link = &blocks, *block; (block = *link);) {
        if (block->start < start || block->start >= start + bytes) {
            link = &block->next;
            continue;
        }
        if (block->line != IN_RAM) give_back(block->line, block->bytes);
        forgotten += block->bytes;
        *link = block->next;
        free(block);
    }
    pthread_mutex_unlock(&lock);
    return forgotten;
}

static void *mapped(size_t bytes, int protection) {
    return mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static size_t rounded(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static cudaError_t unmap(void *start) {
    if (start) munmap(start, forget(start, 1));
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    *free = free_bytes(current_line());
    *total = card_at(current_line()).total;
    return cudaSuccess;
}

/* The host crashes if it touches this memory, as it would with a card's. */
cudaError_t cudaMalloc(void **start, size_t bytes) {
    bytes = rounded(bytes, PAGE_BYTES);
    if (!take(current_line(), bytes)) return failed(cudaErrorMemoryAllocation);
    *start = bytes ? remember(mapped(bytes, PROT_NONE), bytes, current_line()) : NULL;
    return cudaSuccess;
}

cudaError_t cudaMallocManaged(void **start, size_t bytes, unsigned flags) { return failed(cudaErrorNotSupported); }
cudaError_t cudaFree(void *start) { return unmap(start); }

/* Only the zero weights of a header-only model are huge, so one ring of pages can hold them all. */
cudaError_t cudaMallocHost(void **start, size_t bytes) {
    bool is_huge = bytes >= HUGE_BYTES;
    bytes = rounded(bytes + 1, is_huge ? RING_BYTES : 1);
    char *memory = *start = remember(mapped(bytes, PROT_READ | PROT_WRITE), bytes, IN_RAM);
    if (!is_huge) return cudaSuccess;
    int ring = memfd_create("weights", MFD_CLOEXEC);
    if (ftruncate(ring, RING_BYTES)) abort();
    for (size_t offset = 0; offset < bytes; offset += RING_BYTES)
        mmap(memory + offset, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, ring, 0);
    close(ring);
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **start, size_t bytes, unsigned flags) { return cudaMallocHost(start, bytes); }
cudaError_t cudaFreeHost(void *start) { return unmap(start); }

cudaError_t cudaHostGetDevicePointer(void **on_device, void *on_host, unsigned flags) {
    *on_device = on_host;
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream) {
    if (kind == cudaMemcpyDeviceToHost) memset(to, 0, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t height, enum cudaMemcpyKind kind, cudaStream_t stream) {
    for (size_t row = 0; row < height; row++)
        cudaMemcpyAsync((char *)to + row * to_pitch, NULL, width, kind, stream);
    return cudaSuccess;
}

/* The driver's virtual memory, from which the backend grows its pool of scratch memory. */

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *p, CUmemAllocationGranularity_flags f) {
    *bytes = PAGE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *start, size_t bytes, size_t alignment, CUdeviceptr at, unsigned long long flags) {
    *start = (CUdeviceptr)mapped(bytes, PROT_NONE);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t bytes) {
    munmap((void *)start, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *line, size_t bytes, const CUmemAllocationProp *place, unsigned long long flags) {
    *line = line_of_device(place->location.id);
    return take(*line, bytes) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemMap(CUdeviceptr start, size_t bytes, size_t offset, CUmemGenericAllocationHandle line, unsigned long long flags) {
    remember((void *)start, bytes, line);
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t bytes) {
    forget((char *)start, bytes);
    return CUDA_SUCCESS;
}

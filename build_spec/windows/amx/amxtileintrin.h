/* GCC 12.2 passes a tile's stride as a long. On Windows that has 32 bits, and an address cannot
   be made of such a register. These are the two instructions that ggml uses, with 64 bits. */
#include_next <amxtileintrin.h>

#undef _tile_loadd
#undef _tile_stored

#define PANNIER_MOVE_TILE(instruction, rows, stride) \
    __asm__ volatile(instruction : : "r"((const void *)(rows)), "r"((long long)(stride)) : "memory")
/* A second step, so that a tile which is named by a macro becomes its number. */
#define PANNIER_TILE(number) "%%tmm" #number

#define _tile_loadd(tile, rows, stride) \
    PANNIER_MOVE_TILE("tileloadd (%0,%1,1), " PANNIER_TILE(tile), rows, stride)
#define _tile_stored(tile, rows, stride) \
    PANNIER_MOVE_TILE("tilestored " PANNIER_TILE(tile) ", (%0,%1,1)", rows, stride)

// Lists the tokens whose logits reach a threshold, more quickly than numpy can.

#include <cstddef>
#include <cstdint>

#include "llama.h"

#if defined(__x86_64__) || defined(_M_X64)
#include <emmintrin.h>
#define HAS_SSE2
#endif

#ifdef _WIN32
#define EXPORTED extern "C" __declspec(dllexport)
#else
#define EXPORTED extern "C"
#endif

#ifdef _MSC_VER
#include <intrin.h>
#endif

// std::countr_zero would need C++20, and the engine asks only for C++17.
static size_t lowest_set_bit(uint64_t bits) {
#ifdef _MSC_VER
    unsigned long place;
    _BitScanForward64(&place, bits);
    return place;
#else
    return __builtin_ctzll(bits);
#endif
}

// One branch serves this many logits. Most of the time goes to branches that were mispredicted.
constexpr size_t GROUP = 64;

// A bit for each logit that is not below the threshold, which includes NaN.
static uint64_t reaching(const float * logits, size_t count, float threshold) {
    uint64_t bits = 0;
#ifdef HAS_SSE2
    if (count == GROUP) {
        for (size_t at = 0; at < GROUP; at += 16) {
            const auto four = [&](size_t first) {
                const __m128 values = _mm_loadu_ps(logits + at + first);
                return _mm_castps_si128(_mm_cmpnlt_ps(values, _mm_set1_ps(threshold)));
            };
            const __m128i bytes = _mm_packs_epi16(
                _mm_packs_epi32(four(0), four(4)), _mm_packs_epi32(four(8), four(12)));
            bits |= uint64_t(_mm_movemask_epi8(bytes)) << at;
        }
        return bits;
    }
#endif
    for (size_t at = 0; at < count; at++) {
        bits |= uint64_t(!(logits[at] < threshold)) << at;
    }
    return bits;
}

// Returns how many rows it has written, in the tokens' order. There must be room for all.
EXPORTED size_t pannier_list_tokens(
    const float * logits, size_t size, float threshold, llama_token_data * rows) {
    size_t listed = 0;
    for (size_t start = 0; start < size; start += GROUP) {
        const size_t count = size - start < GROUP ? size - start : GROUP;
        for (uint64_t bits = reaching(logits + start, count, threshold); bits; bits &= bits - 1) {
            const size_t token = start + lowest_set_bit(bits);
            rows[listed++] = {llama_token(token), logits[token], 0.0f};
        }
    }
    return listed;
}

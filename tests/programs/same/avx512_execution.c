// EVEX code runs, and mask registers survive a gather's logging.
// needs: avx512f
// flags: -mavx512f
#include "check.h"

#include <immintrin.h>

int table[16] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 0};

int main(void) {
    __m512i indices = _mm512_loadu_si512(table);
    __m512i gathered = _mm512_mask_i32gather_epi32(indices, 0x5555, indices, table, 4);
    CHECK(_mm512_reduce_add_epi32(gathered) == 112);
}

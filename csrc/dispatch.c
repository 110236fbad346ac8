/* Choosing kernels that the processor can run. */
#include "simd.h"

extern const hmmseg_kernels hmmseg_scalar_kernels, hmmseg_baseline_kernels, hmmseg_avx2_kernels,
    hmmseg_avx512_kernels;

const hmmseg_kernels *hmmseg_kernels_for(hmmseg_isa isa) {
    const hmmseg_kernels *const built[] = {&hmmseg_scalar_kernels, &hmmseg_baseline_kernels,
                                           &hmmseg_avx2_kernels, &hmmseg_avx512_kernels};
    if ((unsigned)isa > HMMSEG_AVX512) return NULL;
    return built[isa]->name && cpu_supports(isa) ? built[isa] : NULL;
}

#define ISA 0
#define KERNELS hmmseg_scalar_kernels
#if defined(__x86_64__) || defined(__aarch64__)
#undef HMMSEG_QUICK_BUILD
#define HMMSEG_QUICK_BUILD /* these processors all have vectors, so this runs only on request */
#endif
#include "kernels.h"

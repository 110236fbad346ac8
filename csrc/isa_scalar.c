/* Where the compiler has vectors, these kernels are only a check on the others. */
#ifndef HMMSEG_QUICK_BUILD
#define HMMSEG_QUICK_BUILD
#endif
#define ISA 0
#define KERNELS hmmseg_scalar_kernels
#include "kernels.h"

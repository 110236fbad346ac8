#define ISA 3
#define KERNELS hmmseg_avx512_kernels
#include "kernels.h"

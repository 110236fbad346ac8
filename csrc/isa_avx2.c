#define ISA 2
#define KERNELS hmmseg_avx2_kernels
#include "kernels.h"

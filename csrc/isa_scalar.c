#define ISA 0
#define KERNELS hmmseg_scalar_kernels
#include "kernels.h"

#define ISA 1
#define KERNELS hmmseg_baseline_kernels
#include "kernels.h"

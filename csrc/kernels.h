/* The one kernel source. Each isa_*.c defines ISA and KERNELS and includes it. */
#include "watch.h"
#include "simd.h"

#ifdef WIDTH
#include "arena.h"
#include "chain.h"

/* Each of these builds on those before it. */
#include "vecmath.h"
#include "run.h"
#include "tiles.h"
#include "plan.h"
#include "transfer.h"
#include "families.h"
#include "source.h"
#include "transition.h"
#include "leaders.h"
#include "speculate.h"
#include "max_step.h"
#include "pointers.h"
#include "backtrack.h"
#include "max_plus.h"
#include "sum_step.h"
#include "posterior.h"
#include "gains.h"
#include "moments.h"
#include "statistics.h"
#include "forward.h"
#include "backward.h"
#include "sum_product.h"
#include "nodes.h"
#include "barriers.h"
END_TARGET

const hmmseg_kernels KERNELS = {ISA_NAME,    work_bytes, sum_product, max_plus,
                                nodes_bytes, find_nodes, scan_bytes,  scan};
#else
const hmmseg_kernels KERNELS = {0};
#endif

/* Decode rows of observations, given NativeModel(...).address. It needs the header but no library.
 */
#include <stdlib.h>

#include "hmmseg.h"

/* Returns the number of rows decoded before any failure. */
size_t decode_rows(const hmmseg_model *model, const double *rows, size_t n_rows, size_t n,
                   int32_t *paths) {
    size_t i = 0;
    void *work = model->version >= 1 ? malloc(model->work_bytes(model, n)) : NULL;
    while (work && i < n_rows &&
           model->viterbi(model, rows + i * n, n, paths + i * n, work) == HMMSEG_POSSIBLE)
        i++;
    free(work);
    return i;
}

/* Sampling from rows of probabilities. */
#include "hmmseg.h"

void hmmseg_draw(size_t length, size_t n_outcomes, const double *cumulative, const int32_t *rows,
                 const double *uniforms, int32_t *draws) {
    size_t draw = 0;
    for (size_t t = 0; t < length; t++) {
        const double *row = cumulative + (rows[t] < 0 ? draw : (size_t)rows[t]) * n_outcomes;
        /* A binary search without branches, since the outcome is random by design. */
        draw = 0;
        for (size_t left = n_outcomes; left > 1; left -= left / 2)
            draw += (size_t)(row[draw + left / 2 - 1] <= uniforms[t]) * (left / 2);
        draws[t] = (int32_t)draw;
    }
}

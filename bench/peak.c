/* Multiply-adds that wait neither for memory nor for one another. */
#ifdef __AVX512F__
#define WIDTH 8
#else
#define WIDTH 4
#endif
#define CHAINS 12

typedef double vec __attribute__((vector_size(8 * WIDTH)));

/* Returns how many it has done. */
double multiply_add(long rounds, double factor) {
    vec sums[CHAINS], total = {0};
    for (int i = 0; i < CHAINS; i++) sums[i] = total + i * factor;
    for (long round = 0; round < rounds; round++)
        for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    for (int i = 0; i < CHAINS; i++) total += sums[i];
    volatile vec kept = total;
    (void)kept;
    return (double)rounds * CHAINS * WIDTH;
}

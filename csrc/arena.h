/* Carving a caller's memory into aligned arrays. Over NULL, an arena only adds up their sizes. */
#ifndef HMMSEG_ARENA_H
#define HMMSEG_ARENA_H

#include <stddef.h>
#include <stdint.h>

#define CACHE_LINE 64

typedef struct {
    char *memory;
    size_t used;
} arena;

static inline size_t round_up(size_t n, size_t multiple) {
    return (n + multiple - 1) / multiple * multiple;
}

static inline arena arena_over(void *memory) {
    return (arena){memory, CACHE_LINE - (uintptr_t)memory % CACHE_LINE};
}

static inline void *carve(arena *from, size_t count, size_t item_bytes) {
    size_t at = from->used;
    from->used += round_up(count * item_bytes, CACHE_LINE);
    return from->memory ? from->memory + at : NULL;
}

#endif

/* Carving a caller's memory into aligned arrays. Over NULL, an arena only adds up their sizes. */
#ifndef HMMSEG_ARENA_H
#define HMMSEG_ARENA_H

#include <stddef.h>
#include <stdint.h>

#define CACHE_LINE 64

/* AddressSanitizer sees an arena as one array, unless it is told of a gap after each part. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define GAP_BYTES CACHE_LINE
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION ASAN_POISON_MEMORY_REGION
#define GAP_BYTES 0
#endif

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
    size_t at = from->used, bytes = count * item_bytes;
    from->used += round_up(bytes, CACHE_LINE) + GAP_BYTES;
    if (!from->memory) return NULL;
    ASAN_POISON_MEMORY_REGION(from->memory + at + bytes, from->used - at - bytes);
    return from->memory + at;
}

static inline void release(const arena *from) {
    ASAN_UNPOISON_MEMORY_REGION(from->memory, from->used);
}

#endif

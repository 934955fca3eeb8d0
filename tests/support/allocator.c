/* A sanitizer allocates while it starts, so this file is built without one. */
#include "support/allocator.h"

#include <sm86train/status.h>

#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BUCKETS = 1 << 12,
    MOST_BLOCKS = 1 << 20,
    ORIGIN_FRAMES = 7,
    PRINTED_FRAMES = 14
};

/* The allocators beneath. A sanitizer's is NULL in a build that has none. */
#define BENEATH(type, name, parameters)                                                            \
    type libc_##name parameters __asm__("__libc_" #name);                                          \
    __attribute__((weak)) type sanitizer_##name parameters __asm__("__interceptor_" #name)
/* NOLINTBEGIN(bugprone-macro-parentheses) */
BENEATH(void *, malloc, (size_t bytes));
BENEATH(void *, calloc, (size_t count, size_t bytes));
BENEATH(void *, realloc, (void *block, size_t bytes));
BENEATH(void *, memalign, (size_t alignment, size_t bytes));
BENEATH(void, free, (void *block));
/* NOLINTEND(bugprone-macro-parentheses) */
#define PASS_ON(name, ...) (sanitizer_##name ? sanitizer_##name : libc_##name)(__VA_ARGS__)

/* LeakSanitizer excuses what the loader allocates, but this file hides who called. */
SM86T_API const char *leaks_excused(void) __asm__("__lsan_default_suppressions");

const char *leaks_excused(void)
{
    return "leak:_dl_map_object_deps\n";
}

struct block {
    void *address;
    size_t bytes;
    enum owner owner;
    bool is_new; /* and not an older one that was resized */
    struct block *next;
};

static atomic_bool is_watching;
static atomic_flag is_busy = ATOMIC_FLAG_INIT; /* guards all that follows */
static struct allocator_watch watch;
static struct allocator_counts counts[OWNERS];
static uintptr_t emulator_start, emulator_end;
static struct block blocks[MOST_BLOCKS], *buckets[BUCKETS], *spare;
static size_t blocks_used;
static void *failure_frames[PRINTED_FRAMES];
static int failure_frame_count;

static void enter(void)
{
    while (atomic_flag_test_and_set(&is_busy))
        sched_yield();
}

static void leave(void)
{
    atomic_flag_clear(&is_busy);
}

static uint32_t hash_of_callers(void)
{
    void *frames[ORIGIN_FRAMES];
    uint64_t hash = 0;
    for (int at = backtrace(frames, ORIGIN_FRAMES); at-- > 0;)
        hash = (hash ^ (uintptr_t)frames[at]) * 0x9e3779b97f4a7c15U;
    return (uint32_t)(hash >> 32);
}

static enum owner owner_of(const void *caller)
{
    uintptr_t address = (uintptr_t)caller;
    return address >= emulator_start && address < emulator_end ? OWNER_EMULATOR : OWNER_HOST;
}

static bool is_refused(enum owner owner)
{
    if (!is_watching)
        return false;
    enter();
    int64_t number = ++counts[owner].made;
    bool is_chosen = owner == watch.owner;
    bool refused = is_chosen && watch.failing &&
                   (watch.lasts ? number >= watch.failing : number == watch.failing);
    if (is_chosen && number < watch.most_origins)
        watch.origins[number] = hash_of_callers();
    if (refused && number == watch.failing)
        failure_frame_count = backtrace(failure_frames, PRINTED_FRAMES);
    leave();
    if (refused)
        errno = ENOMEM;
    return refused;
}

static struct block **bucket_of(const void *address)
{
    return &buckets[(uintptr_t)address / sizeof(max_align_t) % BUCKETS];
}

static void count_block(const struct block *block, int sign)
{
    counts[block->owner].live_blocks += sign * block->is_new;
    counts[block->owner].live_bytes += sign * (int64_t)block->bytes;
}

static void *note(struct block made)
{
    if (!made.address || !is_watching)
        return made.address;
    enter();
    if (!spare && blocks_used == MOST_BLOCKS)
        abort();
    struct block *block = spare ? spare : &blocks[blocks_used++];
    spare = spare ? spare->next : NULL;
    *block = made;
    block->next = *bucket_of(made.address);
    *bucket_of(made.address) = block;
    count_block(block, 1);
    leave();
    return made.address;
}

/* Gives what was known of it, which is nothing if it is older than the watch. */
static struct block forget(const void *address)
{
    struct block known = {0};
    if (!address || !is_watching)
        return known;
    enter();
    struct block **link = bucket_of(address);
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    if (*link) {
        known = **link;
        count_block(&known, -1);
        (*link)->next = spare;
        spare = *link;
        *link = known.next;
    }
    leave();
    return known;
}

#define NOTE_NEW(address, bytes) note((struct block){address, bytes, CALLER, true})
#define CALLER owner_of(__builtin_return_address(0))

SM86T_API void *malloc(size_t size)
{
    return is_refused(CALLER) ? NULL : NOTE_NEW(PASS_ON(malloc, size), size);
}

SM86T_API void *calloc(size_t nmemb, size_t size)
{
    return is_refused(CALLER) ? NULL : NOTE_NEW(PASS_ON(calloc, nmemb, size), nmemb * size);
}

SM86T_API int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    void *block = is_refused(CALLER) ? NULL : PASS_ON(memalign, alignment, size);
    if (block)
        *memptr = NOTE_NEW(block, size);
    return block ? 0 : ENOMEM;
}

SM86T_API void *realloc(void *ptr, size_t size)
{
    if (is_refused(CALLER))
        return NULL;
    struct block old = forget(ptr);
    void *block = PASS_ON(realloc, ptr, size);
    if (!block && size)
        note(old);
    return note((struct block){block, size, CALLER, !ptr || old.is_new});
}

SM86T_API void free(void *ptr)
{
    forget(ptr);
    PASS_ON(free, ptr);
}

static int find_emulator(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    (void)context;
    for (int at = 0; strstr(library->dlpi_name, "libsm86emu.so") && at < library->dlpi_phnum;
         at++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[at];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            emulator_start = library->dlpi_addr + segment->p_vaddr;
            emulator_end = emulator_start + segment->p_memsz;
        }
    }
    return 0;
}

void allocator_start(struct allocator_watch wanted)
{
    is_watching = false;
    dl_iterate_phdr(find_emulator, NULL);
    hash_of_callers(); /* the first loads the unwinder, which allocates */
    enter();
    watch = wanted;
    memset(counts, 0, sizeof counts);
    memset(buckets, 0, sizeof buckets);
    spare = NULL;
    blocks_used = 0;
    failure_frame_count = 0;
    leave();
    is_watching = true;
}

struct allocator_counts allocator_counts(enum owner owner)
{
    enter();
    struct allocator_counts copy = counts[owner];
    leave();
    return copy;
}

void allocator_stop(void)
{
    is_watching = false;
}

void allocator_print_failure(void)
{
    backtrace_symbols_fd(failure_frames, failure_frame_count, STDERR_FILENO);
}

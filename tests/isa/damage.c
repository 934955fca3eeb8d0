/* Truncates and corrupts a cubin, and uses whatever the reader accepts as a loader would. */
#include "isa/damage.h"

#include "isa/cubin.h"
#include "support/test.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void assert_inside(const void *start, size_t bytes, const uint8_t *image, size_t size)
{
    uintptr_t offset = (uintptr_t)start - (uintptr_t)image;
    assert_true(offset <= size && bytes <= size - offset);
}

static void use_kernel(const struct cubin *cubin, const struct cubin_kernel *kernel)
{
    assert_int_equal(cubin->sections[kernel->section].kind, CUBIN_CODE);
    for (int bank = 0; bank < CUBIN_CONSTANT_BANKS; bank++)
        assert_true(kernel->constant_banks[bank] < cubin->section_count);
    for (size_t i = 0; i < kernel->parameter_count; i++)
        assert_true((uint64_t)kernel->parameter_base + kernel->parameters[i].offset +
                        kernel->parameters[i].size <=
                    cubin->sections[kernel->constant_banks[0]].size);
}

static void use_relocation(const struct cubin *cubin, const struct cubin_relocation *relocation)
{
    const struct cubin_section *section = &cubin->sections[relocation->section];
    assert_true(relocation->symbol < cubin->symbol_count);
    /* cmocka's blocks have guards, which it checks as it frees them. */
    uint8_t *copy = test_malloc(section->size);
    memcpy(copy, section->bytes, section->size);
    cubin_relocate(relocation, UINT64_MAX, copy);
    test_free(copy);
}

static void use_cubin(const struct cubin *cubin, const uint8_t *image, size_t size)
{
    for (size_t i = 0; i < cubin->section_count; i++) {
        const struct cubin_section *section = &cubin->sections[i];
        assert_inside(section->name, strlen(section->name) + 1, image, size);
        assert_true(section->owner < cubin->section_count);
        if (section->bytes)
            assert_inside(section->bytes, section->size, image, size);
    }
    for (size_t i = 0; i < cubin->symbol_count; i++) {
        assert_inside(cubin->symbols[i].name, strlen(cubin->symbols[i].name) + 1, image, size);
        assert_true(cubin->symbols[i].section < cubin->section_count);
    }
    for (size_t i = 0; i < cubin->kernel_count; i++)
        use_kernel(cubin, &cubin->kernels[i]);
    for (size_t i = 0; i < cubin->relocation_count; i++)
        use_relocation(cubin, &cubin->relocations[i]);
}

enum {
    TABLE_BYTES = 1024
};

/* Sets a few numbers of 1 to 8 bytes to zero, all ones, a small value or a random one. */
static void corrupt(uint8_t *image, size_t size, uint64_t *seed)
{
    for (int64_t left = random_between(seed, 1, 4); left > 0; left--) {
        size_t bytes = (size_t)1 << random_between(seed, 0, 3);
        /* Most of an image is code, so every other change goes to its end, where the tables are. */
        size_t first = left % 2 && size > TABLE_BYTES ? size - TABLE_BYTES : 0;
        size_t offset =
            random_between(seed, (int64_t)(first / bytes), (int64_t)(size / bytes) - 1) * bytes;
        uint64_t values[] = {0, UINT64_MAX, random_between(seed, 1, 64), random_bits(seed)};
        memcpy(image + offset, &values[random_between(seed, 0, COUNT_OF(values) - 1)], bytes);
    }
}

void assert_reader_survives_damage(const void *image, size_t size, int corruptions)
{
    size_t page = sysconf(_SC_PAGESIZE);
    size_t room = (size + page - 1) / page * page;
    uint8_t *pages =
        mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(pages != MAP_FAILED);
    assert_int_equal(mprotect(pages + room, page, PROT_NONE), 0);
    struct cubin cubin;
    for (size_t kept = 0; kept < size; kept++) {
        uint8_t *copy = memcpy(pages + room - kept, image, kept);
        assert_refused(cubin_read(&cubin, copy, kept), SM86T_ERROR_FORMAT, "damaged");
    }
    uint64_t seed = size;
    int refused = 0;
    for (int i = 0; i < corruptions; i++) {
        uint8_t *copy = memcpy(pages + room - size, image, size);
        corrupt(copy, size, &seed);
        sm86t_status status = cubin_read(&cubin, copy, size);
        if (status == SM86T_OK)
            use_cubin(&cubin, copy, size);
        else
            assert_int_equal(status, SM86T_ERROR_FORMAT);
        refused += status != SM86T_OK;
        cubin_free(&cubin);
    }
    assert_in_range(refused, corruptions / 20, corruptions - 1);
    munmap(pages, room + page);
}

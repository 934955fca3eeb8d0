/* The distances that our back end leaves from a write to a read, against two outside sources: the
 * least that ptxas leaves in kernels made to be tight, and NVIDIA's tables as Mesa's NAK has them.
 */
#include "isa/catalogue.h"
#include "isa/published.h"
#include "isa/tools.h"
#include "support/test.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    REGISTER_FILES = ISA_KIND_CONVERGENCE_BARRIER + 1
};

static const char *const class_names[ISA_CLASS_COUNT] = {
    "ALU",  "FMA",     "wide", "half", "CS2R",   "tensor", "uniform",
    "ULDC", "control", "XU",   "FP64", "global", "shared",
};
static const char *const storage_names[STORAGES] = {"register", "predicate", "guard"};

/* clang-format off */
#define MMA_BF16 "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
#define MMA_TF32 "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "

/* A probe is a producer, which leaves x (with the pair w) or p, and then one consumer of it. */
static const char *const value_producers[] = {
    "lop3.b32 x, a, b, c, 0x6a;",
    "fma.rn.f32 x, a, b, c;",
    "mul.hi.u32 x, a, b;",
    "mul.wide.u32 w, a, b; mov.b64 {y, x}, w; st.volatile.global.u32 [at + 56], y;",
    "fma.rn.f16x2 x, a, b, c;",
    "mov.u64 w, %clock64; mov.b64 {y, x}, w;",
    (MMA_BF16 "{y, x, u, v}, {a, b, c, d}, {a, b}, {a, b, c, d};"),
    (MMA_TF32 "{y, x, u, v}, {a, b, c, d}, {a, b}, {a, b, c, d};"),
};
static const char *const value_consumers[] = {
    "prmt.b32 r, x, e, f;",
    "fma.rn.f32 r, x, e, f;",
    "mul.hi.u32 r, x, e;",
    "mad.lo.cc.u32 g, e, f, y; madc.hi.u32 r, e, f, x;",
    "fma.rn.f16x2 r, x, e, f;",
    (MMA_BF16 "{r, e, f, g}, {h, e, f, g}, {y, x}, {h, e, f, g};"),
    "popc.b32 r, x; st.volatile.global.u32 [at + 60], x;", /* so that x is not overwritten */
    "st.volatile.global.u32 [at], x;",
    "st.volatile.shared.u32 [e], x;",
};
static const char *const predicate_consumers[] = {
    "selp.u32 r, e, f, p;",
    "@p lop3.b32 r, e, f, g, 0x6a;",
    "@p fma.rn.f32 r, e, f, g;",
    "@p mul.hi.u32 r, e, f;",
    "@p bra past; add.f16x2 r, e, f; st.volatile.global.u32 [at], r; past:",
    "@p popc.b32 r, e;",
    "@p st.volatile.global.u32 [at], e;",
    "@p st.volatile.shared.u32 [e], f;",
    "@p exit;",
    "vote.sync.ballot.b32 r, p, -1;",
    "add.cc.u32 y, a, b; madc.lo.u32 r, e, f, g;",
    "add.cc.u32 y, a, b; madc.lo.cc.u32 r, h, e, 0; madc.hi.u32 x, h, e, 0; xor.b32 r, r, x;",
};

/* The inputs of the producer come last, so that nothing else is left to fill the gap. */
static const char from_global[] =
    "ld.param.u64 at, [data]; mov.u32 r, %tid.x; mad.wide.u32 at, r, 64, at;"
    "ld.volatile.global.v4.u32 {h, e, f, g}, [at + 16];"
    "ld.volatile.global.v2.u32 {y, r}, [at + 32];"
    "ld.volatile.global.v4.u32 {a, b, c, d}, [at];";

/* ptxas makes the ULDC itself, as early as it can, so these consumers come right after an exit. */
static const char past_an_exit[] =
    "mov.u32 r, %tid.x; ld.volatile.shared.u64 at, [r]; ld.volatile.shared.u32 r, [r];"
    "setp.eq.u32 p, r, 0; @p exit;";
static const char *const constant_consumers[] = {
    "ld.param.s8 x, [first]; xor.b32 r, r, x;",
    "ld.param.s8 x, [first]; mul.lo.u32 r, r, x;",
    "ld.param.u32 x, [first]; ld.volatile.shared.u32 r, [x];",
    "", /* the closing store needs its descriptor */
};
/* clang-format on */

static void write_probe(struct buffer *ptx, const char *inputs, const char *producer,
                        const char *consumer)
{
    buffer_printf(
        ptx,
        ".visible .entry probe_%zu(.param .u64 data, .param .u32 first) {\n"
        ".reg .b32 a, b, c, d, e, f, g, h, r, u, v, x, y; .reg .b64 at, w; .reg .pred p;\n"
        "%s\n%s\n%s\n"
        "st.volatile.global.u32 [at + 48], r; ret; }\n",
        ptx->size, inputs, producer, consumer);
}

static void write_probes(const char *path)
{
    struct buffer ptx = {0};
    buffer_printf(&ptx, ".version 7.1\n.target sm_86\n.address_size 64\n");
    for (size_t i = 0; i < COUNT_OF(value_producers); i++) {
        for (size_t k = 0; k < COUNT_OF(value_consumers); k++)
            write_probe(&ptx, from_global, value_producers[i], value_consumers[k]);
    }
    for (size_t k = 0; k < COUNT_OF(predicate_consumers); k++)
        write_probe(&ptx, from_global, "setp.lt.u32 p, a, b;", predicate_consumers[k]);
    for (size_t k = 0; k < COUNT_OF(constant_consumers); k++)
        write_probe(&ptx, past_an_exit, "", constant_consumers[k]);
    write_whole_file(path, ptx.data, ptx.size);
    buffer_free(&ptx);
}

/* The last write of a register. It is `known` only if a stall count has to cover it. */
struct write {
    bool known;
    enum isa_class class;
    int cycle;
};

static void note_read(struct distances *seen, const struct isa_instruction *reader,
                      const struct isa_access *access, const struct write *writes, int cycle)
{
    for (int i = access->first; i < access->first + access->count; i++) {
        if (!writes[i].known)
            continue;
        int *least =
            &seen->least[storage_of(reader, access)][writes[i].class][isa_class_of(reader)];
        if (!*least || cycle - writes[i].cycle < *least)
            *least = cycle - writes[i].cycle;
    }
}

/* Anything that might show a shorter distance than the rule is left out: a guarded write, which may
 * not reach the reader; the low word of a wide product; and the shorter matrix products. */
static void note_write(const struct isa_instruction *writer, const struct isa_access *access,
                       struct write *writes, int cycle)
{
    enum isa_class class = isa_class_of(writer);
    const struct isa_modifiers *modifiers = &writer->modifiers;
    bool is_long =
        modifiers->shape == ISA_SHAPE_16X8X16 ||
        (modifiers->shape == ISA_SHAPE_16X8X8 && modifiers->source_type == ISA_TYPE_TF32);
    bool known = !isa_has_variable_latency(class) && class != ISA_CLASS_CONTROL &&
                 writer->guard.index == ISA_PT &&
                 (class != ISA_CLASS_TENSOR || (writer->opcode == ISA_HMMA && is_long));
    for (int i = 0; i < access->count; i++) {
        bool is_low_word = class == ISA_CLASS_WIDE && i + 1 < access->count;
        writes[access->first + i] = (struct write){known && !is_low_word, class, cycle};
    }
}

/* Follows the path that takes no branch. */
static void mine_kernel(struct distances *seen, const struct cubin_kernel *kernel)
{
    struct write writes[REGISTER_FILES][ISA_RZ] = {0};
    int cycle = 0;
    for (size_t offset = 0; offset < kernel->code_bytes; offset += ISA_INSTRUCTION_BYTES) {
        struct isa_instruction instruction = instruction_at(kernel->code, offset, NULL);
        struct isa_access accesses[ISA_MOST_ACCESSES];
        int count = isa_list_accesses(&instruction, accesses);
        for (int i = 0; i < count; i++) {
            if (!accesses[i].written)
                note_read(seen, &instruction, &accesses[i], writes[accesses[i].kind], cycle);
        }
        for (int i = 0; i < count; i++) {
            if (accesses[i].written)
                note_write(&instruction, &accesses[i], writes[accesses[i].kind], cycle);
        }
        cycle += instruction.control.stall;
        bool leaves = instruction.opcode == ISA_BRA || instruction.opcode == ISA_EXIT;
        if (leaves && instruction.guard.index == ISA_PT)
            memset(writes, 0, sizeof writes);
    }
}

static void mine_image(const void *image, size_t size, void *seen)
{
    struct cubin cubin;
    assert_ok(cubin_read(&cubin, image, size));
    for (size_t i = 0; i < cubin.kernel_count; i++)
        mine_kernel(seen, &cubin.kernels[i]);
    cubin_free(&cubin);
}

static const struct distances *mined_from_ptxas(void)
{
    static struct distances mined;
    static bool done;
    if (done)
        return &mined;
    char stem[PATH_MAX];
    snprintf(stem, sizeof stem, "%s/probes.ptx", scratch_folder());
    write_probes(stem);
    *strrchr(stem, '.') = '\0';
    compile_ptx(stem);
    for (int abi = 7; abi <= 8; abi++) {
        struct cubin_file file;
        cubin_file_read(&file, "%s.%d.cubin", stem, abi);
        mine_image(file.image, file.size, &mined);
        cubin_file_free(&file);
    }
    done = true;
    return &mined;
}

/* Counts the pairs where `ours` has less than either source, or a source has no figure: among all
 * that are published if `ours` is `complete`, and otherwise among those that it has. */
static int count_short(const struct distances *ours, bool complete)
{
    const struct distances *mined = mined_from_ptxas();
    int faults = 0;
    for (int cell = 0; cell < STORAGES * ISA_CLASS_COUNT * ISA_CLASS_COUNT; cell++) {
        int storage = cell / (ISA_CLASS_COUNT * ISA_CLASS_COUNT);
        int writer = cell / ISA_CLASS_COUNT % ISA_CLASS_COUNT;
        int reader = cell % ISA_CLASS_COUNT;
        int in_print = published.least[storage][writer][reader];
        int by_ptxas = mined->least[storage][writer][reader];
        int left = ours->least[storage][writer][reader];
        if (complete ? !in_print : !left)
            continue;
        bool is_short = left < in_print || left < by_ptxas || !in_print || !by_ptxas;
        if (is_short || (complete && by_ptxas != in_print))
            print_message("%s from %s to %s: published %d, ptxas %d, ours %d%s\n",
                          storage_names[storage], class_names[writer], class_names[reader],
                          in_print, by_ptxas, left, is_short ? ": FAULT" : "");
        faults += is_short;
    }
    return faults;
}

static void the_table_holds_the_larger_figure(void **state)
{
    (void)state;
    struct distances table;
    for (int storage = 0; storage < STORAGES; storage++) {
        for (int writer = 0; writer < ISA_CLASS_COUNT; writer++) {
            for (int reader = 0; reader < ISA_CLASS_COUNT; reader++)
                table.least[storage][writer][reader] =
                    sm86_read_after_write(writer, reader, storage);
        }
    }
    assert_int_equal(count_short(&table, true), 0);
}

static void our_kernels_leave_the_larger_figure(void **state)
{
    (void)state;
    struct distances left = {0};
    visit_catalogue(1, mine_image, &left);
    assert_int_not_equal(left.least[SM86_REGISTER][ISA_CLASS_TENSOR][ISA_CLASS_TENSOR], 0);
    assert_int_equal(count_short(&left, false), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_holds_the_larger_figure),
        cmocka_unit_test(our_kernels_leave_the_larger_figure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

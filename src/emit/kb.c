/* The builder's life, its checks, and a kernel's declarations, constants and ids. */
#include "emit/builder.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MOST_THREADS = 1024,
    MOST_THREADS_ALONG_Z = 64,
    MOST_PARAMETER_BYTES = 4096
};

static bool is_name(const char *name)
{
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return name && strspn(name, LETTERS) > 0 && !name[strspn(name, LETTERS "0123456789_-")];
#undef LETTERS
}

sm86t_status kb_create(struct kb **out, const char *name)
{
    *out = NULL;
    if (!is_name(name))
        return failure(SM86T_ERROR_INVALID,
                       "the kernel name \"%s\" must be a letter, then letters, digits, '_' or '-'",
                       name ? name : "");
    struct kb *b = MEMORY_NEW(struct kb, 1);
    if (!b)
        return failure_out_of_memory();
    b->name = memory_duplicate_string(name);
    if (!b->name || ir_init(&b->ir, (uint32_t[3]){0}) != SM86T_OK) {
        kb_free(b);
        return failure_out_of_memory();
    }
    *out = b;
    return SM86T_OK;
}

void kb_free(struct kb *b)
{
    if (!b)
        return;
    for (int i = 0; i < b->frame_count; i++)
        memory_free(b->frames[i].saved);
    for (size_t i = 0; i < b->parameter_count; i++)
        memory_free((char *)b->parameters[i].name);
    ir_free(&b->ir);
    memory_free(b->parameters);
    memory_free(b->variables);
    memory_free(b->name);
    memory_free(b);
}

void kb_fail(struct kb *b, const char *format, ...)
{
    if (!builder_ok(b))
        return;
    va_list values;
    va_start(values, format);
    (void)vsnprintf(b->message, sizeof b->message, format, values);
    va_end(values);
    b->status = SM86T_ERROR_EMIT;
}

void builder_out_of_memory(struct kb *b)
{
    if (builder_ok(b))
        b->status = SM86T_ERROR_OUT_OF_MEMORY;
}

bool builder_require(struct kb *b, const char *call, bool holds, const char *rule)
{
    if (!holds)
        kb_fail(b, "%s: %s", call, rule);
    return holds && builder_ok(b);
}

bool builder_check(struct kb *b, const char *call, kb_val x, unsigned types)
{
    if (!builder_require(b, call, x.id != 0 && x.id < b->ir.count, "an operand is missing") ||
        !builder_require(b, call, ir_in_scope(&b->ir, x.id),
                         "an operand was made in an if or a loop that has ended; use a variable"))
        return false;
    if (!(types & 1U << kb_type_of(b, x)))
        kb_fail(b, "%s: an operand cannot be %s here", call, ir_type_names[kb_type_of(b, x)]);
    return builder_ok(b);
}

bool builder_check_pair(struct kb *b, const char *call, kb_val x, kb_val y, unsigned types)
{
    if (!builder_check(b, call, x, types) || !builder_check(b, call, y, types))
        return false;
    if (kb_type_of(b, x) != kb_type_of(b, y))
        kb_fail(b, "%s: the operands are %s and %s, but must have one type", call,
                ir_type_names[kb_type_of(b, x)], ir_type_names[kb_type_of(b, y)]);
    return builder_ok(b);
}

enum kb_type kb_type_of(struct kb *b, kb_val x)
{
    return x.id && x.id < b->ir.count ? b->ir.nodes[x.id].type : KB_I32;
}

kb_val builder_add(struct kb *b, struct ir_node node)
{
    if (!builder_ok(b))
        return KB_NONE;
    kb_val added = {ir_add(&b->ir, node)};
    if (b->ir.out_of_memory)
        builder_out_of_memory(b);
    return builder_ok(b) ? added : KB_NONE;
}

kb_val builder_constant(struct kb *b, enum kb_type type, uint64_t bits)
{
    return builder_add(b, (struct ir_node){IR_CONSTANT, type, .value = bits & ir_type_mask(type)});
}

kb_val builder_like(struct kb *b, kb_val x, int64_t value)
{
    enum kb_type type = kb_type_of(b, x);
    if (type == KB_I32 && (value < INT32_MIN || value > UINT32_MAX))
        kb_fail(b, "the constant %lld does not fit the I32 that it goes with", (long long)value);
    return type == KB_F32 ? kb_f32(b, (float)value) : builder_constant(b, type, value);
}

void kb_block_size(struct kb *b, int x, int y, int z)
{
    if (x < 1 || y < 1 || z < 1 || z > MOST_THREADS_ALONG_Z || (int64_t)x * y > MOST_THREADS / z)
        kb_fail(b, "kb_block_size: %d x %d x %d is not 1 to %d threads, at most %d along z", x, y,
                z, MOST_THREADS, MOST_THREADS_ALONG_Z);
    if (!builder_require(b, __func__, b->ir.block[0] == 0, "it was set already"))
        return;
    b->ir.block[KB_X] = x;
    b->ir.block[KB_Y] = y;
    b->ir.block[KB_Z] = z;
}

void kb_blocks_per_sm(struct kb *b, int blocks)
{
    if (builder_require(b, __func__, blocks > 0, "the count must be positive"))
        b->blocks_per_sm = blocks;
}

static kb_val parameter(struct kb *b, const char *name, enum program_parameter_kind kind,
                        enum kb_type type)
{
    uint32_t bytes = ir_type_bits(type) / 8;
    uint32_t offset = round_up(b->parameter_bytes, bytes);
    if (!builder_require(b, "kb_param", name && *name, "a parameter needs a name") ||
        !builder_require(b, "kb_param", offset + bytes <= MOST_PARAMETER_BYTES,
                         "the parameters take more than 4096 bytes"))
        return KB_NONE;
    char *copy = memory_duplicate_string(name);
    if (!copy || !MEMORY_RESERVE(b->parameters, b->parameter_capacity, b->parameter_count + 1)) {
        memory_free(copy);
        builder_out_of_memory(b);
        return KB_NONE;
    }
    size_t ordinal = b->parameter_count++;
    b->parameters[ordinal] =
        (struct program_parameter){copy, kind, bytes, PROGRAM_PARAMETER_BASE + offset};
    b->parameter_bytes = offset + bytes;
    return builder_add(b, (struct ir_node){IR_PARAMETER, type, .value = ordinal});
}

kb_val kb_param_ptr(struct kb *b, const char *name)
{
    return parameter(b, name, PROGRAM_POINTER, KB_I64);
}

kb_val kb_param_u32(struct kb *b, const char *name)
{
    return parameter(b, name, PROGRAM_U32, KB_I32);
}

kb_val kb_param_i64(struct kb *b, const char *name)
{
    return parameter(b, name, PROGRAM_I64, KB_I64);
}

kb_val kb_param_f32(struct kb *b, const char *name)
{
    return parameter(b, name, PROGRAM_F32, KB_F32);
}

kb_val kb_shared(struct kb *b, int bytes, int alignment)
{
    if (!builder_require(b, __func__,
                         bytes > 0 && alignment > 0 && __builtin_popcount(alignment) == 1,
                         "the size must be positive, and the alignment a power of two"))
        return KB_NONE;
    int64_t address = round_up(b->shared_bytes, alignment);
    if (address + bytes > KB_SHARED_MOST)
        kb_fail(b, "kb_shared: %lld bytes in all, but a block may have %d",
                (long long)address + bytes, KB_SHARED_MOST);
    b->shared_bytes = address + bytes;
    return kb_u32(b, address);
}

kb_val kb_bool(struct kb *b, bool value)
{
    return builder_constant(b, KB_PRED, value);
}

kb_val kb_u32(struct kb *b, uint32_t value)
{
    return builder_constant(b, KB_I32, value);
}

kb_val kb_i64(struct kb *b, int64_t value)
{
    return builder_constant(b, KB_I64, value);
}

kb_val kb_f32(struct kb *b, float value)
{
    return builder_constant(b, KB_F32, f32_bits(value));
}

static kb_val read_id(struct kb *b, const char *call, enum ir_op op, enum kb_axis axis)
{
    if (!builder_require(b, call, b->ir.block[0] != 0, "kb_block_size must come first") ||
        !builder_require(b, call, axis <= KB_Z, "there is no such axis"))
        return KB_NONE;
    if (op == IR_THREAD_ID && b->ir.block[axis] == 1)
        return kb_u32(b, 0);
    return builder_add(b, (struct ir_node){op, KB_I32, axis});
}

kb_val kb_thread_id(struct kb *b, enum kb_axis axis)
{
    return read_id(b, __func__, IR_THREAD_ID, axis);
}

kb_val kb_block_id(struct kb *b, enum kb_axis axis)
{
    return read_id(b, __func__, IR_BLOCK_ID, axis);
}

kb_val kb_grid_size(struct kb *b, enum kb_axis axis)
{
    return read_id(b, __func__, IR_GRID_SIZE, axis);
}

kb_val kb_lane(struct kb *b)
{
    return read_id(b, __func__, IR_LANE, KB_X);
}

kb_val kb_warp(struct kb *b)
{
    kb_val row = kb_madi(b, kb_thread_id(b, KB_Z), b->ir.block[KB_Y], kb_thread_id(b, KB_Y));
    kb_val thread = kb_madi(b, row, b->ir.block[KB_X], kb_thread_id(b, KB_X));
    return kb_uniform(b, kb_divi(b, thread, KB_WARP));
}

kb_val kb_global_thread(struct kb *b)
{
    return kb_madi(b, kb_block_id(b, KB_X), b->ir.block[KB_X], kb_thread_id(b, KB_X));
}

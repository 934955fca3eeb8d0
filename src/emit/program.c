/* Finishing a builder into a program, and writing programs out. */
#include "emit/program.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "emit/builder.h"
#include "emit/ptx/print.h"
#include "emit/sm86/code.h"

/* What a program's pointers point to. */
struct storage {
    struct program program;
    struct ir ir;
    struct sm86_code code;
};

/* Moves the builder's declarations to the program. */
static void take_declarations(struct program *program, struct kb *b)
{
    program->name = b->name;
    program->parameters = b->parameters;
    program->parameter_count = b->parameter_count;
    program->parameter_bytes = b->parameter_bytes;
    b->name = NULL;
    b->parameters = NULL;
    b->parameter_count = 0;
    memcpy(program->block, b->ir.block, sizeof program->block);
    if (b->shared_bytes > KB_STATIC_SHARED_MOST)
        program->dynamic_shared_bytes = b->shared_bytes;
    else
        program->static_shared_bytes = b->shared_bytes;
}

static sm86t_status compile(struct storage *storage, struct kb *b)
{
    struct program *program = &storage->program;
    builder_require(b, "kb_finish", b->frame_count == 0, "an if or a loop was never ended");
    builder_require(b, "kb_finish", b->ir.block[0] != 0, "kb_block_size was never called");
    take_declarations(program, b);
    if (b->status == SM86T_ERROR_OUT_OF_MEMORY)
        return failure_out_of_memory();
    if (!builder_ok(b))
        return failure(b->status, "%s", b->message);

    char *symbol = memory_duplicate_string(program->name);
    if (!symbol)
        return failure_out_of_memory();
    for (char *dash = symbol; (dash = strchr(dash, '-')) != NULL;)
        *dash = '_';
    program->symbol = symbol;

    TRY(sm86_compile(&storage->code, &storage->ir, &b->ir, program, b->blocks_per_sm));
    program->ir = &storage->ir;
    program->code = &storage->code;
    program->registers = storage->code.registers;
    program->instructions = storage->code.count;
    program->barriers = ir_uses(program->ir, IR_BARRIER);
    return SM86T_OK;
}

sm86t_status kb_finish(struct kb *b, struct program **out)
{
    struct storage *storage = MEMORY_NEW(struct storage, 1);
    sm86t_status status = storage ? compile(storage, b) : failure_out_of_memory();
    kb_free(b);
    *out = (struct program *)storage;
    if (storage && status != SM86T_OK) {
        error_prefix("kernel %s", storage->program.name);
        program_free(*out);
        *out = NULL;
    }
    return status;
}

void program_free(struct program *program)
{
    if (!program)
        return;
    struct storage *storage = (struct storage *)program;
    for (uint32_t i = 0; i < program->parameter_count; i++)
        memory_free((void *)program->parameters[i].name);
    memory_free((void *)program->parameters);
    memory_free((void *)program->name);
    memory_free((void *)program->symbol);
    memory_free(storage->code.instructions);
    ir_free(&storage->ir);
    memory_free(storage);
}

sm86t_status program_write_ir(const struct program *program, struct buffer *out)
{
    ir_print(program->ir, out);
    return buffer_status(out);
}

sm86t_status program_write_ptx(const struct program *program, struct buffer *out)
{
    ptx_print(program, out);
    return buffer_status(out);
}

sm86t_status program_write_listing(const struct program *program, struct buffer *out)
{
    for (uint32_t i = 0; i < program->code->count; i++) {
        char text[ISA_TEXT_BYTES];
        uint32_t address = i * ISA_INSTRUCTION_BYTES;
        buffer_printf(
            out, "%04x  %s\n", address,
            isa_format(&program->code->instructions[i], address, ISA_FORMAT_CONTROL, text));
    }
    return buffer_status(out);
}

sm86t_status program_write_cubin(const struct program *program, struct buffer *out,
                                 struct program_encoding *encoding)
{
    struct program_encoding unwanted;
    return sm86_write_cubin(program, out, encoding ? encoding : &unwanted);
}

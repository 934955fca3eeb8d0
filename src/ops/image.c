#include "ops/image.h"

#include "base/sha256.h"
#include "base/sized.h"
#include "isa/cubin.h"
#include "isa/isa.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *code;
    const char *meaning;
} failures[] = {
    [SM86T_FAILURE_NONE] = {"none", ""},
    [SM86T_FAILURE_ROWS_ZERO] = {"rows-zero", "there is no launch over zero rows"},
    [SM86T_FAILURE_GRADIENT_ROWS_MISMATCH] =
        {"gradient-rows-mismatch", "the gradient's rows are not those of the saved inputs"},
    [SM86T_FAILURE_INSTRUCTION_COUNT_MISMATCH] = {"instruction-count-mismatch",
                                                  "the instruction count is not the manifest's"},
    [SM86T_FAILURE_ENCODING] = {"encoding-failed", "an instruction has no valid encoding"},
    [SM86T_FAILURE_ENCODED_BYTES_MISMATCH] = {"encoded-bytes-mismatch",
                                              "the code's size is not the manifest's"},
    [SM86T_FAILURE_IDENTITY_INVALID] = {"identity-invalid",
                                        "the hash is not that of this kernel's bytes"},
};

const char *sm86t_failure_code(sm86t_failure failure)
{
    return failure < COUNT_OF(failures) ? failures[failure].code : NULL;
}

sm86t_status image_status(const sm86t_telemetry *telemetry)
{
    if (telemetry->failure == SM86T_FAILURE_NONE)
        return SM86T_OK;
    return failure(SM86T_ERROR_EMIT, "%s: %s (%s, value %" PRId64 ")", telemetry->variant,
                   failures[telemetry->failure].meaning, failures[telemetry->failure].code,
                   telemetry->offending_value);
}

sm86t_telemetry image_expectations(const sm86t_manifest *manifest)
{
    sm86t_telemetry telemetry = {
        .size = sizeof telemetry,
        .extents = manifest->extents,
        .registers = manifest->registers,
        .shared_bytes = manifest->shared_bytes,
        .expected_instructions = manifest->expected_instructions,
        .expected_bytes = manifest->expected_bytes,
    };
    snprintf(telemetry.variant, sizeof telemetry.variant, "%s", manifest->variant->name);
    memcpy(telemetry.grid, manifest->grid, sizeof telemetry.grid);
    memcpy(telemetry.block, manifest->block, sizeof telemetry.block);
    if (manifest->telemetry) {
        telemetry.reduction_passes = manifest->telemetry->reduction_passes;
        telemetry.algorithm_passes = manifest->telemetry->algorithm_passes;
    }
    return telemetry;
}

/* Keeps the first failure. */
static void reject(sm86t_telemetry *telemetry, sm86t_failure failure, int64_t value)
{
    if (telemetry->failure == SM86T_FAILURE_NONE) {
        telemetry->failure = failure;
        telemetry->offending_value = value;
    }
}

static bool branches_to_itself(const struct isa_instruction *instruction)
{
    for (int slot = 0; instruction->opcode == ISA_BRA && slot < ISA_SLOT_COUNT; slot++) {
        if (instruction->operands[slot].kind == ISA_KIND_TARGET)
            return instruction->operands[slot].value == -ISA_INSTRUCTION_BYTES;
    }
    return false;
}

static void count_instruction(const struct isa_instruction *instruction, struct isa_tally *tally,
                              sm86t_telemetry *telemetry)
{
    enum isa_opcode opcode = instruction->opcode;
    struct isa_word word;
    isa_encode(instruction, &word, tally);
    bool reads_constant = false;
    for (int slot = 0; slot < ISA_SLOT_COUNT; slot++)
        reads_constant |= instruction->operands[slot].kind == ISA_KIND_CONSTANT;
    telemetry->actual_instructions++;
    telemetry->constant_loads += reads_constant;
    telemetry->global_loads += opcode == ISA_LDG || opcode == ISA_LDGSTS;
    telemetry->global_stores += opcode == ISA_STG || opcode == ISA_RED || opcode == ISA_ATOMG;
    telemetry->barriers += opcode == ISA_BAR;
}

/* The padding is a branch to itself and then NOPs. Instructions are counted up to that branch, and
 * bytes up to the last word that is not padding, so the two differ if code hides in the padding. */
static void count_code(const struct cubin_kernel *kernel, sm86t_telemetry *telemetry)
{
    struct isa_tally tally = {0};
    bool in_padding = false;
    for (size_t index = 0; index < kernel->code_bytes / ISA_INSTRUCTION_BYTES; index++) {
        struct isa_word word;
        struct isa_instruction instruction;
        memcpy(&word, kernel->code + index * sizeof word, sizeof word);
        if (isa_decode(word, &instruction) != SM86T_OK) {
            reject(telemetry, SM86T_FAILURE_ENCODING, (int64_t)index);
            return;
        }
        bool is_padding =
            in_padding ? instruction.opcode == ISA_NOP : branches_to_itself(&instruction);
        in_padding |= is_padding;
        if (!is_padding)
            telemetry->actual_bytes = (uint32_t)(index + 1) * ISA_INSTRUCTION_BYTES;
        if (!in_padding)
            count_instruction(&instruction, &tally, telemetry);
    }
    telemetry->encoded_fields = (uint32_t)tally.fields;
    telemetry->encoded_bits = (uint32_t)tally.bits;
    telemetry->highest_bit = tally.highest_exclusive_bit;
}

sm86t_status image_inspect(const sm86t_manifest *manifest, const uint8_t *bytes, size_t byte_count,
                           const uint8_t *sha256, sm86t_telemetry *telemetry)
{
    struct cubin cubin;
    sm86t_status status = cubin_read(&cubin, bytes, byte_count);
    if (status == SM86T_ERROR_OUT_OF_MEMORY)
        return status;
    const struct cubin_kernel *kernel = NULL;
    if (status == SM86T_OK)
        kernel = cubin_find_kernel(&cubin, manifest->variant->entry);
    if (kernel)
        count_code(kernel, telemetry);
    else
        reject(telemetry, SM86T_FAILURE_IDENTITY_INVALID, (int64_t)byte_count);
    if (status == SM86T_OK)
        cubin_free(&cubin);

    if (telemetry->actual_instructions != manifest->expected_instructions)
        reject(telemetry, SM86T_FAILURE_INSTRUCTION_COUNT_MISMATCH, telemetry->actual_instructions);
    if (telemetry->actual_bytes != manifest->expected_bytes)
        reject(telemetry, SM86T_FAILURE_ENCODED_BYTES_MISMATCH, telemetry->actual_bytes);
    uint8_t digest[SHA256_BYTES];
    sha256_of(bytes, byte_count, digest);
    if (memcmp(digest, sha256, sizeof digest) != 0)
        reject(telemetry, SM86T_FAILURE_IDENTITY_INVALID, (int64_t)byte_count);
    return SM86T_OK;
}

sm86t_status sm86t_image_verify(const sm86t_manifest *manifest, const uint8_t *bytes,
                                uint64_t byte_count, const uint8_t *sha256,
                                sm86t_telemetry *telemetry)
{
    sm86t_manifest described;
    TRY(sized_check(manifest, "manifest"));
    TRY(SIZED_READ(described, manifest));
    REQUIRE(described.variant && described.variant->name && described.variant->entry,
            "the manifest has no variant");
    REQUIRE(bytes && sha256, "%s is NULL", bytes ? "sha256" : "bytes");

    sm86t_telemetry counted = image_expectations(&described);
    TRY(image_inspect(&described, bytes, byte_count, sha256, &counted));
    if (telemetry)
        TRY(SIZED_WRITE(telemetry, counted));
    return image_status(&counted);
}

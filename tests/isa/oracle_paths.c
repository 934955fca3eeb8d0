/* The emulator checks scoreboard waits only on the paths that a test takes. This decodes the
 * catalogue's cubins and follows every path, whatever the guards and branches would do. It trusts
 * no queue to finish in order, so it is too strict for ptxas's code. */
#include "isa/catalogue.h"
#include "isa/tools.h"
#include "support/test.h"

#include <stdlib.h>

enum {
    ENTRIES_PER_MUTATED = 100
};

/* For each register, the barriers to wait on before it is read, and before it is written. The bit
 * of ISA_NO_BARRIER is in no wait mask, so it stays for good. */
struct owed {
    uint8_t before[2][ISA_RZ + 1];
};

struct step {
    struct isa_instruction instruction;
    struct owed owed; /* on arrival, by any path */
    bool is_reached, is_stale;
};

/* Returns whether the instruction may use its registers. */
static bool issue(struct owed *owed, const struct isa_instruction *instruction)
{
    const struct isa_control *control = &instruction->control;
    for (int i = 0; control->wait_mask && i < ISA_RZ; i++) {
        owed->before[false][i] &= ~control->wait_mask;
        owed->before[true][i] &= ~control->wait_mask;
    }
    struct isa_access accesses[ISA_MOST_ACCESSES];
    const struct isa_access *end = accesses + isa_list_accesses(instruction, accesses);
    for (const struct isa_access *access = accesses; access < end; access++)
        for (int i = 0; access->kind == ISA_KIND_REGISTER && i < access->count; i++)
            if (owed->before[access->written][access->first + i])
                return false;
    if (!isa_has_variable_latency(isa_class_of(instruction)))
        return true;
    for (const struct isa_access *access = accesses; access < end; access++) {
        bool is_released = !access->written && control->read_barrier != ISA_NO_BARRIER;
        uint8_t mask = 1 << (is_released ? control->read_barrier : control->write_barrier);
        for (int i = 0; access->kind == ISA_KIND_REGISTER && i < access->count; i++) {
            owed->before[true][access->first + i] |= mask;
            owed->before[false][access->first + i] |= access->written ? mask : 0;
        }
    }
    return true;
}

/* Returns whether the step has anything new to pass on. */
static bool arrive(struct step *step, const struct owed *owed)
{
    const uint8_t *from = (const uint8_t *)owed;
    uint8_t *to = (uint8_t *)&step->owed;
    uint8_t news = !step->is_reached;
    for (size_t i = 0; i < sizeof *owed; i++) {
        news |= from[i] & ~to[i];
        to[i] |= from[i];
    }
    step->is_reached = true;
    step->is_stale |= news != 0;
    return news != 0;
}

/* The first instruction that lacks a wait, or `count`. */
static size_t find_missing_wait(struct step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++)
        steps[i] = (struct step){steps[i].instruction, .is_stale = i == 0};
    for (size_t at = 0, next; at < count; at = next) {
        const struct isa_instruction *instruction = &steps[at].instruction;
        next = at + 1;
        if (!steps[at].is_stale)
            continue;
        steps[at].is_stale = false;
        struct owed owed = steps[at].owed;
        if (!issue(&owed, instruction))
            return at;
        bool jumps = instruction->opcode == ISA_BRA;
        if (instruction->guard.index != ISA_PT || instruction->guard.negate ||
            !(jumps || instruction->opcode == ISA_EXIT))
            arrive(&steps[next], &owed);
        size_t target = jumps ? next + instruction->a.value / ISA_INSTRUCTION_BYTES : 0;
        if (jumps && arrive(&steps[target], &owed) && target < next)
            next = target;
    }
    return count;
}

/* With none of its waits, each kernel must be found wanting. */
static void check_image(const void *image, size_t size, void *drops_waits)
{
    struct cubin cubin;
    assert_ok(cubin_read(&cubin, image, size));
    const struct cubin_kernel *kernel = &cubin.kernels[0];
    size_t count = kernel->code_bytes / ISA_INSTRUCTION_BYTES;
    struct step *steps = calloc(count, sizeof *steps);
    assert_non_null(steps);
    for (size_t i = 0; i < count; i++) {
        steps[i].instruction = instruction_at(kernel->code, i * ISA_INSTRUCTION_BYTES, NULL);
        if (*(bool *)drops_waits)
            steps[i].instruction.control.wait_mask = 0;
    }
    size_t fault = find_missing_wait(steps, count);
    if (*(bool *)drops_waits)
        assert_true(fault < count);
    else if (fault < count)
        fail_msg("%s lacks a wait at %#zx", kernel->name, fault * ISA_INSTRUCTION_BYTES);
    free(steps);
    cubin_free(&cubin);
}

static void every_path_has_its_waits(void **state)
{
    (void)state;
    visit_catalogue(1, check_image, &(bool){false});
}

static void dropped_waits_are_noticed(void **state)
{
    (void)state;
    visit_catalogue(ENTRIES_PER_MUTATED, check_image, &(bool){true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_path_has_its_waits),
        cmocka_unit_test(dropped_waits_are_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Scatters and reductions give the same bits in whatever order a card runs blocks and warps. The
 * ops are the catalogue's, so a new one is tried without being listed. */
#include "ops/catalogue.h"
#include "ops/elementwise/chain.h"
#include "ops/operand.h"
#include "ops/qualify/bench.h"
#include "support/test.h"

#include <sm86train/emu.h>

#include <stdlib.h>
#include <string.h>

enum {
    MOST_BYTES = 540000, /* of an op's operands */
    SCORE_BYTES = 16,
    ORDERS = SM86EMU_ORDER_SCATTERED + 1
};

/* A test of these would prove nothing if they had shrunk to one block. */
static struct {
    const char *contract;
    bool had_blocks;
} required[] = {
    {"embedding_backward"},
    {"cross_entropy"},
    {"clip_gradients"},
    {"layer_norm_backward"},
    {"rms_norm_backward"},
    {"linear_backward"},
    {"sdpa_backward"},
    {"attention_values_backward"},
    {"linear_cross_entropy_backward"},
    {"sum"},
    {"route"},
    {"route_gather_backward"},
    {"route_combine"},
    {"route_combine_backward"},
    {"grouped_matmul_nt_backward"},
    {"top_k_backward"},
};

/* With attention's scores, which take time even where they take no memory. */
static int64_t bytes_of(const struct op_request *request)
{
    const sm86t_extents *extents = &request->problem.extents;
    int64_t scores = extents->rows * extents->heads * extents->queries * extents->keys;
    return bench_bytes(&request->problem, extents->rows) + scores * SCORE_BYTES;
}

/* Halves each size in turn. False if the op will not become small enough. */
static bool shrink(struct op_request *request, uint32_t entry)
{
    struct halvings halvings = {0};
    for (int failures = 0, letter = 0; bytes_of(request) > MOST_BYTES;
         letter = (letter + 1) % CATALOGUE_LETTERS) {
        struct op_request smaller;
        struct halvings more = halvings;
        more.of[letter]++;
        if (catalogue_request(&smaller, entry, &more) == SM86T_OK &&
            bytes_of(&smaller) < bytes_of(request)) {
            halvings = more;
            *request = smaller;
            failures = 0;
        } else if (++failures == CATALOGUE_LETTERS) {
            return false;
        }
    }
    return true;
}

/* Gives all the outputs' bytes, one after another. */
static char *run_in_order(sm86t_device *device, const struct op_request *request, int order,
                          size_t *size)
{
    struct bench bench = {device};
    char *bytes = malloc(MOST_BYTES);
    sm86emu_set(SM86EMU_BLOCK_ORDER, order);
    assert_ok(plan_create_on(device, &bench.plan, request));
    assert_ok(bench_fill(&bench, request->problem.extents.rows));
    assert_ok(bench_queue(&bench, NULL));
    assert_ok(sm86t_device_synchronize(device, NULL));
    *size = 0;
    for (int i = 0; i < OP_MAX_OUTPUTS && request->problem.contract->outputs[i].name; i++) {
        const struct operand *output = &request->problem.outputs[i];
        size_t span = operand_present(output) ? operand_span_bytes(output) : 0;
        assert_ok(sm86t_device_download(device, bytes + *size, bench.call.outputs[i], span, NULL));
        *size += span;
    }
    bench_free(&bench);
    return bytes;
}

static void try_every_order(sm86t_device *device, const struct op_request *request, uint32_t entry)
{
    const char *contract = request->problem.contract->name;
    size_t size;
    sm86emu_counters counted;
    sm86emu_reset_counters();
    char *first = run_in_order(device, request, SM86EMU_ORDER_FORWARD, &size);
    sm86emu_read_counters(&counted);
    for (int order = SM86EMU_ORDER_REVERSE; order < ORDERS; order++) {
        char *again = run_in_order(device, request, order, &size);
        if (memcmp(first, again, size) != 0)
            fail_msg("%s, entry %u, gives other bits in order %d", contract, entry, order);
        free(again);
    }
    free(first);
    for (size_t i = 0; i < COUNT_OF(required); i++)
        required[i].had_blocks |=
            strcmp(required[i].contract, contract) == 0 && counted.blocks > counted.launches;
}

static void no_op_depends_on_the_order_of_blocks(void **state)
{
    (void)state;
    sm86t_device *device;
    assert_ok(sm86t_device_open(&device, "emu", NULL));
    for (uint32_t entry = 0; entry < catalogue_first_obligation(); entry++) {
        struct op_request request;
        assert_ok(catalogue_request(&request, entry, &(struct halvings){0}));
        request.policy.forbidden_backends = SM86T_BACKEND_CUBLASLT;
        bool is_narrow = TYPE_BIT(request.problem.inputs[0].dtype) & TYPE_16_BIT;
        if (!is_narrow && !chain_admits(request.problem.contract) && shrink(&request, entry))
            try_every_order(device, &request, entry);
    }
    sm86t_device_free(device);
    for (size_t i = 0; i < COUNT_OF(required); i++) {
        if (!required[i].had_blocks)
            fail_msg("%s never ran on several blocks", required[i].contract);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_op_depends_on_the_order_of_blocks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The readiness ledger: the 60 obligations of a training step, and how far each is proven.
 *
 * Readiness is worked out, never stated. An emitter is present if its images can be built and
 * verified here and now. Anything higher takes evidence from `sm86train qualify` for the hashes of
 * those very images, so a kernel that has changed since its trial falls back. */
#ifndef SM86TRAIN_LEDGER_H
#define SM86TRAIN_LEDGER_H

#include <sm86train/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sm86t_ledger sm86t_ledger;

typedef uint32_t sm86t_readiness;
enum {
    SM86T_READINESS_EMITTER_ABSENT = 0,
    SM86T_READINESS_EMITTER_PRESENT = 1,
    SM86T_READINESS_EMULATOR_CORRECT = 2,
    SM86T_READINESS_HARDWARE_CORRECT = 3, /* its machine code, not its PTX twin, on a real card */
    SM86T_READINESS_PERFORMANCE_QUALIFIED = 4 /* and there at 70% of the roofline or better */
};

/* The strings belong to the ledger. */
typedef struct sm86t_obligation {
    uint32_t size;
    sm86t_readiness readiness; /* the lowest among its ops */
    const char *name;          /* such as "LayerNormForward1024" */
    const char *stage;         /* such as "forward" */
    const char *reason;        /* why it is no higher; NULL at the highest */
    uint32_t first_entry;      /* its ops are the catalogue's entries from this one on */
    uint32_t op_count;         /* 0 for InputTransfer, which is a copy and not a kernel */
} sm86t_obligation;

/* Builds every obligation's images, which needs no device, and holds them against the evidence
 * file. With a NULL `evidence`, none is above SM86T_READINESS_EMITTER_PRESENT. Fails with
 * SM86T_ERROR_IO or SM86T_ERROR_FORMAT if the file cannot be read, or SM86T_ERROR_UNSUPPORTED if it
 * is too large. A ledger never changes, and may be read from several threads. */
SM86T_API sm86t_status sm86t_ledger_create(sm86t_ledger **out, const char *evidence);

/* Its strings and plans go with it. */
SM86T_API void sm86t_ledger_free(sm86t_ledger *ledger);

/* How many obligations there are; 0 for NULL. They are in the order of a step. */
SM86T_API uint32_t sm86t_ledger_count(const sm86t_ledger *ledger);

/* The obligation at an index below that count. */
SM86T_API sm86t_status sm86t_ledger_at(const sm86t_ledger *ledger, uint32_t index,
                                       sm86t_obligation *obligation);

/* The plan of one of an obligation's ops, whose launches are the kernels that it uses. It belongs
 * to the ledger, and is NULL if its emitter is absent. */
SM86T_API sm86t_status sm86t_ledger_plan(const sm86t_ledger *ledger, uint32_t index, uint32_t op,
                                         const sm86t_plan **plan);

/* Such as "emulator correct"; NULL for an unknown value. */
SM86T_API const char *sm86t_readiness_name(sm86t_readiness readiness);

#ifdef __cplusplus
}
#endif

#endif

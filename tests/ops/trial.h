/* What an op family declares for the tests: its ops, their references and its cases. A trial is
 * one case in one type and variation, with its inputs and the results that it must give. */
#ifndef OPS_TRIAL_H
#define OPS_TRIAL_H

#include "ops/real.h"
#include "support/test.h"

#include <sm86train/sm86train.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum {
    MOST_SIZES = 6,
    MOST_OPERANDS = 18,
    MOST_PARTS = 3,
    MOST_GIVEN = 4,
    ARRAY_RANK = 4,
    CASE_NAME_BYTES = 96
};

struct trial;

/* What a fill function knows of the element that it chooses. */
struct draw {
    const struct trial *trial;
    int64_t index;
    uint64_t *seed;
};
typedef double fill_function(struct draw draw);

enum element_kind {
    ANY_FLOAT = 1, /* f32, bf16 or f16, on its own */
    SHARED_FLOAT,  /* one of those, like the op's others of this kind */
    ANY_INDEX,     /* i32 or i64 */
    ANY_HALF,      /* bf16 or f16 */
    ONLY_F32,
    ONLY_I64,
    ONLY_U8,
    ONLY_BOOL
};

enum operand_trait {
    OUT = 1 << 0,
    OPTIONAL = 1 << 1,
    ADDS = 1 << 2,     /* may be accumulated into */
    UPDATED = 1 << 3,  /* an output that is read too */
    SAVED = 1 << 4,    /* an output of the forward op */
    IN_PLACE = 1 << 5, /* such an output may be the same view as such an input */
    ANY_STRIDES = 1 << 6,
    GRADIENT = OUT | OPTIONAL | ADDS
};

struct operand_rule {
    const char *name;
    const char
        *shape; /* a letter of the op for each dimension, or a digit; R is the contract's "..." */
    enum element_kind kind;
    unsigned traits;
    fill_function *fill; /* default: uniform from -2 to 2 */
};

struct op_case;

/* An op as ops.h words it. Its backward op is the one named CONTRACT_backward. */
struct op_rule {
    const char *contract;
    void (*reference)(struct trial *trial);
    struct operand_rule operands[MOST_OPERANDS]; /* the inputs, then the outputs */
    struct part {             /* of a fused op, whose reference is compose_parts */
        const char *contract; /* or "f" or "f_backward", for the op that `activation` names */
        const char *operands; /* a name for each of its own */
    } parts[MOST_PARTS];
};

enum effort {
    SAMPLED,  /* plain, and with a few seeded mixtures of variations */
    THOROUGH, /* also with each variation alone */
    LARGE     /* plain, and with one mixture */
};

struct op_case {
    const char *contract;
    int64_t sizes[MOST_SIZES]; /* in the order of the family's letters */
    enum effort effort;
    const char *note;
    sm86t_attributes attributes;
    struct given {
        const char *name; /* an optional input is left out unless it is named here */
        fill_function *fill;
        const char *shape;
        enum element_kind kind;
    } given[MOST_GIVEN];
    bool not_smooth; /* finite differences do not apply at these inputs */
};

struct op_family {
    const char *letters; /* name the sizes; the first is the op's rows */
    const struct op_rule *rules;
    int rule_count;
    const struct op_case *cases;
    int case_count;
    int64_t largest_random[MOST_SIZES];
    void (*finish_random)(struct op_case *drawn, uint64_t *seed); /* may be NULL */
};

/* Ends with NULL. */
extern const struct op_family *const op_families[];

/* NULL if the tests know no such op. */
const struct op_rule *rule_named(const char *contract);
const struct op_rule *rule_backward(const struct op_rule *forward);
const struct op_family *rule_family(const struct op_rule *rule);
bool rule_has_forward(const struct op_rule *rule);
int rule_operand_count(const struct op_rule *rule);

/* Such as "rms_norm-4x40-tiny". */
void case_name(char name[CASE_NAME_BYTES], const struct op_case *declared);

/* How a trial departs from the plain one. Each set has a bit for each operand of the rule. */
struct variation {
    char name[48];
    uint32_t skipped;
    uint32_t accumulated;
    uint32_t retyped;    /* has another of its types */
    uint32_t misaligned; /* starts one element late */
    uint32_t padded;     /* has `padding` elements between its rows */
    uint32_t permuted;   /* has two dimensions swapped in memory, if its strides are free */
    uint32_t repeated;   /* has a stride of 0 in its first dimension */
    uint32_t in_place;   /* an input and an output, which are one view */
    int padding;
    int spare_rows;    /* planned, but not run */
    bool to_last_type; /* of two other floats, a retyped operand takes the later */
    bool no_rows;
    bool split_rows; /* "..." is two dimensions */
    bool run_twice;
    bool allows_tf32;
};

static inline bool has(uint32_t set, int operand)
{
    return set >> operand & 1;
}

/* An operand's values, dense and row-major. */
struct array {
    const struct operand_rule *rule;
    const char *letters;
    bool present;
    sm86t_dtype dtype;
    int rank;
    int64_t shape[ARRAY_RANK];
    int64_t count;
    real *values;   /* of an input; or those that an output must have */
    double *before; /* what is in memory before the op runs */
    double *got;    /* an output's values after the latest run */
};

struct trial {
    const struct op_family *family;
    const struct op_rule *rule;
    struct op_case declared;
    struct variation variation;
    sm86t_dtype dtype;
    int count;
    struct array arrays[MOST_OPERANDS];
    bool bad_index;      /* the op must report an index out of range */
    bool blurs_infinity; /* an infinity and NaN may stand for each other */
};

/* Gives the operands their shapes and types, and no values. */
void trial_shape(struct trial *trial, const struct op_rule *rule, const struct op_case *declared,
                 sm86t_dtype dtype, const struct variation *variation);

/* Also draws the inputs. They depend only on the case, so an op and its backward op agree. */
void trial_draw(struct trial *trial, const struct op_rule *rule, const struct op_case *declared,
                sm86t_dtype dtype, const struct variation *variation);

/* Works out what a backward op's forward op saves. Unless `rounded`, it keeps double precision. */
void trial_save_forward(struct trial *backward, bool rounded);

/* Works out the results of the inputs as they now are. */
void trial_solve(struct trial *trial);

/* All three of the above. */
void trial_make(struct trial *trial, const struct op_rule *rule, const struct op_case *declared,
                sm86t_dtype dtype, const struct variation *variation);
void trial_free(struct trial *trial);

void array_set(struct array *array, int64_t index, double value);

/* For references and fill functions. */
int64_t trial_size(const struct trial *trial, char letter);
struct array *trial_array(struct trial *trial, const char *name); /* NULL if the op has none */
real *trial_values(struct trial *trial, const char *name);        /* also for an input left out */

/* Sets an output's values to zero, and gives them. */
real *trial_zeros(struct trial *trial, const char *name);

/* The type that an operand of this kind has, unless it is retyped. */
sm86t_dtype trial_plain_dtype(const struct trial *trial, enum element_kind kind);

/* Whether an index is in range. If not, the trial must report it. */
bool trial_index_fits(struct trial *trial, real index, int64_t limit);

/* A floating-point attribute, which is `otherwise` if its bits are zero. */
real attribute_or(float attribute, float otherwise);

/* An index below `limit`; or now and then, if `astray`, one just or far outside. */
double draw_index(struct draw draw, int64_t limit, bool astray);

uint64_t seed_of(uint64_t seed, const char *text);

#endif

/* Prints the IR as PTX, from a pattern for each op. In a pattern ';' ends a line, and '@' precedes:
 *   0-9  an argument       d  the result              D  all its words       V  a store's data
 *   t  its number type     b  its bit type            s  the first argument's number type
 *   m  the mode's pattern  r  ".rn" if it is a float  u  "u" if the first argument is one
 *   a  the address         w  its state space         f, o  the offsets      e  the element
 *   ?  any guard           z  any size to copy        v  the value           n  the count of words
 *   #  the node's number   p  its partner's           M  a phi's input       @, !  "@" and "@!"
 * Node N's value is in %pN, %rN or %dN; word K of one with parts in %wK_N; and what the paths into
 * a phi write in %pmN, %rmN or %dmN. Shared addresses count from %shared. */
#include "emit/ptx/print.h"

#include "emit/ir.h"

#include <inttypes.h>
#include <string.h>

struct printer {
    const struct program *program;
    const struct ir *ir;
    struct buffer *out;
};

#define MODES(...) ((const char *const[]){__VA_ARGS__})
#define AXES MODES("x", "y", "z")
#define WHOLE_ROUNDINGS                                                                            \
    MODES([KB_NEAREST] = "rni", [KB_DOWN] = "rmi", [KB_UP] = "rpi", [KB_TOWARD_ZERO] = "rzi")

static const struct {
    const char *pattern;
    const char *const *modes;
} forms[IR_OP_COUNT] = {
    [IR_CONSTANT] = {"mov.@b @d, @v"},
    [IR_PARAMETER] = {"ld.param.@t @d, [parameter_@v]"},
    [IR_THREAD_ID] = {"mov.u32 @d, %tid.@m", AXES},
    [IR_BLOCK_ID] = {"mov.u32 @d, %ctaid.@m", AXES},
    [IR_GRID_SIZE] = {"mov.u32 @d, %nctaid.@m", AXES},
    [IR_LANE] = {"mov.u32 @d, %laneid"},
    [IR_ADD] = {"add@r.@t @d, @0, @1"},
    [IR_MUL] = {"mul.@m.@t @d, @0, @1"},
    [IR_FMA] = {"fma.rn.f32 @d, @0, @1, @2"},
    [IR_NEG] = {"neg.@t @d, @0"},
    [IR_ABS] = {"abs.f32 @d, @0"},
    [IR_MIN] = {"min.@t @d, @0, @1"},
    [IR_MAX] = {"max.@t @d, @0, @1"},
    [IR_MUL_HIGH] = {"mul.hi.u32 @d, @0, @1"},
    [IR_MAD_WIDE] = {"mad.wide.u32 @d, @0, @1, @2"},
    [IR_AND] = {"and.@b @d, @0, @1"},
    [IR_OR] = {"or.@b @d, @0, @1"},
    [IR_XOR] = {"xor.@b @d, @0, @1"},
    [IR_NOT] = {"not.@b @d, @0"},
    [IR_SHL] = {"shl.@b @d, @0, @1"},
    [IR_SHR] = {"shr.@t @d, @0, @1"},
    [IR_PERMUTE] = {"prmt.b32 @d, @0, @1, @2"},
    [IR_POPCOUNT] = {"popc.b32 @d, @0"},
    [IR_JOIN] = {"mov.b64 @d, {@0, @1}"},
    [IR_HALF] = {"mov.b64 {%half0, %half1}, @0;mov.b32 @d, %half@m", MODES("0", "1")},
    [IR_COMPARE] = {"setp.@m.@s @d, @0, @1", MODES([IR_LT] = "lt", [IR_EQ] = "eq", [IR_LE] = "le",
                                                   [IR_GT] = "gt", [IR_NE] = "ne", [IR_GE] = "ge")},
    [IR_SELECT] = {"selp.@b @d, @1, @2, @0"},
    [IR_APPROXIMATE] = {"@m.f32 @d, @0",
                        MODES([IR_EX2] = "ex2.approx.ftz", [IR_LG2] = "lg2.approx.ftz",
                              [IR_RCP] = "rcp.approx.ftz", [IR_RSQRT] = "rsqrt.approx.ftz",
                              [IR_SQRT] = "sqrt.approx.ftz", [IR_SIN] = "sin.approx.ftz",
                              [IR_COS] = "cos.approx.ftz", [IR_TANH] = "tanh.approx")},
    [IR_ROUND] = {"cvt.@m.f32.f32 @d, @0", WHOLE_ROUNDINGS},
    [IR_TO_INTEGER] = {"cvt.@m.@t.f32 @d, @0", WHOLE_ROUNDINGS},
    [IR_TO_FLOAT] = {"cvt.@m.f32.@s @d, @0", MODES([KB_NEAREST] = "rn", [KB_UP] = "rp")},
    [IR_CAST] = {"mov.b32 @d, @0"},
    [IR_PACK_BF16] = {"cvt.rn.bf16x2.f32 @d, @1, @0"},
    [IR_PACK_F16] = {"cvt.rn.f16x2.f32 @d, @1, @0"},
    [IR_UNPACK_F16] = {"mov.b32 {%short0, %short1}, @0;cvt.f32.f16 @d, %short@m", MODES("0", "1")},
    [IR_UNIFORM] = {"mov.@b @d, @0"},
    [IR_IF] = {"@!@0 bra L@p"},
    [IR_ELSE] = {"bra L@p;L@#:"},
    [IR_END_IF] = {"L@#:"},
    [IR_DO] = {"L@#:"},
    [IR_WHILE] = {"@@@0 bra L@p"},
    [IR_PHI] = {"mov.@b @d, @M"},
    [IR_EXIT] = {"@?ret"},
    [IR_BARRIER] = {"bar.sync 0"},
    [IR_WARP_BARRIER] = {"bar.warp.sync 0xffffffff"},
    [IR_FENCE] = {"membar.gl"},
    [IR_LOAD] = {"@?ld.@w.@e @D, @a"},
    [IR_STORE] = {"@?st.@w.@e @a, @V"},
    [IR_ATOMIC] =
        {"mov.b32 @d, 0;@?atom.global.@m @d, @a, @2",
         MODES([KB_ATOMIC_ADD] = "add.@t", [KB_ATOMIC_MIN] = "min.u32", [KB_ATOMIC_MAX] = "max.u32",
               [KB_ATOMIC_AND] = "and.b32", [KB_ATOMIC_OR] = "or.b32", [KB_ATOMIC_XOR] = "xor.b32",
               [KB_ATOMIC_EXCHANGE] = "exch.b32")},
    [IR_COPY] =
        {"@?cp.async.@m",
         MODES([4] = "ca.shared.global @a, [@2+@o], 4@z", [8] = "ca.shared.global @a, [@2+@o], 8@z",
               [16] = "cg.shared.global @a, [@2+@o], 16@z")},
    [IR_LDMATRIX] = {"ldmatrix.sync.aligned.m8n8.x@n@m.shared.b16 @D, @a", MODES("", ".trans")},
    [IR_COPY_COMMIT] = {"cp.async.commit_group"},
    [IR_COPY_WAIT] = {"cp.async.wait_group @v"},
    [IR_SHUFFLE] = {"shfl.sync.@m, 0xffffffff",
                    MODES([KB_SHUFFLE_INDEX] = "idx.b32 @d, @0, @1, 31",
                          [KB_SHUFFLE_UP] = "up.b32 @d, @0, @1, 0",
                          [KB_SHUFFLE_DOWN] = "down.b32 @d, @0, @1, 31",
                          [KB_SHUFFLE_XOR] = "bfly.b32 @d, @0, @1, 31")},
    [IR_VOTE] = {"vote.sync.@m.@b @d, @0, 0xffffffff",
                 MODES([IR_VOTE_ANY] = "any", [IR_VOTE_ALL] = "all", [IR_VOTE_BALLOT] = "ballot")},
    [IR_MMA] = {"mma.sync.aligned.@m.f32 @D, {@0, @1, @2, @3}, {@4, @5}, {@6, @7, @8, @9}",
                MODES([KB_MMA_BF16] = "m16n8k16.row.col.f32.bf16.bf16",
                      [KB_MMA_F16] = "m16n8k16.row.col.f32.f16.f16",
                      [KB_MMA_TF32] = "m16n8k8.row.col.f32.tf32.tf32")},
};

static const char *const bit_types[] = {
    [KB_PRED] = "pred", [KB_I32] = "b32", [KB_I64] = "b64", [KB_F32] = "b32"};
static const char register_letters[] = {
    [KB_PRED] = 'p', [KB_I32] = 'r', [KB_I64] = 'd', [KB_F32] = 'r'};

static void put(struct printer *p, const char *text)
{
    buffer_append(p->out, text, strlen(text));
}

static void put_value(struct printer *p, uint32_t id)
{
    const struct ir_node *node = &p->ir->nodes[id];
    if (node->op == IR_PART)
        buffer_printf(p->out, "%%w%d_%" PRIu32, node->mode, node->arguments[0]);
    else
        buffer_printf(p->out, "%%%c%" PRIu32, register_letters[node->type], id);
}

static void put_result_word(struct printer *p, uint32_t id, int word)
{
    if (p->ir->nodes[id].count)
        buffer_printf(p->out, "%%w%d_%" PRIu32, word, id);
    else
        put_value(p, id);
}

/* The words of a result, or of a store's data. */
static void put_words(struct printer *p, uint32_t id, bool of_result)
{
    const struct ir_node *node = &p->ir->nodes[id];
    put(p, node->count ? "{" : "");
    for (int i = 0; i == 0 || i < node->count; i++) {
        put(p, i ? ", " : "");
        if (of_result)
            put_result_word(p, id, i);
        else
            put_value(p, node->arguments[IR_DATA + i]);
    }
    put(p, node->count ? "}" : "");
}

static void put_number_type(struct printer *p, enum kb_type type, bool is_signed)
{
    buffer_printf(p->out, "%c%d", type == KB_F32 ? 'f' : "us"[is_signed], ir_type_bits(type));
}

static void put_element(struct printer *p, const struct ir_node *node)
{
    static const char *const elements[] = {
        [KB_MEM_U8] = "u8",   [KB_MEM_S8] = "s8",   [KB_MEM_U16] = "u16", [KB_MEM_S16] = "s16",
        [KB_MEM_I32] = "b32", [KB_MEM_F32] = "b32", [KB_MEM_I64] = "b64"};
    if (node->count > 1)
        buffer_printf(p->out, "v%d.", node->count);
    put(p, elements[node->mode]);
}

static bool is_always(const struct printer *p, const struct ir_node *node, int place)
{
    return ir_is_constant(ir_argument(p->ir, node, place), true);
}

static bool is_shared(const struct printer *p, const struct ir_node *node)
{
    return ir_argument(p->ir, node, IR_ADDRESS)->type == KB_I32;
}

static void expand(struct printer *p, uint32_t id, const char *pattern);

static const char *mode_name(const struct ir_node *node)
{
    if (node->op == IR_MUL)
        return node->type == KB_F32 ? "rn" : "lo";
    if (node->op == IR_COMPARE && node->mode == IR_NE)
        return "ne@u";
    return forms[node->op].modes[node->mode];
}

/* The codes that stand for another pattern, or NULL. */
static const char *text_for(const struct printer *p, const struct ir_node *node, char code)
{
    switch (code) {
    case 'm':
        return mode_name(node);
    case 'b':
        return bit_types[node->type];
    case 'r':
        return node->type == KB_F32 ? ".rn" : "";
    case 'u':
        return ir_argument(p->ir, node, 0)->type == KB_F32 ? "u" : "";
    case '?':
        return is_always(p, node, IR_CONDITION) ? "" : "@@@0 ";
    case 'w':
        return is_shared(p, node) ? "shared" : "global";
    case 'a':
        return is_shared(p, node) ? "[%address+@f]" : "[@1+@f]";
    case 'z':
        return is_always(p, node, IR_COPY_IN_BOUNDS) ? "" : ", %bytes";
    default:
        return NULL;
    }
}

static void expand_code(struct printer *p, uint32_t id, char code)
{
    const struct ir_node *node = &p->ir->nodes[id];
    const char *text = text_for(p, node, code);
    if (text)
        expand(p, id, text);
    else if (code >= '0' && code <= '9')
        put_value(p, node->arguments[code - '0']);
    else if (code == 'd')
        put_value(p, id);
    else if (code == 'M')
        buffer_printf(p->out, "%%%cm%" PRIu32, register_letters[node->type], id);
    else if (code == 'D' || code == 'V')
        put_words(p, id, code == 'D');
    else if (code == 't')
        put_number_type(p, node->type, node->is_signed || node->op == IR_NEG);
    else if (code == 's')
        put_number_type(p, ir_argument(p->ir, node, 0)->type, node->is_signed);
    else if (code == 'e')
        put_element(p, node);
    else if (code == 'v')
        buffer_printf(p->out, node->op == IR_CONSTANT ? "%#" PRIx64 : "%" PRIu64, node->value);
    else if (code == 'f' || code == 'o')
        buffer_printf(p->out, "%" PRId32, code == 'f' ? node->offset : node->second_offset);
    else if (code == '#' || code == 'p')
        buffer_printf(p->out, "%" PRIu32, code == '#' ? id : node->partner);
    else if (code == 'n')
        buffer_printf(p->out, "%d", node->count);
    else
        put(p, code == '!' ? "@!" : "@");
}

static void expand(struct printer *p, uint32_t id, const char *pattern)
{
    while (*pattern) {
        size_t plain = strcspn(pattern, "@;");
        buffer_append(p->out, pattern, plain);
        pattern += plain;
        if (*pattern == ';')
            put(p, ";\n    ");
        else if (*pattern == '@')
            expand_code(p, id, *++pattern);
        pattern += *pattern != '\0';
    }
}

static void print_line(struct printer *p, uint32_t id, const char *pattern)
{
    put(p, "    ");
    expand(p, id, pattern);
    put(p, pattern[strlen(pattern) - 1] == ':' ? "\n" : ";\n");
}

static void feed_phis(struct printer *p, uint32_t bracket, int path)
{
    for (uint32_t id = bracket + 1; id < p->ir->count && p->ir->nodes[id].op == IR_PHI; id++)
        print_line(p, id, path ? "mov.@b @M, @1" : "mov.@b @M, @0");
}

static void print_fills(struct printer *p, uint32_t id)
{
    const struct ir_node *node = &p->ir->nodes[id];
    for (int i = 0; i == 0 || i < node->count; i++) {
        expand(p, id, "    mov.@b ");
        put_result_word(p, id, i);
        put(p, ", ");
        put_value(p, node->arguments[IR_DATA + i]);
        put(p, ";\n");
    }
}

/* What must come before a node's own pattern. */
static void prepare(struct printer *p, uint32_t id)
{
    const struct ir_node *node = &p->ir->nodes[id];
    uint32_t partner = node->partner;
    if (node->op == IR_IF && p->ir->nodes[partner].op == IR_END_IF)
        feed_phis(p, partner, 1);
    if (node->op == IR_ELSE || node->op == IR_WHILE)
        feed_phis(p, partner, node->op == IR_WHILE);
    if (node->op == IR_END_IF || node->op == IR_DO)
        feed_phis(p, id, node->op == IR_END_IF && p->ir->nodes[partner].partner != id);
    if (node->op >= IR_LOAD && node->op <= IR_LDMATRIX && is_shared(p, node))
        print_line(p, id, "add.u32 %address, %shared, @1");
    if (node->op == IR_LOAD && !is_always(p, node, IR_CONDITION))
        print_fills(p, id);
    if (node->op == IR_COPY && !is_always(p, node, IR_COPY_IN_BOUNDS)) {
        buffer_printf(p->out, "    selp.b32 %%bytes, %d, 0, ", node->mode);
        expand(p, id, "@3");
        put(p, ";\n");
    }
}

static void print_heading(struct printer *p)
{
    static const char *const kinds[] = {[PROGRAM_POINTER] = "u64",
                                        [PROGRAM_U32] = "u32",
                                        [PROGRAM_I64] = "u64",
                                        [PROGRAM_F32] = "f32"};
    const struct program *program = p->program;
    put(p, ".version 7.1\n.target sm_80\n.address_size 64\n\n");
    if (program->dynamic_shared_bytes)
        buffer_printf(p->out, ".extern .shared .align 16 .b8 %s_shared[];\n\n", program->symbol);
    buffer_printf(p->out, ".visible .entry %s(\n", program->symbol);
    for (uint32_t i = 0; i < program->parameter_count; i++)
        buffer_printf(p->out, "    .param .%s parameter_%" PRIu32 "%s // %s\n",
                      kinds[program->parameters[i].kind], i,
                      i + 1 < program->parameter_count ? "," : "", program->parameters[i].name);
    buffer_printf(p->out, ")\n.maxntid %" PRIu32 ", %" PRIu32 ", %" PRIu32 "\n{\n",
                  program->block[KB_X], program->block[KB_Y], program->block[KB_Z]);
}

static void print_declarations(struct printer *p)
{
    static const char *const families[] = {"pred %p",  "pred %pm", "b32 %r",   "b32 %rm",
                                           "b64 %d",   "b64 %dm",  "b32 %w0_", "b32 %w1_",
                                           "b32 %w2_", "b32 %w3_"};
    const struct program *program = p->program;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        buffer_printf(p->out, "    .reg .%s<%zu>;\n", families[i], p->ir->count);
    put(p, "    .reg .b32 %shared, %address, %bytes, %half<2>;\n    .reg .b16 %short<2>;\n");
    if (program->static_shared_bytes)
        buffer_printf(p->out, "    .shared .align 16 .b8 %s_shared[%" PRIu32 "];\n",
                      program->symbol, program->static_shared_bytes);
    if (program->static_shared_bytes || program->dynamic_shared_bytes)
        buffer_printf(p->out, "    mov.u32 %%shared, %s_shared;\n", program->symbol);
}

void ptx_print(const struct program *program, struct buffer *out)
{
    struct printer p = {program, program->ir, out};
    print_heading(&p);
    print_declarations(&p);
    for (int floating = 1; floating >= 0; floating--) {
        for (uint32_t id = 1; id < p.ir->count; id++) {
            const struct ir_node *node = &p.ir->nodes[id];
            if (ir_has(node, IR_FLOATS) != floating || node->op == IR_PART)
                continue;
            prepare(&p, id);
            print_line(&p, id, forms[node->op].pattern);
        }
    }
    put(&p, "    ret;\n}\n");
}

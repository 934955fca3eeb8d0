/* A transformer whose feed-forward layers are routed experts, trained with a sampled softmax.
 *
 *     train_routed_lm TEXT [--device D] [--steps N]
 *
 * A hash of each token picks its expert, or with --router learned a router picks two. Training
 * scores the true class against a few that the device draws; validation scores all of them. Nothing
 * in a step waits for the host, so on a GPU it is one CUDA graph. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): so that it builds with -std=c11 */
#endif

#include <sm86train/lm.h>
#include <sm86train/sm86train.h>

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    V = 256, /* classes: the bytes, commonest first */
    B = 12,  /* windows in a batch */
    T = 64,  /* tokens in a window */
    C = 128, /* the model's width */
    H = 4,   /* heads */
    D = C / H,
    E = 4,   /* experts in a layer */
    F = 256, /* an expert's width */
    S = 64,  /* negative classes in a step */
    LAYERS = 3,
    DEFAULT_STEPS = 2000,
    EXIT_USAGE = 2
};

static const float PEAK_RATE = 3e-3F;

struct settings {
    const char *text, *device, *plan, *trace;
    int64_t steps, threads, val_windows;
    sm86t_dtype dtype;
    bool learns_routes, is_unfused;
};

__attribute__((format(printf, 2, 3))) static _Noreturn void die(int status, const char *format, ...)
{
    va_list values;
    fflush(stdout);
    va_start(values, format);
    fputs("train_routed_lm: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    exit(status);
}

static void check(sm86t_status status)
{
    if (status != SM86T_OK)
        die(EXIT_FAILURE, "%s", sm86t_last_error());
}

/* ---- Recording. ------------------------------------------------------------------------------ */

struct pass {
    const struct settings *settings;
    sm86t_store *store;
    sm86t_graph *graph;
    int layer;                     /* that is being recorded, from 1; or 0 */
    sm86t_value ids, labels;       /* [B, T] */
    sm86t_value rope_table;        /* [T, D] */
    sm86t_value counts, imbalance; /* of the last layer's experts */
    sm86t_value loss;              /* summed over the labels */
};

struct outputs {
    sm86t_value at[4];
};

/* Each records an op of ops.h. The first gives all its outputs, and the second its first. */
#define OUTPUTS(p, contract, attributes, ...)                                                      \
    record(p, contract, attributes, (sm86t_value[8]){__VA_ARGS__})
#define OP(...) (OUTPUTS(__VA_ARGS__).at[0])
#define WITH(...) (&(sm86t_attributes){sizeof(sm86t_attributes), __VA_ARGS__})
#define SHAPE(...)                                                                                 \
    sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[])                                \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }

static struct outputs record(struct pass *p, const char *contract,
                             const sm86t_attributes *attributes, const sm86t_value *inputs)
{
    sm86t_role role = SM86T_INIT(sm86t_role);
    struct outputs outputs = {0};
    check(sm86t_role_find(contract, &role));
    check(sm86t_graph_op(p->graph, outputs.at, role.output_count, contract, inputs,
                         role.input_count, attributes));
    return outputs;
}

static sm86t_value reshape(struct pass *p, sm86t_value x, uint32_t rank, const int64_t *shape)
{
    check(sm86t_graph_reshape(p->graph, &x, x, shape, rank));
    return x;
}

static sm86t_value slice(struct pass *p, sm86t_value x, int start, int count)
{
    check(sm86t_graph_slice(p->graph, &x, x, 0, start, count));
    return x;
}

/* The first pass to use a weight adds it to the store. A vector starts as `mean`, and never decays.
 */
static sm86t_value weight(struct pass *p, const char *name, float mean, uint32_t rank,
                          const int64_t *shape)
{
    char full_name[64];
    snprintf(full_name, sizeof full_name, "%d.%s", p->layer, name);
    sm86t_parameter how = {sizeof how,
                           p->settings->dtype,
                           full_name,
                           rank,
                           .flags = rank == 1 ? SM86T_PARAMETER_NO_DECAY : 0,
                           .initial_mean = mean,
                           .initial_deviation = rank == 1 ? 0 : 0.04F};
    memcpy(how.shape, shape, rank * sizeof *shape);
    sm86t_value value;
    if (sm86t_graph_parameter(p->graph, &value, full_name) != SM86T_OK) {
        check(sm86t_store_add(p->store, &how));
        check(sm86t_graph_parameter(p->graph, &value, full_name));
    }
    return value;
}

/* ---- The model. ------------------------------------------------------------------------------ */

static sm86t_value norm(struct pass *p, sm86t_value x, const char *gain_name, const char *bias_name)
{
    sm86t_value gain = weight(p, gain_name, 1, SHAPE(C));
    return OP(p, "layer_norm", NULL, x, gain, weight(p, bias_name, 0, SHAPE(C)));
}

/* [B, T, C] -> [B, T, C], in parts, with each head as a sequence of its own. */
static sm86t_value attention(struct pass *p, sm86t_value x)
{
    x = OP(p, "matmul_nt", NULL, x, weight(p, "qkv", 0, SHAPE(3 * C, C)));
    x = OP(p, "permute", WITH(.permutation = {2, 0, 1, 3}), reshape(p, x, SHAPE(B, T, 3 * H, D)));
    x = reshape(p, x, SHAPE(3 * H * B, T, 1, D)); /* the queries, then the keys, then the values */
    sm86t_value turned = OP(p, "rope", NULL, slice(p, x, 0, 2 * H * B), p->rope_table);
    sm86t_value q = slice(p, turned, 0, H * B);
    sm86t_value k = slice(p, turned, H * B, H * B);
    sm86t_value v = slice(p, x, 2 * H * B, H * B);

    sm86t_value scores = OP(p, "attention_scores", NULL, q, k); /* [H B, 1, T, T] */
    sm86t_value weights = OP(p, "softmax", WITH(.causal = SM86T_CAUSAL_END), scores);
    x = reshape(p, OP(p, "attention_values", NULL, weights, v), SHAPE(H, B, T, D));
    x = reshape(p, OP(p, "permute", WITH(.permutation = {1, 2, 0, 3}), x), SHAPE(B, T, C));
    return OP(p, "matmul_nt", NULL, x, weight(p, "out", 0, SHAPE(C, C)));
}

/* [B, T, C] -> [B, T, C]. Each token has K experts, and its rows are sorted by expert meanwhile. */
static sm86t_value experts(struct pass *p, sm86t_value x)
{
    sm86t_value chosen;    /* [B, T, K] */
    sm86t_value gates = 0; /* the same, or none */
    if (p->settings->learns_routes) {
        sm86t_value scores = OP(p, "matmul_nt", NULL, x, weight(p, "router", 0, SHAPE(E, C)));
        struct outputs best = OUTPUTS(p, "top_k", WITH(.count = 2), scores);
        gates = OP(p, "softmax", NULL, best.at[0]);
        chosen = best.at[1];
    } else {
        chosen = OP(p, "hash_route", WITH(.classes = E, .salt = p->layer), p->ids);
    }
    struct outputs route = OUTPUTS(p, "route", WITH(.classes = E), chosen);
    sm86t_value places = route.at[1];
    sm86t_value sources = route.at[2];
    p->counts = route.at[0];
    p->imbalance = route.at[3];

    x = OP(p, "route_gather", NULL, x, places, sources); /* [B, T, K, C] */
    x = OP(p, "grouped_matmul_nt", NULL, x, weight(p, "up", 0, SHAPE(E, F, C)), p->counts);
    x = OP(p, "gelu", NULL, x);
    x = OP(p, "grouped_matmul_nt", NULL, x, weight(p, "down", 0, SHAPE(E, C, F)), p->counts);
    return OP(p, "route_combine", NULL, x, places, sources, gates);
}

/* ids [B, T] -> [B, T, C] */
static sm86t_value transformer(struct pass *p)
{
    sm86t_value x = OP(p, "embedding", NULL, weight(p, "tokens", 0, SHAPE(V, C)), p->ids);
    for (p->layer = 1; p->layer <= LAYERS; p->layer++) {
        x = OP(p, "add", NULL, x, attention(p, norm(p, x, "attention_gain", "attention_bias")));
        x = OP(p, "add", NULL, x, experts(p, norm(p, x, "experts_gain", "experts_bias")));
    }
    p->layer = 0;
    return norm(p, x, "final_gain", "final_bias");
}

/* Never makes the V logits: only the label's, and those of S classes that every token shares. */
static struct outputs sampled_loss(struct pass *p, sm86t_value x, sm86t_value table)
{
    sm86t_value random;
    check(sm86t_graph_random(p->graph, &random));
    struct outputs drawn = OUTPUTS(
        p, "draw_classes",
        WITH(.salt = 1, .distribution = SM86T_DRAW_LOG_UNIFORM, .classes = V, .count = S), random);
    sm86t_value classes = drawn.at[0];
    sm86t_value positive = OP(p, "row_dot", NULL, x, OP(p, "embedding", NULL, table, p->labels));
    sm86t_value negative = OP(p, "matmul_nt", NULL, x, OP(p, "embedding", NULL, table, classes));
    struct outputs candidates =
        OUTPUTS(p, "sampled_logits", NULL, positive, negative, p->labels, classes, drawn.at[1]);
    return OUTPUTS(p, "cross_entropy", NULL, candidates.at[0], candidates.at[1]);
}

static struct pass compile_pass(sm86t_store *store, const struct settings *settings, bool trains)
{
    static float angles[T][D];
    sm86t_tensor rope_table = {sizeof rope_table, SM86T_F32, angles, .rank = 2, .shape = {T, D}};
    sm86t_tensor tokens = {sizeof tokens, SM86T_I32, .rank = 2, .shape = {B, T}};
    struct pass p = {settings, store};
    check(sm86t_graph_create(&p.graph, store));
    check(sm86t_graph_input(p.graph, &p.ids, &tokens));
    check(sm86t_graph_input(p.graph, &p.labels, &tokens));
    check(sm86t_rope_table(angles[0], T, D, 10000));
    check(sm86t_graph_constant(p.graph, &p.rope_table, &rope_table));

    sm86t_value x = transformer(&p);
    sm86t_value table = weight(&p, "classes", 0, SHAPE(V, C));
    if (trains) {
        struct outputs loss = sampled_loss(&p, x, table);
        check(sm86t_graph_loss(p.graph, loss.at[0], loss.at[1]));
        check(sm86t_graph_keep(p.graph, p.counts));
        check(sm86t_graph_keep(p.graph, p.imbalance));
    } else {
        p.loss = OP(&p, "cross_entropy", NULL, OP(&p, "matmul_nt", NULL, x, table), p.labels);
        check(sm86t_graph_keep(p.graph, p.loss));
    }
    sm86t_policy policy = {sizeof policy,
                           .forbidden_providers = settings->is_unfused ? UINT64_MAX : 0};
    check(sm86t_graph_compile(
        p.graph, &(sm86t_graph_options){sizeof(sm86t_graph_options), .policy = &policy}));
    return p;
}

/* ---- Training. ------------------------------------------------------------------------------- */

struct text {
    uint8_t *tokens;
    int64_t count;
};

/* Renames the bytes by how often the first `trained` have them, as log-uniform draws assume. */
static void rank_by_frequency(struct text text, int64_t trained)
{
    int64_t counts[V] = {0};
    uint8_t ranks[V] = {0};
    for (int64_t at = 0; at < trained; at++)
        counts[text.tokens[at]]++;
    for (int byte = 0; byte < V; byte++) {
        for (int other = 0; other < V; other++)
            ranks[byte] += counts[other] + (other < byte) > counts[byte];
    }
    for (int64_t at = 0; at < text.count; at++)
        text.tokens[at] = ranks[text.tokens[at]];
}

/* Past the text's end, labels are ignored. */
static void write_windows(const struct pass *p, struct text text, const int64_t starts[B])
{
    int32_t ids[B][T];
    int32_t labels[B][T];
    for (int row = 0; row < B; row++) {
        for (int64_t i = 0, at = starts[row]; i < T; i++, at++) {
            ids[row][i] = at + 1 < text.count ? text.tokens[at] : 0;
            labels[row][i] = at + 1 < text.count ? text.tokens[at + 1] : SM86T_IGNORE_LABEL;
        }
    }
    check(sm86t_graph_write(p->graph, p->ids, ids, sizeof ids, NULL));
    check(sm86t_graph_write(p->graph, p->labels, labels, sizeof labels, NULL));
}

static const char *trace_path(const struct pass *p, const char *name)
{
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s", p->settings->trace, name);
    return path;
}

/* Writes down enough to compare with another device, or another program. */
static void trace(const struct pass *p, int64_t step, float loss)
{
    if (step <= 1)
        check(sm86t_lm_save_safetensors(
            p->store, step ? SM86T_PART_GRADIENT : SM86T_PART_VALUE,
            trace_path(p, step ? "gradients.safetensors" : "weights.safetensors"), NULL));
    const char *path = trace_path(p, "losses.txt");
    FILE *file = fopen(path, step ? "a" : "w");
    if (!file || (step && fprintf(file, "%.9g\n", loss) < 0) || fclose(file) != 0)
        die(EXIT_FAILURE, "cannot write %s: %s", path, strerror(errno));
}

static void report(const struct pass *p, int64_t step)
{
    sm86t_store_report state = SM86T_INIT(sm86t_store_report);
    int32_t counts[E];
    float imbalance;
    check(sm86t_store_observe(p->store, &state, NULL));
    check(sm86t_graph_read(p->graph, p->counts, counts, sizeof counts, NULL));
    check(sm86t_graph_read(p->graph, p->imbalance, &imbalance, sizeof imbalance, NULL));
    printf("step %lld sampled_loss %.4f tokens_per_expert", (long long)step, state.loss);
    for (int expert = 0; expert < E; expert++)
        printf(" %d", counts[expert]);
    printf(" imbalance %.2f\n", imbalance);
    if (p->settings->trace)
        trace(p, step, state.loss);
}

/* Strides of the golden ratio spread the windows evenly over the text. The rate rises for a
 * twentieth of the run, and then falls in a straight line. */
static void train(const struct pass *p, struct text text)
{
    int64_t steps = p->settings->steps;
    uint32_t fraction = 0;
    for (int64_t step = 1; step <= steps; step++) {
        int64_t starts[B];
        for (int row = 0; row < B; row++) {
            fraction += 0x9e3779b9;
            starts[row] = (int64_t)(fraction * 0x1p-32 * (double)(text.count - T));
        }
        float done = ((float)step - 0.5F) / (float)steps;
        write_windows(p, text, starts);
        check(sm86t_store_set_rate(p->store, PEAK_RATE * fminf(20 * done, 1 - done), NULL));
        check(sm86t_graph_run(p->graph, SM86T_PHASE_ALL, NULL));
        if (step % 100 == 0 || step == steps || p->settings->trace)
            report(p, step);
    }
}

/* The mean over every token but the first, in nats. */
static double evaluate(const struct pass *p, struct text text)
{
    double total = 0;
    for (int64_t start = 0; start + 1 < text.count;) {
        int64_t starts[B];
        for (int row = 0; row < B; row++, start += T)
            starts[row] = start;
        float sum;
        write_windows(p, text, starts);
        check(sm86t_graph_run(p->graph, SM86T_PHASE_FORWARD, NULL));
        check(sm86t_graph_read(p->graph, p->loss, &sum, sizeof sum, NULL));
        total += sum;
    }
    return total / (double)(text.count - 1);
}

static void write_plan(const struct pass *p, const char *path)
{
    sm86t_build_plan_options description = {
        sizeof description, .system = "routed language model",
        .model = "LayerNorm, RoPE attention and routed GELU experts, over bytes",
        .objective = "sampled softmax of the next byte, with log-uniform negatives"};
    sm86t_build_plan *plan;
    check(sm86t_build_plan_create(&plan, p->graph, &description));
    check(sm86t_build_plan_save(plan, path));
    sm86t_build_plan_free(plan);
    printf("wrote the build plan %s\n", path);
}

/* ---- The command line. ----------------------------------------------------------------------- */

static const char HELP[] =
    "Usage: train_routed_lm TEXT [OPTION...]  trains on a file, holding out its last tenth\n\n"
    "  --device D       auto (the default), cpu, emu or cuda:N\n"
    "  --threads N      for the cpu device; default: every core\n"
    "  --steps N        default 2000\n"
    "  --router R       hash (the default) or learned\n"
    "  --dtype T        f32 (the default), or bf16 for the tensor cores\n"
    "  --no-fusion      runs each op on its own\n"
    "  --val-windows N  validates on only the first N windows of 64 bytes\n"
    "  --plan FILE      writes the build plan\n"
    "  --trace DIR      writes the first weights, the first gradients and every loss\n";

static int64_t read_number(const char *option, int least, int most)
{
    char *end;
    long long number = strtoll(optarg, &end, 10);
    if (end == optarg || *end || number < least || number > most)
        die(EXIT_USAGE, "%s is \"%s\", but must be a whole number from %d to %d", option, optarg,
            least, most);
    return number;
}

static bool is_second(const char *option, const char *first, const char *second)
{
    if (strcmp(optarg, first) != 0 && strcmp(optarg, second) != 0)
        die(EXIT_USAGE, "%s is \"%s\", but must be %s or %s", option, optarg, first, second);
    return strcmp(optarg, second) == 0;
}

static struct settings read_arguments(int argc, char **argv)
{
    static const struct option options[] = {
        {"device", required_argument, NULL, 'd'},
        {"steps", required_argument, NULL, 's'},
        {"router", required_argument, NULL, 'r'},
        {"dtype", required_argument, NULL, 'y'},
        {"no-fusion", no_argument, NULL, 'u'},
        {"val-windows", required_argument, NULL, 'v'},
        {"plan", required_argument, NULL, 'p'},
        {"trace", required_argument, NULL, 't'},
        {"threads", required_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {NULL},
    };
    struct settings s = {.steps = DEFAULT_STEPS, .val_windows = INT32_MAX};
    for (int key, index = 0; (key = getopt_long(argc, argv, ":h", options, &index)) != -1;) {
        if (key == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0) /* a letter */
            die(EXIT_USAGE, "unknown option -%c: see --help", optopt);
        bool has_value = !strchr("uh?:", key);
        if (has_value && (!*optarg || strncmp(optarg, "--", 2) == 0))
            die(EXIT_USAGE, "--%s needs a value", options[index].name);
        if (key == 'd')
            s.device = optarg;
        else if (key == 'j')
            s.threads = read_number("--threads", 1, 1024);
        else if (key == 's')
            s.steps = read_number("--steps", 0, INT32_MAX);
        else if (key == 'r')
            s.learns_routes = is_second("--router", "hash", "learned");
        else if (key == 'y')
            s.dtype = is_second("--dtype", "f32", "bf16") ? SM86T_BF16 : SM86T_F32;
        else if (key == 'u')
            s.is_unfused = true;
        else if (key == 'v')
            s.val_windows = read_number("--val-windows", 1, INT32_MAX);
        else if (key == 'p')
            s.plan = optarg;
        else if (key == 't')
            s.trace = optarg;
        else if (key == 'h')
            exit(fputs(HELP, stdout) < 0);
        else
            die(EXIT_USAGE, key == ':' ? "%s needs a value" : "unknown option %s: see --help",
                argv[optind - 1]);
    }
    if (optind != argc - 1)
        die(EXIT_USAGE, "give one TEXT to train on: see --help");
    s.text = argv[optind];
    return s;
}

static struct text read_text(const char *path)
{
    FILE *file = fopen(path, "rb");
    char *bytes = NULL;
    size_t count = 0;
    FILE *copy = open_memstream(&bytes, &count);
    for (int byte; file && copy && (byte = getc(file)) != EOF && putc(byte, copy) != EOF;)
        continue;
    if (!file || !feof(file) || fclose(copy) != 0)
        die(EXIT_FAILURE, "cannot read %s: %s", path, strerror(errno));
    fclose(file);
    if (count < 2 * (size_t)T)
        die(EXIT_FAILURE, "%s has %zu bytes, and needs at least %d", path, count, 2 * T);
    return (struct text){(uint8_t *)bytes, (int64_t)count};
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct settings settings = read_arguments(argc, argv);
    struct text all = read_text(settings.text);
    struct text trained = {all.tokens, all.count * 9 / 10};
    struct text held_out = {all.tokens + trained.count, all.count - trained.count};
    if (held_out.count > settings.val_windows * T)
        held_out.count = settings.val_windows * T + 1;
    rank_by_frequency(all, trained.count);

    sm86t_device *device;
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    sm86t_device_options cores = {sizeof cores, .threads = (uint32_t)settings.threads};
    check(sm86t_device_open(&device, settings.device, &cores));
    check(sm86t_device_describe(device, &info));
    printf("device: %s (%s)\n", info.name, info.description);

    sm86t_store *store;
    sm86t_store_options options = {sizeof options, .seed = 1};
    sm86t_optimizer adamw = {sizeof adamw, .beta2 = 0.99F, .weight_decay = 0.1F, .max_norm = 1};
    check(sm86t_store_create(&store, device, &options));
    struct pass training = compile_pass(store, &settings, true);
    struct pass validation = compile_pass(store, &settings, false);
    check(sm86t_store_set_optimizer(store, &adamw));
    if (settings.plan)
        write_plan(&training, settings.plan);
    if (settings.trace) {
        mkdir(settings.trace, 0777); /* if this fails, so will writing, which says why */
        trace(&training, 0, 0);
    }
    train(&training, trained);
    printf("val_loss %.4f\n", evaluate(&validation, held_out));

    sm86t_graph_free(training.graph);
    sm86t_graph_free(validation.graph);
    sm86t_store_free(store);
    sm86t_device_free(device);
    free(all.tokens);
    return EXIT_SUCCESS;
}

/* The smallest whole system: a 256 x 256 table that scores the byte after each byte.
 *
 *     train_bigram TEXT --save bigram.store --plan bigram.yaml --prompt 'ROMEO'
 *
 * It states what it needs of a device, trains inside one block of 16 MiB, saves and resumes,
 * answers a prompt, and writes the build plan that pins all of that. */
#include <sm86train/sm86train.h>

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    BYTE_VALUES = 256,
    BATCH = 4096,      /* byte pairs */
    STEP_BATCHES = 2,  /* whose gradients add up to one step */
    DECAY_STEPS = 250, /* over which the rate falls, and the default length of a run */
    ARENA_BYTES = 16 << 20,
    ARENA_ALIGNMENT = 256,
    ANSWER_BYTES = 40,
    EXIT_USAGE = 2
};

static const float FIRST_RATE = 0.4F;
static const float LAST_RATE = 0.004F;

static const char *const REALIZATIONS[] = {
    "sm86-byte-row-gather-f32-v1",
    "embedding", /* a byte's row of the table */
    "sm86-exact-full-256-cross-entropy-v1",
    "cross_entropy", /* over all 256 bytes */
    "sm86-adamw-f32-bounded-v1",
    "adamw", /* on clipped gradients */
    "sm86-greedy-argmax-256-v1",
    "argmax", /* the likeliest next byte */
    NULL,
};

static const sm86t_build_plan_options DESCRIPTION = {
    .size = sizeof DESCRIPTION,
    .system = "byte bigram",
    .model = "a 256 x 256 FP32 table, in a static arena of 16 MiB",
    .objective = "exact 256-way cross-entropy of the next byte",
    .checkpoint = "the table, both moments and the step count",
    .request_protocol = "a text prompt is answered with its greedy continuation",
    .realizations = REALIZATIONS,
};

struct settings {
    const char *text, *device, *prompt, *resume, *save, *plan, *check_plan;
    int64_t steps, threads;
};

__attribute__((format(printf, 2, 3))) static _Noreturn void die(int status, const char *format, ...)
{
    va_list values;
    fflush(stdout);
    va_start(values, format);
    fputs("train_bigram: ", stderr);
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

/* ---- The arena: all the memory that the store and the graphs get. ---------------------------- */

struct arena {
    char *start;
    uint64_t used;
};

static void *arena_allocate(void *context, uint64_t bytes)
{
    struct arena *arena = context;
    uint64_t taken = (bytes + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
    if (taken > ARENA_BYTES - arena->used)
        return NULL;
    arena->used += taken;
    return arena->start + arena->used - taken;
}

/* The whole arena goes back at once, at the end. */
static void arena_release(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static sm86t_device *admit_device(const char *name, uint32_t threads)
{
    sm86t_requirements requirements = {sizeof requirements, .free_memory_bytes = ARENA_BYTES,
                                       .mapped_range_end = ARENA_BYTES, .grid_x = BYTE_VALUES};
    sm86t_device_options options = {sizeof options, .threads = threads,
                                    .requirements = &requirements};
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    sm86t_device *device;
    check(sm86t_device_open(&device, name, &options));
    check(sm86t_device_describe(device, &info));
    printf("device: %s (%s), admitted\n", info.name, info.description);
    return device;
}

/* ---- The model. ------------------------------------------------------------------------------ */

struct pass {
    sm86t_graph *graph;
    sm86t_value bytes, labels; /* [rows] */
    sm86t_value guesses;       /* [rows]: the likeliest byte after each */
    sm86t_value loss[2];       /* the sum over the labels, and their count */
};

static struct pass compile_pass(sm86t_store *store, int64_t rows, bool trains)
{
    sm86t_tensor indices = {sizeof indices, SM86T_I32, .rank = 1, .shape = {rows}};
    sm86t_graph_options options = {sizeof options, trains ? SM86T_GRAPH_ACCUMULATE : 0};
    sm86t_value table;
    sm86t_value logits; /* [rows, 256] */
    struct pass p;
    check(sm86t_graph_create(&p.graph, store));
    check(sm86t_graph_input(p.graph, &p.bytes, &indices));
    check(sm86t_graph_input(p.graph, &p.labels, &indices));
    check(sm86t_graph_parameter(p.graph, &table, "table"));
    check(
        sm86t_graph_op(p.graph, &logits, 1, "embedding", (sm86t_value[]){table, p.bytes}, 2, NULL));
    check(sm86t_graph_op(p.graph, p.loss, 2, "cross_entropy", (sm86t_value[]){logits, p.labels}, 2,
                         NULL));
    check(sm86t_graph_op(p.graph, &p.guesses, 1, "argmax", &logits, 1, NULL));
    check(sm86t_graph_keep(p.graph, p.guesses));
    if (trains)
        check(sm86t_graph_loss(p.graph, p.loss[0], p.loss[1]));
    check(sm86t_graph_compile(p.graph, &options));
    return p;
}

static sm86t_store *create_store(sm86t_device *device, struct arena *arena)
{
    sm86t_allocator allocator = {sizeof allocator, .context = arena, .allocate = arena_allocate,
                                 .release = arena_release};
    sm86t_store_options options = {sizeof options, .allocator = &allocator};
    sm86t_parameter table = {sizeof table, .name = "table", .rank = 2,
                             .shape = {BYTE_VALUES, BYTE_VALUES}};
    sm86t_optimizer optimizer = {sizeof optimizer, .beta2 = 0.99F, .max_norm = 1};
    sm86t_store *store;
    check(sm86t_store_create(&store, device, &options));
    check(sm86t_store_add(store, &table));
    check(sm86t_store_set_optimizer(store, &optimizer));
    return store;
}

/* ---- Training. Batches and rates follow from the step alone, so a resumed run is the same. --- */

struct text {
    const uint8_t *bytes;
    int64_t pairs; /* one fewer than the bytes */
};

struct batch {
    int32_t bytes[BATCH], labels[BATCH];
};

static void write_batch(const struct pass *p, const struct batch *batch)
{
    check(sm86t_graph_write(p->graph, p->bytes, batch->bytes, sizeof batch->bytes, NULL));
    check(sm86t_graph_write(p->graph, p->labels, batch->labels, sizeof batch->labels, NULL));
}

/* Strides of the golden ratio spread every batch, and every run of them, evenly over the text. */
static void draw_batch(struct batch *batch, struct text text, int64_t number)
{
    const uint64_t golden = 0x9e3779b97f4a7c15;
    for (int i = 0; i < BATCH; i++) {
        uint64_t fraction = (uint64_t)(number * BATCH + i) * golden;
        int64_t at = (int64_t)((double)(fraction >> 16) * 0x1p-48 * (double)text.pairs);
        batch->bytes[i] = text.bytes[at];
        batch->labels[i] = text.bytes[at + 1];
    }
}

static sm86t_store_report observe(sm86t_store *store)
{
    sm86t_store_report report = SM86T_INIT(sm86t_store_report);
    check(sm86t_store_observe(store, &report, NULL));
    return report;
}

static void train(sm86t_store *store, const struct pass *p, struct text text, int64_t steps)
{
    static struct batch batch;
    for (int64_t step = observe(store).steps; step < steps; step++) {
        float rate = fmaxf(LAST_RATE, FIRST_RATE * (1 - (float)step / DECAY_STEPS));
        check(sm86t_store_clear_gradients(store, NULL));
        for (int part = 0; part < STEP_BATCHES; part++) {
            draw_batch(&batch, text, step * STEP_BATCHES + part);
            write_batch(p, &batch);
            check(sm86t_graph_run(p->graph, SM86T_PHASE_FORWARD | SM86T_PHASE_BACKWARD, NULL));
        }
        check(sm86t_store_set_rate(store, rate, NULL));
        check(sm86t_store_update(store, NULL));
        if ((step + 1) % 50 == 0 || step + 1 == steps)
            printf("step %lld loss %.4f\n", (long long)step + 1, observe(store).loss);
    }
}

/* The mean over every pair, in nats. */
static double evaluate(const struct pass *p, struct text text)
{
    static struct batch batch;
    double total = 0;
    for (int64_t first = 0; first < text.pairs; first += BATCH) {
        for (int64_t i = 0, at = first; i < BATCH; i++, at++) {
            batch.bytes[i] = at < text.pairs ? text.bytes[at] : 0;
            batch.labels[i] = at < text.pairs ? text.bytes[at + 1] : SM86T_IGNORE_LABEL;
        }
        float sum;
        write_batch(p, &batch);
        check(sm86t_graph_run(p->graph, SM86T_PHASE_FORWARD, NULL));
        check(sm86t_graph_read(p->graph, p->loss[0], &sum, sizeof sum, NULL));
        total += sum;
    }
    return total / (double)text.pairs;
}

static void answer(sm86t_store *store, const char *prompt)
{
    struct pass p = compile_pass(store, 1, false);
    int32_t byte = (uint8_t)prompt[strlen(prompt) - 1];
    printf("continuation: %s", prompt);
    for (int i = 0; i < ANSWER_BYTES; i++) {
        check(sm86t_graph_write(p.graph, p.bytes, &byte, sizeof byte, NULL));
        check(sm86t_graph_run(p.graph, SM86T_PHASE_FORWARD, NULL));
        check(sm86t_graph_read(p.graph, p.guesses, &byte, sizeof byte, NULL));
        printf(byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    putchar('\n');
    sm86t_graph_free(p.graph);
}

/* ---- The build plan. ------------------------------------------------------------------------- */

static void write_plan(const struct pass *p, const char *path)
{
    sm86t_build_plan *plan;
    check(sm86t_build_plan_create(&plan, p->graph, &DESCRIPTION));
    check(sm86t_build_plan_save(plan, path));
    sm86t_build_plan_free(plan);
    printf("wrote the build plan %s\n", path);
}

static void check_plan(const struct pass *p, const char *path)
{
    sm86t_build_plan *plan;
    uint32_t count;
    check(sm86t_build_plan_load(&plan, path));
    check(sm86t_build_plan_check(plan, p->graph, &DESCRIPTION, &count));
    for (uint32_t at = 0; at < count; at++) {
        sm86t_difference found = SM86T_INIT(sm86t_difference);
        check(sm86t_build_plan_difference(plan, at, &found));
        printf("%s: the plan has %s, and this run %s\n", found.path,
               found.recorded ? found.recorded : "nothing",
               found.current ? found.current : "nothing");
    }
    sm86t_build_plan_free(plan);
    if (count)
        die(EXIT_FAILURE, "this run differs from %s in %u value%s", path, count,
            count > 1 ? "s" : "");
    printf("this run is as %s has it\n", path);
}

/* ---- The command line. ----------------------------------------------------------------------- */

static const char HELP[] =
    "Usage: train_bigram TEXT [OPTION...]  trains on a file, holding out its last tenth\n\n"
    "  --device D         auto (the default), cpu, emu or cuda:N\n"
    "  --threads N        for the cpu device; default: every core\n"
    "  --steps N          trains until N steps are made in all; default 250\n"
    "  --prompt WORDS     what to continue; default \"The\"\n"
    "  --save FILE        saves the parameter store at the end\n"
    "  --resume FILE      starts from a saved one\n"
    "  --plan FILE        writes the build plan\n"
    "  --check-plan FILE  lists what differs from a build plan, and stops if anything does\n";

static int64_t read_number(const char *option, const char *text, int least, int most)
{
    char *end;
    long long number = strtoll(text, &end, 10);
    if (*end || number < least || number > most)
        die(EXIT_USAGE, "%s is \"%s\", but must be a whole number from %d to %d", option, text,
            least, most);
    return number;
}

static struct settings read_arguments(int argc, char **argv)
{
    struct settings s = {.prompt = "The"};
    const char *steps = NULL, *threads = NULL;
    const char **values[] = {&s.device, &threads,  &steps,  &s.prompt,
                             &s.save,   &s.resume, &s.plan, &s.check_plan};
    static const struct option options[] = {
        {"device", required_argument},    {"threads", required_argument},
        {"steps", required_argument},     {"prompt", required_argument},
        {"save", required_argument},      {"resume", required_argument},
        {"plan", required_argument},      {"check-plan", required_argument},
        {"help", no_argument, NULL, 'h'}, {NULL},
    };
    for (int key, index = 0; (key = getopt_long(argc, argv, ":h", options, &index)) != -1;) {
        if (key == 'h') {
            fputs(HELP, stdout);
            exit(EXIT_SUCCESS);
        }
        if (key == '?' && optopt && strncmp(argv[optind - 1], "--", 2) != 0) /* a letter */
            die(EXIT_USAGE, "unknown option -%c: see --help", optopt);
        if (key == '?')
            die(EXIT_USAGE, "unknown option %s: see --help", argv[optind - 1]);
        if (key == ':')
            die(EXIT_USAGE, "%s needs a value", argv[optind - 1]);
        if (!*optarg || strncmp(optarg, "--", 2) == 0)
            die(EXIT_USAGE, "--%s needs a value", options[index].name);
        *values[index] = optarg;
    }
    if (optind != argc - 1)
        die(EXIT_USAGE, "give one TEXT to train on: see --help");
    s.text = argv[optind];
    s.steps = steps ? read_number("--steps", steps, 0, INT32_MAX) : DECAY_STEPS;
    s.threads = threads ? read_number("--threads", threads, 1, 1024) : 0;
    return s;
}

/* Reads to the end, so that a pipe will do. */
static uint8_t *read_file(const char *path, int64_t *size)
{
    FILE *file = fopen(path, "rb");
    uint8_t *bytes = NULL;
    *size = 0;
    for (size_t room = 1 << 20; file && !feof(file) && !ferror(file); room *= 2) {
        bytes = realloc(bytes, room); /* NOLINT(bugprone-suspicious-realloc-usage): it ends here */
        if (!bytes)
            die(EXIT_FAILURE, "%s does not fit in memory", path);
        *size += (int64_t)fread(bytes + *size, 1, room - *size, file);
    }
    if (!file || ferror(file))
        die(EXIT_FAILURE, "cannot read %s: %s", path, strerror(errno));
    fclose(file);
    return bytes;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct settings settings = read_arguments(argc, argv);
    int64_t size;
    uint8_t *bytes = read_file(settings.text, &size);
    int64_t trained = size * 9 / 10;
    if (size - trained < 2)
        die(EXIT_FAILURE, "%s has %lld bytes, and needs at least 11", settings.text,
            (long long)size);

    sm86t_device *device = admit_device(settings.device, (uint32_t)settings.threads);
    struct arena arena = {0};
    check(sm86t_device_allocate(device, (void **)&arena.start, ARENA_BYTES));
    sm86t_store *store = create_store(device, &arena);
    struct pass pass = compile_pass(store, BATCH, true);
    if (settings.check_plan)
        check_plan(&pass, settings.check_plan);
    if (settings.plan)
        write_plan(&pass, settings.plan);
    if (settings.resume)
        check(sm86t_store_load(store, settings.resume, NULL));

    train(store, &pass, (struct text){bytes, trained - 1}, settings.steps);
    if (settings.save)
        check(sm86t_store_save(store, settings.save, NULL));
    answer(store, settings.prompt);
    printf("arena: %llu of %d bytes\n", (unsigned long long)arena.used, ARENA_BYTES);
    printf("val_loss %.4f\n", evaluate(&pass, (struct text){bytes + trained, size - trained - 1}));

    sm86t_graph_free(pass.graph);
    sm86t_store_free(store);
    sm86t_device_release(device, arena.start);
    sm86t_device_free(device);
    free(bytes);
    return EXIT_SUCCESS;
}

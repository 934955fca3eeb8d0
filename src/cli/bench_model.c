#include "bench_model.h"

#include "cli.h"

#include <sm86train/emu.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const uint64_t AMPLE_MEMORY_BYTES = UINT64_C(1) << 40;
static const double GIBIBYTE = 1 << 30;

/* The launches of one kernel with one grid, which took the same time. */
struct share {
    char name[SM86T_VARIANT_BYTES];
    sm86emu_launch launch;
    int count;
};

static struct {
    __typeof__(sm86emu_set) *set;
    __typeof__(sm86emu_setting_word) *setting_word;
    __typeof__(sm86emu_unit_name) *unit_name;
    __typeof__(sm86emu_observe) *observe;
    __typeof__(sm86emu_describe_card) *describe_card;
} emulator;

static const char *card_name;
static struct share *shares;
static size_t share_count;
static bool is_out_of_memory;

void bench_model_choose(const char *card)
{
    cli_emulator_function("sm86emu_set", &emulator.set);
    cli_emulator_function("sm86emu_setting_word", &emulator.setting_word);
    cli_emulator_function("sm86emu_unit_name", &emulator.unit_name);
    cli_emulator_function("sm86emu_observe", &emulator.observe);
    cli_emulator_function("sm86emu_describe_card", &emulator.describe_card);
    for (int at = 0; at < SM86EMU_CARD_COUNT; at++) {
        card_name = emulator.setting_word(SM86EMU_CARD, at);
        if (strcmp(card, card_name) == 0) {
            emulator.set(SM86EMU_CARD, at);
            emulator.set(SM86EMU_RUN, SM86EMU_RUN_ALL); /* for the device's check of itself */
            emulator.set(SM86EMU_MEMORY_BYTES, AMPLE_MEMORY_BYTES);
            return;
        }
    }
    cli_fail(CLI_EXIT_USAGE, "--model is \"%s\", but must be rtx3090, rtx3060 or a6000", card);
}

void bench_model_stop_running(void)
{
    emulator.set(SM86EMU_RUN, SM86EMU_RUN_SAMPLE);
}

static void add_launch(void *context, const sm86emu_launch *launch)
{
    (void)context;
    for (size_t at = 0; at < share_count; at++) {
        struct share *share = &shares[at];
        if (strcmp(share->name, launch->name) == 0 && share->launch.cycles == launch->cycles &&
            memcmp(share->launch.grid, launch->grid, sizeof launch->grid) == 0) {
            share->count++;
            return;
        }
    }
    struct share *more = realloc(shares, (share_count + 1) * sizeof *shares);
    is_out_of_memory |= !more;
    if (!more)
        return;
    shares = more;
    shares[share_count] = (struct share){.launch = *launch, .count = 1};
    snprintf(shares[share_count++].name, sizeof shares->name, "%s", launch->name);
}

void bench_model_observe(void)
{
    emulator.observe(add_launch, NULL);
}

static double seconds_of(const struct share *share)
{
    return share->count * share->launch.seconds;
}

static int compare_shares(const void *left, const void *right)
{
    double difference = seconds_of(right) - seconds_of(left);
    return (difference > 0) - (difference < 0);
}

static void print_share(const struct share *share, double seconds)
{
    const sm86emu_launch *launch = &share->launch;
    int busiest = 0;
    for (int unit = 0; unit < SM86EMU_UNIT_COUNT; unit++)
        busiest = launch->busy[unit] > launch->busy[busiest] ? unit : busiest;
    printf("%5.1f%% %9.3f %8d %10.1f %8llu  %-6s %3.0f%%  %s\n", 100 * seconds_of(share) / seconds,
           1e3 * seconds_of(share), share->count, 1e6 * launch->seconds,
           (unsigned long long)launch->counted.blocks, emulator.unit_name(busiest),
           100 * launch->busy[busiest], share->name);
}

void bench_model_report(int64_t tokens, double flops_per_token, sm86t_dtype dtype)
{
    emulator.observe(NULL, NULL);
    if (is_out_of_memory)
        cli_fail(CLI_EXIT_FAILED, "out of memory");
    qsort(shares, share_count, sizeof *shares, compare_shares);
    double seconds = 0;
    int launches = 0;
    for (size_t at = 0; at < share_count; at++) {
        seconds += seconds_of(&shares[at]);
        launches += shares[at].count;
    }
    printf("%6s %9s %8s %10s %8s  %-11s  %s\n", "share", "ms", "launches", "us each", "blocks",
           "busiest", "kernel");
    for (size_t at = 0; at < share_count; at++)
        print_share(&shares[at], seconds);
    free(shares);

    sm86emu_card card;
    emulator.describe_card(&card);
    double peak_flops = dtype == SM86T_F32 ? card.f32_flops : card.bf16_flops;
    double rate = (double)tokens / seconds;
    printf("memory: %.2f GiB allocated, %s the card's %.0f GiB\n",
           (double)card.allocated_bytes / GIBIBYTE,
           card.allocated_bytes <= card.memory_bytes ? "of" : "which is MORE than",
           (double)card.memory_bytes / GIBIBYTE);
    printf("step: %.3f ms in %d launches, modelled on %s; at %.2f GFLOP a token, %.1f%% of the "
           "peak of %.1f TFLOP/s\n",
           1e3 * seconds, launches, card_name, flops_per_token / 1e9,
           100 * rate * flops_per_token / peak_flops, peak_flops / 1e12);
    printf("tokens per second, modelled:\n%.1f\n", rate);
}

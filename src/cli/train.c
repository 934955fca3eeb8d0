/* sm86train train: runs a run file, and shows how it is going. */
#include "settings.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    OPTION_DRY_RUN
};

enum {
    EXIT_BY_SIGNAL = 128,
    PATH_BYTES = 64,
    LINES_IN_A_FILE = 100 /* of progress, where one cannot be drawn over the last */
};

static const double PACE_MEMORY = 0.9;

struct display {
    bool is_terminal;
    bool is_line_open;
    double step_seconds; /* a moving average */
};

static volatile sig_atomic_t caught;
static volatile sig_atomic_t has_peers;

static void catch_signal(int number)
{
    const char *notice =
        !has_peers ? "\nstopping after this step, with a checkpoint; Ctrl-C again quits at once\n"
        : number == SIGUSR1
            ? "\nstopping after this step, with a checkpoint\n"
            : "\nsm86train: another rank has died, or the job was told to end; the same command "
              "goes on from the last checkpoint\n"; /* mpirun kills what is left in a second */
    caught = number;
    ssize_t ignored = write(STDERR_FILENO, notice, strlen(notice));
    (void)ignored;
}

/* Until there is something to save, they end the program as usual. */
static void catch_signals(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1};
    for (size_t at = 0; at < COUNT_OF(numbers); at++) {
        struct sigaction before;
        struct sigaction action = {.sa_handler = catch_signal, .sa_flags = SA_RESTART};
        action.sa_flags |= numbers[at] == SIGINT ? SA_RESETHAND : 0;
        sigaction(numbers[at], NULL, &before);
        if (numbers[at] != SIGHUP || before.sa_handler != SIG_IGN) /* as nohup leaves it */
            sigaction(numbers[at], &action, NULL);
    }
    /* Ctrl-C also ends a program that reads our output, and the save must still be made. */
    signal(SIGPIPE, SIG_IGN);
}

static void end_line(struct display *display)
{
    if (display->is_line_open)
        putchar('\n');
    display->is_line_open = false;
}

static void show_note(void *context, const char *line)
{
    end_line(context);
    puts(line);
    fflush(stdout);
}

static void print_step(const struct display *display, const sm86t_lm_progress *progress)
{
    long long left =
        (long long)((double)(progress->steps - progress->step) * display->step_seconds);
    printf("  loss %.4f  lr %.2e  %.0f tokens/s  %lld:%02lld:%02lld left", progress->loss,
           progress->rate, (double)progress->positions / progress->seconds, left / 3600,
           left / 60 % 60, left % 60);
}

static uint32_t show_progress(void *context, const sm86t_lm_progress *progress)
{
    struct display *display = context;
    if (!progress->flags) {
        has_peers = progress->ranks > 1;
        catch_signals();
        return 0;
    }
    if (progress->rank)
        return caught;
    double memory = display->step_seconds > 0 ? PACE_MEMORY : 0;
    display->step_seconds = memory * display->step_seconds + (1 - memory) * progress->seconds;
    bool is_validated = progress->flags & SM86T_LM_PROGRESS_VALIDATED;
    int64_t period = (progress->steps + LINES_IN_A_FILE - 1) / LINES_IN_A_FILE;
    if (!display->is_terminal && !is_validated && progress->step % period &&
        progress->step < progress->steps)
        return caught;

    printf("%sstep %lld/%lld", display->is_terminal ? "\r\033[K" : "", (long long)progress->step,
           (long long)progress->steps);
    if (progress->flags & SM86T_LM_PROGRESS_STEPPED)
        print_step(display, progress);
    if (is_validated)
        printf("  val_loss %.4f", progress->validation_loss);
    display->is_line_open = true;
    if (is_validated || !display->is_terminal)
        end_line(display);
    fflush(stdout);
    return caught;
}

/* mpirun gives every rank a terminal, and copies from that to its own output, which may be none. */
static bool writes_to_terminal(void)
{
    char path[PATH_BYTES];
    char target[PATH_BYTES] = "";
    if (!isatty(STDOUT_FILENO) || !getenv("OMPI_COMM_WORLD_SIZE"))
        return isatty(STDOUT_FILENO);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)getppid(), STDOUT_FILENO);
    return readlink(path, target, sizeof target - 1) > 0 &&
           (strstr(target, "/dev/pts/") || strstr(target, "/dev/tty"));
}

static void train(const sm86t_lm_run *run)
{
    sm86t_lm_progress last = SM86T_INIT(sm86t_lm_progress);
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on a file's size is an error, as a full disk is */
    sm86t_status status = sm86t_lm_train(run, &last);
    end_line(run->context);
    if (last.rank) /* rank 0 speaks for all, and its exit status is the job's */
        return;
    cli_check(status);
    if (last.step < last.steps)
        cli_fail(EXIT_BY_SIGNAL + (caught ? caught : SIGTERM), /* or another rank caught it */
                 "stopped after step %lld of %lld%s: the same command goes on from there",
                 (long long)last.step, (long long)last.steps,
                 last.step ? ", and saved a checkpoint" : "");
    if (last.flags & SM86T_LM_PROGRESS_VALIDATED)
        printf("val_loss %.6f\n", last.validation_loss);
}

static void run(const struct cli_arguments *arguments)
{
    struct cli_settings settings = {0};
    cli_settings_add_operands(&settings, arguments);
    cli_settings_add_options(&settings, arguments);
    struct display display = {.is_terminal = writes_to_terminal()};
    sm86t_lm_run run = {
        .size = sizeof run,
        .setting_count = settings.count,
        .file = arguments->operand,
        .settings = (const char *const *)settings.texts,
        .context = &display,
        .note = show_note,
        .progress = show_progress,
        .flags = SM86T_LM_RUN_JOIN_RANKS,
    };
    sm86t_lm_needs needs = SM86T_INIT(sm86t_lm_needs);
    if (arguments->values[OPTION_DRY_RUN])
        cli_check(sm86t_lm_dry_run(&run, &needs));
    else
        train(&run);
    cli_settings_free(&settings);
}

const struct cli_command cli_train = {
    .name = "train",
    .operand = "RUN.yaml",
    .more = "[KEY=VALUE...]",
    .summary = "Trains or fine-tunes a model as a run file says, or resumes it.",
    .options =
        {
            [OPTION_DRY_RUN] = {"dry-run", NULL,
                                "only check the run, and print the memory that it needs"},
            CLI_BASE_OPTION,
            CLI_DEVICE_OPTION,
            CLI_THREADS_OPTION,
            CLI_DTYPE_OPTION,
        },
    .run = run,
};

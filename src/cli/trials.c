#include "trials.h"

#include "cli.h"

#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    TRIAL_SECONDS = 120
};

const sm86t_backend trial_backends[TRIAL_BACKENDS] = {SM86T_BACKEND_SM86, SM86T_BACKEND_PTX,
                                                      SM86T_BACKEND_CUBLASLT};

/* A child says what it is about to try before it tries, so that a crash can be put down to that. */
struct message {
    enum {
        STARTING,
        FINISHED
    } kind;
    uint32_t number; /* entry * TRIAL_BACKENDS + backend */
    sm86t_trial trial;
};

static volatile sig_atomic_t is_stopped;

static void stop(int number)
{
    (void)number;
    is_stopped = true;
}

/* With no SA_RESTART, so that it ends the wait for a child's message. */
static void on_stop_signals(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static void send(FILE *pipe, const struct message *message)
{
    if (fwrite(message, sizeof *message, 1, pipe) != 1 || fflush(pipe) != 0)
        _exit(CLI_EXIT_FAILED);
}

/* An entry that does not fit on the card leaves the others to be tried. */
static void run_trial(sm86t_device *device, uint32_t entry, sm86t_backend backend,
                      sm86t_trial *trial)
{
    sm86t_status status = sm86t_trial_run(device, entry, backend, trial);
    if (status != SM86T_ERROR_OUT_OF_MEMORY) {
        cli_check(status);
        return;
    }
    trial->outcome = SM86T_OUTCOME_UNAVAILABLE;
    snprintf(trial->message, sizeof trial->message, "%.255s", sm86t_last_error());
}

/* It stops after a failure of something that ran, which may have left the device unusable. */
static _Noreturn void work(const char *name, const char *pattern, uint32_t first, FILE *pipe)
{
    sm86t_device *device = NULL;
    on_stop_signals(SIG_DFL);
    unsetenv("SM86TRAIN_EVIDENCE");
    cli_check(sm86t_device_open(&device, name, NULL));
    sm86t_device_info info = SM86T_INIT(sm86t_device_info);
    cli_check(sm86t_device_describe(device, &info));
    for (uint32_t number = first; number < sm86t_catalogue_count() * TRIAL_BACKENDS; number++) {
        struct message message = {STARTING, number, SM86T_INIT(sm86t_trial)};
        uint32_t entry = number / TRIAL_BACKENDS;
        sm86t_backend backend = trial_backends[number % TRIAL_BACKENDS];
        const char *contract;
        cli_check(sm86t_catalogue_contract(entry, &contract));
        if (fnmatch(pattern, contract, 0) != 0)
            continue;
        cli_check(sm86t_trial_describe(device, entry, &message.trial));
        send(pipe, &message);
        alarm(TRIAL_SECONDS);
        run_trial(device, entry, backend, &message.trial);
        message.kind = FINISHED;
        send(pipe, &message);
        if (message.trial.outcome == SM86T_OUTCOME_FAILED && (info.target->backends & backend))
            break;
    }
    _exit(EXIT_SUCCESS);
}

struct collector {
    trials_receiver *receive;
    void *context;
    sm86t_trial trials[TRIAL_BACKENDS];
    uint32_t next;
};

static void collect(struct collector *collector, const struct message *message)
{
    collector->trials[message->number % TRIAL_BACKENDS] = message->trial;
    collector->next = message->number + 1;
    if (collector->next % TRIAL_BACKENDS == 0)
        collector->receive(collector->context, collector->trials);
}

/* Gives whether there may be trials left. */
static bool supervise(struct collector *collector, pid_t child, FILE *pipe)
{
    struct message last = {FINISHED};
    for (struct message message; !is_stopped && fread(&message, sizeof message, 1, pipe) == 1;
         last = message) {
        if (message.kind == FINISHED)
            collect(collector, &message);
    }
    if (is_stopped)
        kill(child, SIGKILL);
    int ending = 0;
    while (waitpid(child, &ending, 0) < 0 && errno == EINTR)
        continue;
    if (is_stopped) /* which is no fault of the trial that it cut short */
        return false;
    if (last.kind == STARTING) {
        last.trial.outcome = SM86T_OUTCOME_FAILED;
        snprintf(last.trial.message, sizeof last.trial.message, "its process ended: %s",
                 !WIFSIGNALED(ending)          ? "an error"
                 : WTERMSIG(ending) == SIGALRM ? "it timed out"
                                               : strsignal(WTERMSIG(ending)));
        collect(collector, &last);
    } else if (WIFSIGNALED(ending)) {
        cli_fail(CLI_EXIT_FAILED, "the device could not be used: %s", strsignal(WTERMSIG(ending)));
    } else if (ending != 0) {
        exit(WEXITSTATUS(ending)); /* the child has said why */
    }
    return last.trial.outcome == SM86T_OUTCOME_FAILED;
}

bool trials_run(const char *device, uint32_t first_entry, const char *pattern,
                trials_receiver *receive, void *context)
{
    struct collector collector = {receive, context, .next = first_entry * TRIAL_BACKENDS};
    on_stop_signals(stop);
    for (bool goes_on = true; goes_on;) {
        int ends[2];
        fflush(NULL);
        pid_t child = pipe(ends) == 0 ? fork() : -1;
        if (child < 0)
            cli_fail(CLI_EXIT_FAILED, "cannot start a process: %s", strerror(errno));
        bool is_child = child == 0;
        close(ends[!is_child]);
        FILE *stream = fdopen(ends[is_child], is_child ? "w" : "r");
        if (!stream)
            cli_fail(CLI_EXIT_FAILED, "out of memory");
        if (is_child)
            work(device, pattern, collector.next, stream);
        goes_on = supervise(&collector, child, stream);
        fclose(stream);
    }
    on_stop_signals(SIG_DFL);
    return !is_stopped;
}

/* Runs the catalogue's trials in child processes, so that a fault ends only the trial that made it.
 */
#ifndef CLI_TRIALS_H
#define CLI_TRIALS_H

#include <sm86train/qualify.h>

#include <stdbool.h>

enum {
    TRIAL_BACKENDS = 3
};

extern const sm86t_backend trial_backends[TRIAL_BACKENDS];

/* Gets an entry's trials, in the order of trial_backends. */
typedef void trials_receiver(void *context, const sm86t_trial trials[TRIAL_BACKENDS]);

/* Tries the entries, from the first given, whose contract matches the shell pattern. This process
 * never starts the driver, since its children could not use it then. It exits if the device cannot
 * be opened, and gives false if SIGINT or SIGTERM stopped it early. */
bool trials_run(const char *device, uint32_t first_entry, const char *pattern,
                trials_receiver *receive, void *context);

#endif

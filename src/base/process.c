#include "base/process.h"

#include "base/file.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    INPUT,
    OUTPUT,
    LOG,
    FILES
};

static sm86t_status run(const char *const *words, const char *log, bool *succeeded)
{
    posix_spawn_file_actions_t actions;
    pid_t child;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    int error = posix_spawnp(&child, words[0], &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return failure(SM86T_ERROR_IO, "cannot run %s: %s", words[0], strerror(error));
    int ending = -1;
    while (waitpid(child, &ending, 0) < 0 && errno == EINTR)
        continue;
    *succeeded = ending == 0;
    return SM86T_OK;
}

static sm86t_status translate(const char *program, const char *const *options, const char *text,
                              char paths[FILES][PATH_MAX], struct buffer *out)
{
    const char *words[PROCESS_MOST_OPTIONS + 5] = {program};
    int count = 1;
    while (*options && count <= PROCESS_MOST_OPTIONS)
        words[count++] = *options++;
    words[count++] = "-o";
    words[count++] = paths[OUTPUT];
    words[count] = paths[INPUT];

    bool succeeded;
    TRY(file_write_whole(paths[INPUT], text, strlen(text)));
    TRY(run(words, paths[LOG], &succeeded));
    TRY(file_read_whole(paths[succeeded ? OUTPUT : LOG], UINT32_MAX, out));
    return succeeded
               ? SM86T_OK
               : failure(SM86T_ERROR_FORMAT, "%.*s", (int)strcspn(out->data, "\n"), out->data);
}

sm86t_status process_translate(const char *program, const char *const *options, const char *text,
                               struct buffer *out)
{
    static const char *const names[FILES] = {"input", "output", "log"};
    const char *parent = system_environment("TMPDIR");
    char folder[PATH_MAX - 16];
    char paths[FILES][PATH_MAX];
    snprintf(folder, sizeof folder, "%s/sm86train-XXXXXX", parent ? parent : "/tmp");
    if (!mkdtemp(folder))
        return failure(SM86T_ERROR_IO, "cannot make %s: %s", folder, strerror(errno));
    for (int i = 0; i < FILES; i++)
        snprintf(paths[i], sizeof paths[i], "%s/%s", folder, names[i]);
    sm86t_status status = translate(program, options, text, paths, out);
    for (int i = 0; i < FILES; i++)
        unlink(paths[i]);
    rmdir(folder);
    return status;
}

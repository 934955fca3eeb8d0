/* Folders, atomic writes and whole reads, on POSIX. */
#include "file.h"

#include "abi.h"

#include <sm86train/lm.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TEMPORARY_SUFFIX_BYTES = 40,
    LEAST_HASH_DIGITS = 40
};

sm86t_status lm_cannot(const char *action, const char *path, int error)
{
    return lm_fail(error == ENOMEM ? SM86T_ERROR_OUT_OF_MEMORY : SM86T_ERROR_IO, "cannot %s %s: %s",
                   action, path, strerror(error));
}

sm86t_status lm_path_join(char path[PATH_MAX], const char *folder, const char *name)
{
    LM_REQUIRE(name && *name, "the path is empty");
    int length = snprintf(path, PATH_MAX, "%s%s%s", folder ? folder : "", folder ? "/" : "", name);
    LM_DEMAND(SM86T_ERROR_IO, length + TEMPORARY_SUFFIX_BYTES < PATH_MAX,
              "the path that starts %.40s is too long", path);
    return SM86T_OK;
}

bool lm_file_is_foreign(const char *path, const char *start)
{
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size == 0)
        return false;
    int file = open(path, O_RDONLY | O_CLOEXEC); /* fopen would also fail for lack of memory */
    if (file < 0)
        return true;
    for (char byte; *start && read(file, &byte, 1) == 1 && byte == *start;)
        start++;
    close(file);
    return *start;
}

/* Unlike mkstemp, this gives the file the permissions that any new one would have. */
static FILE *open_temporary(struct lm_output *output)
{
    static atomic_uint serial;
    FILE *stream;
    do {
        snprintf(output->temporary, PATH_MAX, "%.*s.partial-%d-%u",
                 PATH_MAX - TEMPORARY_SUFFIX_BYTES, output->path, (int)getpid(), serial++);
        stream = fopen(output->temporary, "wbxe");
    } while (!stream && errno == EEXIST);
    return stream;
}

sm86t_status lm_output_open(struct lm_output *output, const char *folder, const char *name)
{
    LM_TRY(lm_path_join(output->path, folder, name));
    /* Renaming would fail on a folder only at the end, and would replace a device. */
    struct stat facts;
    LM_DEMAND(SM86T_ERROR_IO, stat(output->path, &facts) != 0 || S_ISREG(facts.st_mode),
              "cannot write %s: it is there already, and is not a plain file", output->path);
    output->stream = open_temporary(output);
    if (output->stream)
        return SM86T_OK;
    output->temporary[0] = '\0';
    return folder ? lm_cannot("write in", folder, errno) : lm_cannot("write", output->path, errno);
}

void lm_output_write(struct lm_output *output, const void *bytes, size_t count)
{
    if (count && !output->error && fwrite(bytes, 1, count, output->stream) != count)
        output->error = errno ? errno : EIO;
    output->size += count;
}

void lm_output_pad(struct lm_output *output, char filler, size_t alignment)
{
    while (output->size % alignment)
        lm_output_write(output, &filler, 1);
}

static void close_output(struct lm_output *output, bool keep)
{
    if (keep && !output->error && (fflush(output->stream) || fsync(fileno(output->stream))))
        output->error = errno;
    if (fclose(output->stream) != 0 && !output->error)
        output->error = errno;
    output->stream = NULL;
}

/* Makes a rename outlast a power cut, on the file systems that allow it. */
static void flush_folder_of(char *path)
{
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    fsync(folder);
    close(folder);
}

sm86t_status lm_outputs_finish(struct lm_output *outputs, size_t count, sm86t_status status)
{
    for (struct lm_output *output = outputs; output < outputs + count; output++) {
        if (output->stream)
            close_output(output, status == SM86T_OK);
        if (output->error && status == SM86T_OK)
            status = lm_cannot("write", output->path, output->error);
    }
    for (struct lm_output *output = outputs; output < outputs + count; output++) {
        if (!output->temporary[0])
            continue;
        if (status == SM86T_OK && rename(output->temporary, output->path) != 0)
            status = lm_cannot("write", output->path, errno);
        if (status == SM86T_OK)
            flush_folder_of(output->temporary);
        else
            unlink(output->temporary);
    }
    return status;
}

bool lm_file_exists(const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct stat facts;
    int length = snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return length < PATH_MAX && lstat(path, &facts) == 0;
}

bool lm_is_folder(const char *path)
{
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

sm86t_status lm_path_absolute(char absolute[PATH_MAX], const char *path)
{
    return realpath(path, absolute) ? SM86T_OK : lm_cannot("find", path, errno);
}

/* A Hugging Face cache names each by its hash. */
static bool is_blob(const char *target)
{
    const char *name = strrchr(target, '/') + 1;
    size_t digits = strspn(name, "0123456789abcdef");
    return digits >= LEAST_HASH_DIGITS && !name[digits] && strstr(target, "/blobs/");
}

static bool may_lead_to(const char *target, const char *folder, const char *name)
{
    size_t length = strlen(folder);
    bool is_within = strncmp(target, folder, length) == 0 && target[length] == '/';
    return is_within || is_blob(target) || strcmp(strrchr(target, '/') + 1, name) == 0;
}

sm86t_status lm_path_of_member(char path[PATH_MAX], const char *folder, const char *name)
{
    char target[PATH_MAX];
    char whole_folder[PATH_MAX];
    struct stat facts;
    LM_TRY(lm_path_join(path, folder, name));
    if (!realpath(path, target) || !realpath(folder, whole_folder) || stat(target, &facts) != 0)
        return lm_cannot("read", path, errno);
    LM_DEMAND(SM86T_ERROR_IO, S_ISREG(facts.st_mode), "cannot read %s: it is not a plain file",
              path);
    LM_DEMAND(SM86T_ERROR_IO, may_lead_to(target, whole_folder, name),
              "cannot read %s: it is a link to %s, which is outside its folder and has another "
              "name: put a copy in its place",
              path, target);
    return SM86T_OK;
}

sm86t_status lm_input_open(struct lm_input *input, const char *folder, const char *name)
{
    input->descriptor = -1;
    LM_TRY(folder ? lm_path_of_member(input->path, folder, name)
                  : lm_path_join(input->path, NULL, name));
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    input->descriptor = open(input->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat facts;
    if (input->descriptor < 0 || fstat(input->descriptor, &facts) != 0)
        return lm_cannot("read", input->path, errno);
    LM_DEMAND(SM86T_ERROR_IO, S_ISREG(facts.st_mode), "cannot read %s: it is not a plain file",
              input->path);
    input->size = facts.st_size;
    return SM86T_OK;
}

sm86t_status lm_input_read(const struct lm_input *input, uint64_t offset, void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t got =
            pread(input->descriptor, (char *)bytes + done, count - done, (off_t)(offset + done));
        LM_DEMAND(SM86T_ERROR_FORMAT, got != 0, "%s is cut short", input->path);
        if (got < 0 && errno != EINTR)
            return lm_cannot("read", input->path, errno);
        done += got > 0 ? got : 0;
    }
    return SM86T_OK;
}

void lm_input_close(struct lm_input *input)
{
    if (input->descriptor >= 0)
        close(input->descriptor);
    input->descriptor = -1;
}

sm86t_status lm_file_remove(const char *folder, const char *name)
{
    char path[PATH_MAX];
    LM_TRY(lm_path_join(path, folder, name));
    return unlink(path) == 0 || errno == ENOENT ? SM86T_OK : lm_cannot("remove", path, errno);
}

void lm_files_sweep(const char *folder, const char *pattern, const char *spared)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (fnmatch(pattern, entry->d_name, FNM_EXTMATCH) == 0 &&
            !(spared && strcmp(entry->d_name, spared) == 0))
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}

sm86t_status lm_folder_lock(int *lock, const char *folder)
{
    *lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock < 0)
        return lm_cannot("open", folder, errno);
    /* A file system that has no locks is used without one. */
    LM_DEMAND(SM86T_ERROR_IO, flock(*lock, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK,
              "another run is using %s", folder);
    return SM86T_OK;
}

void lm_folder_unlock(int lock)
{
    if (lock >= 0)
        close(lock);
}

sm86t_status lm_journal_open(FILE **journal, const char *path)
{
    *journal = fopen(path, "abe");
    return *journal ? SM86T_OK : lm_cannot("write", path, errno);
}

sm86t_status lm_journal_add(FILE *journal, const char *path, const char *line)
{
    bool is_written = fprintf(journal, "%s\n", line) >= 0 && fflush(journal) == 0;
    return is_written ? SM86T_OK : lm_cannot("write", path, errno);
}

sm86t_status lm_journal_flush(FILE *journal, const char *path)
{
    return fsync(fileno(journal)) == 0 ? SM86T_OK : lm_cannot("write", path, errno);
}

static sm86t_status make_folders(const char *folder)
{
    char path[PATH_MAX];
    LM_TRY(lm_path_join(path, NULL, folder));
    for (size_t end = 1; folder[end - 1]; end++) {
        if (folder[end] != '/' && folder[end] != '\0')
            continue;
        path[end] = '\0';
        if (mkdir(path, ACCESSPERMS) != 0 && errno != EEXIST)
            return lm_cannot("make the folder", folder, errno);
        path[end] = folder[end];
    }
    return SM86T_OK;
}

sm86t_status sm86t_lm_prepare_folder(const char *path)
{
    LM_TRY(make_folders(path));
    struct lm_output probe = {0};
    LM_TRY(lm_output_open(&probe, path, ".probe"));
    lm_output_write(&probe, "", 1); /* a full disk still lets an empty file be made */
    close_output(&probe, true);
    unlink(probe.temporary);
    return probe.error ? lm_cannot("write in", path, probe.error) : SM86T_OK;
}

sm86t_status lm_folder_check(const char *folder)
{
    char path[PATH_MAX];
    struct stat facts;
    LM_TRY(lm_path_join(path, NULL, folder));
    char *nearest = path;
    while (stat(nearest, &facts) != 0) {
        if (errno != ENOENT || strcmp(nearest, ".") == 0)
            return lm_cannot("write in", folder, errno);
        nearest = dirname(nearest);
    }
    if (!S_ISDIR(facts.st_mode))
        return lm_cannot("write in", folder, ENOTDIR);
    return access(nearest, W_OK | X_OK) == 0 ? SM86T_OK : lm_cannot("write in", folder, errno);
}

static sm86t_status read_whole(const struct lm_input *input, uint8_t **bytes, size_t *size)
{
    uint8_t *whole = malloc(input->size + 1);
    sm86t_status status = whole ? lm_input_read(input, 0, whole, input->size) : lm_out_of_memory();
    if (status != SM86T_OK) {
        free(whole);
        return status;
    }
    *bytes = whole;
    *size = input->size;
    return SM86T_OK;
}

sm86t_status lm_file_read(const char *folder, const char *name, uint64_t most_bytes,
                          uint8_t **bytes, size_t *size)
{
    struct lm_input input;
    sm86t_status status = lm_input_open(&input, folder, name);
    if (status == SM86T_OK)
        status = lm_check_size(input.path, input.size, most_bytes);
    if (status == SM86T_OK)
        status = read_whole(&input, bytes, size);
    lm_input_close(&input);
    return status;
}

sm86t_status lm_check_size(const char *what, uint64_t size, uint64_t most_bytes)
{
    LM_DEMAND(SM86T_ERROR_UNSUPPORTED, size <= most_bytes,
              "%s is larger than the limit of %llu MiB", what,
              (unsigned long long)most_bytes >> 20);
    return SM86T_OK;
}

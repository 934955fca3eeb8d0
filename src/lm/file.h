/* Files that appear whole or not at all. This is the library's one door to the file system. */
#ifndef LM_FILE_H
#define LM_FILE_H

#include <sm86train/status.h>

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files are little-endian");

/* Fails with "cannot ACTION PATH", and the cause that `error`, an errno, stands for. */
sm86t_status lm_cannot(const char *action, const char *path, int error);

/* `name` in `folder`, or `name` itself if `folder` is NULL. */
sm86t_status lm_path_join(char path[PATH_MAX], const char *folder, const char *name);

/* A broken link counts, so that reading it reports the fault. */
bool lm_file_exists(const char *folder, const char *name);

bool lm_is_folder(const char *path);

/* With no links or dots, so that two paths to one place are equal. It must exist. */
sm86t_status lm_path_absolute(char absolute[PATH_MAX], const char *path);

/* The path of a file of a model's folder, which must be a plain one. A folder may come from anyone,
 * so a link is followed only to a file within it, to one of the same name, or to a blob of a
 * Hugging Face cache. */
sm86t_status lm_path_of_member(char path[PATH_MAX], const char *folder, const char *name);

/* A plain file, for reading at any offset. */
struct lm_input {
    int descriptor;
    uint64_t size;
    char path[PATH_MAX];
};

/* With a folder, it is a member of that. Close it even after a failure. */
sm86t_status lm_input_open(struct lm_input *input, const char *folder, const char *name);
sm86t_status lm_input_read(const struct lm_input *input, uint64_t offset, void *bytes,
                           size_t count);
void lm_input_close(struct lm_input *input);

/* Fails if the folder could not be made, or written in. It changes nothing. */
sm86t_status lm_folder_check(const char *folder);

/* Whether there is a file that holds something, and does not start with these bytes. */
bool lm_file_is_foreign(const char *path, const char *start);

/* A file being written under a temporary name. A failed write is remembered, so that a writer
 * appends freely. A zeroed struct is one that was never opened. */
struct lm_output {
    FILE *stream;
    uint64_t size;
    int error;
    char path[PATH_MAX];
    char temporary[PATH_MAX];
};

/* What follows a name in its temporary one, as an fnmatch pattern. */
#define LM_TEMPORARY_PATTERN ".partial-[0-9]*-[0-9]*"

/* Opens `name` in `folder`, or `name` itself if `folder` is NULL. */
sm86t_status lm_output_open(struct lm_output *output, const char *folder, const char *name);
void lm_output_write(struct lm_output *output, const void *bytes, size_t count);
void lm_output_pad(struct lm_output *output, char filler, size_t alignment);

/* Ends a set of outputs. If `status` is SM86T_OK and all of them reach the disk, they take their
 * names; otherwise all are removed. Gives the first failure. */
sm86t_status lm_outputs_finish(struct lm_output *outputs, size_t count, sm86t_status status);

/* Removes what is in `folder` and fits an extended fnmatch pattern, but for `spared`, which may be
 * NULL. */
void lm_files_sweep(const char *folder, const char *pattern, const char *spared);

/* Keeps other processes from locking the folder, until `*lock` is released or this one ends. */
sm86t_status lm_folder_lock(int *lock, const char *folder);
void lm_folder_unlock(int lock);

/* A file that grows a line at a time. The caller closes it. */
sm86t_status lm_journal_open(FILE **journal, const char *path);
sm86t_status lm_journal_add(FILE *journal, const char *path, const char *line);
sm86t_status lm_journal_flush(FILE *journal, const char *path); /* to the disk */

/* It is no failure if there is no such file. */
sm86t_status lm_file_remove(const char *folder, const char *name);

/* Opens as lm_input_open does. The caller frees `*bytes`. */
sm86t_status lm_file_read(const char *folder, const char *name, uint64_t most_bytes,
                          uint8_t **bytes, size_t *size);

/* Fails with SM86T_ERROR_UNSUPPORTED if `size` is above `most_bytes`, a whole number of MiB. */
sm86t_status lm_check_size(const char *what, uint64_t size, uint64_t most_bytes);

#endif

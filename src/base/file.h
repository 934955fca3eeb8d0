/* Reading a file, and replacing one atomically. Failures name the path and the cause. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/buffer.h"
#include "base/sha256.h"

struct file {
    int descriptor;
    const char *path; /* the caller's */
    char *temporary;  /* where a new file is written, until it is committed */
    uint64_t size;    /* of a file being read */
};

sm86t_status file_open(struct file *file, const char *path);
sm86t_status file_read(const struct file *file, uint64_t offset, void *bytes, size_t count);

/* `out` is empty, and `most_bytes` a whole number of MiB. */
sm86t_status file_read_whole(const char *path, uint64_t most_bytes, struct buffer *out);

sm86t_status file_hash(const char *path, uint8_t sha256[SHA256_BYTES]);

/* Nothing appears at `path` until the file is committed. */
sm86t_status file_create(struct file *file, const char *path);
sm86t_status file_append(struct file *file, const void *bytes, size_t count);
sm86t_status file_commit(struct file *file);

sm86t_status file_write_whole(const char *path, const void *bytes, size_t count);

/* With its parents. It may exist already. */
sm86t_status file_make_folder(const char *path);

/* Also removes a new file that was not committed. */
void file_close(struct file *file);

#endif

#include "base/file.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static sm86t_status refuse(const char *verb, const struct file *file, const char *cause)
{
    return failure(SM86T_ERROR_IO, "cannot %s %s: %s", verb, file->path, cause);
}

sm86t_status file_open(struct file *file, const char *path)
{
    /* Without O_NONBLOCK, opening a pipe would wait for its writer. */
    *file =
        (struct file){.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), .path = path};
    struct stat facts;
    sm86t_status status = SM86T_OK;
    if (file->descriptor < 0 || fstat(file->descriptor, &facts) != 0)
        status = refuse("read", file, strerror(errno));
    else if (!S_ISREG(facts.st_mode))
        status = refuse("read", file, "it is not a regular file");
    else
        file->size = (uint64_t)facts.st_size;
    if (status != SM86T_OK)
        file_close(file);
    return status;
}

sm86t_status file_read(const struct file *file, uint64_t offset, void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t got =
            pread(file->descriptor, (char *)bytes + done, count - done, (off_t)(offset + done));
        if (got == 0)
            return failure(SM86T_ERROR_FORMAT, "%s is cut short", file->path);
        if (got < 0 && errno != EINTR)
            return refuse("read", file, strerror(errno));
        done += got > 0 ? (size_t)got : 0;
    }
    return SM86T_OK;
}

sm86t_status file_read_whole(const char *path, uint64_t most_bytes, struct buffer *out)
{
    struct file file;
    TRY(file_open(&file, path));
    sm86t_status status =
        file.size <= most_bytes
            ? SM86T_OK
            : failure(SM86T_ERROR_UNSUPPORTED, "%s is larger than the limit of %" PRIu64 " MiB",
                      path, most_bytes >> 20);
    if (status == SM86T_OK) {
        buffer_append(out, NULL, file.size);
        status = buffer_status(out);
    }
    if (status == SM86T_OK)
        status = file_read(&file, 0, out->data, out->size);
    file_close(&file);
    return status;
}

sm86t_status file_hash(const char *path, uint8_t sha256[SHA256_BYTES])
{
    struct file file;
    struct sha256 hash;
    char chunk[BUFSIZ];
    sm86t_status status = SM86T_OK;
    TRY(file_open(&file, path));
    sha256_start(&hash);
    for (uint64_t done = 0; status == SM86T_OK && done < file.size; done += sizeof chunk) {
        size_t count = file.size - done < sizeof chunk ? file.size - done : sizeof chunk;
        status = file_read(&file, done, chunk, count);
        sha256_add(&hash, chunk, status == SM86T_OK ? count : 0);
    }
    sha256_finish(&hash, sha256);
    file_close(&file);
    return status;
}

sm86t_status file_create(struct file *file, const char *path)
{
    static atomic_uint serial;
    struct stat facts;
    *file = (struct file){.descriptor = -1, .path = path};
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) /* renaming would replace it */
        return refuse("write", file, "it is not a regular file");
    struct buffer name = {0};
    buffer_printf(&name, "%s.%d-%u.partial", path, (int)getpid(), atomic_fetch_add(&serial, 1));
    TRY(buffer_status(&name));
    file->descriptor = open(name.data, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (file->descriptor < 0) {
        sm86t_status status = refuse("write", file, strerror(errno));
        buffer_free(&name);
        return status;
    }
    file->temporary = name.data;
    return SM86T_OK;
}

sm86t_status file_append(struct file *file, const void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t put = write(file->descriptor, (const char *)bytes + done, count - done);
        if (put < 0 && errno != EINTR)
            return refuse("write", file, strerror(errno));
        done += put > 0 ? (size_t)put : 0;
    }
    return SM86T_OK;
}

sm86t_status file_commit(struct file *file)
{
    if (fsync(file->descriptor) != 0 || rename(file->temporary, file->path) != 0)
        return refuse("write", file, strerror(errno));
    /* The new name outlasts a power cut only once its folder is synced, where that can be done. */
    int folder = open(dirname(file->temporary), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    memory_free(file->temporary);
    file->temporary = NULL;
    return SM86T_OK;
}

void file_close(struct file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    if (file->temporary)
        unlink(file->temporary);
    memory_free(file->temporary);
    *file = (struct file){.descriptor = -1};
}

sm86t_status file_write_whole(const char *path, const void *bytes, size_t count)
{
    struct file file;
    TRY(file_create(&file, path));
    sm86t_status status = file_append(&file, bytes, count);
    if (status == SM86T_OK)
        status = file_commit(&file);
    file_close(&file);
    return status;
}

sm86t_status file_make_folder(const char *path)
{
    char *parent = memory_duplicate_string(path);
    if (!parent)
        return failure_out_of_memory();
    for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(parent, ACCESSPERMS); /* if that matters, the last will fail too */
        *slash = '/';
    }
    memory_free(parent);
    if (mkdir(path, ACCESSPERMS) != 0 && errno != EEXIST)
        return failure(SM86T_ERROR_IO, "cannot make the folder %s: %s", path, strerror(errno));
    return SM86T_OK;
}

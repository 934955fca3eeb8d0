#include "scratch.h"

#include "abi.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static sm86t_status cannot_write(const struct lm_scratch *scratch)
{
    return lm_cannot("write the tokenized data in", scratch->folder, errno);
}

sm86t_status lm_scratch_open(struct lm_scratch *scratch, const char *folder)
{
    if (!folder)
        folder = getenv("TMPDIR");
    LM_TRY(lm_path_join(scratch->folder, NULL, folder && *folder ? folder : "/var/tmp"));
    char path[PATH_MAX];
    LM_TRY(lm_path_join(path, scratch->folder, LM_SCRATCH_STEM "XXXXXX"));
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        return cannot_write(scratch);
    unlink(path);
    scratch->stream = fdopen(descriptor, "wb");
    if (scratch->stream)
        return SM86T_OK;
    close(descriptor);
    return lm_out_of_memory();
}

sm86t_status lm_scratch_append(struct lm_scratch *scratch, const void *bytes, size_t count)
{
    scratch->size += count;
    return fwrite(bytes, 1, count, scratch->stream) == count ? SM86T_OK : cannot_write(scratch);
}

sm86t_status lm_scratch_flush(struct lm_scratch *scratch)
{
    return fflush(scratch->stream) == 0 ? SM86T_OK : cannot_write(scratch);
}

sm86t_status lm_scratch_read(const struct lm_scratch *scratch, uint64_t offset, void *bytes,
                             size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t got = pread(fileno(scratch->stream), (char *)bytes + done, count - done,
                            (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return lm_cannot("read the tokenized data in", scratch->folder, got ? errno : EIO);
        done += got > 0 ? (size_t)got : 0;
    }
    return SM86T_OK;
}

void lm_scratch_close(struct lm_scratch *scratch)
{
    if (scratch->stream)
        fclose(scratch->stream);
    scratch->stream = NULL;
}

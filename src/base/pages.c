#include "base/pages.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *pages_map(size_t bytes)
{
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void pages_unmap(void *pages, size_t bytes)
{
    if (pages)
        munmap(pages, bytes);
}

/* The bytes go through a pipe, since the kernel answers a bad address with an error. The write is
 * a bare system call, which sanitizers do not take for an overrun. */
bool pages_copy_if_readable(void *target, const void *source, size_t bytes)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    bool copied = true;
    for (size_t done = 0; copied && done < bytes; done += PIPE_BUF) {
        long count = bytes - done < PIPE_BUF ? (long)(bytes - done) : PIPE_BUF;
        copied = syscall(SYS_write, ends[1], (const char *)source + done, count) == count &&
                 read(ends[0], (char *)target + done, count) == count;
    }
    close(ends[0]);
    close(ends[1]);
    return copied;
}

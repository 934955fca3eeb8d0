#include "base/system.h"

#include "base/error.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

double system_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

const char *system_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int64_t system_process_id(void)
{
    return getpid();
}

uint64_t system_memory_bytes(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

void system_prefer_huge_pages(void *memory, uint64_t bytes)
{
    const uintptr_t huge_page = 2 << 20;
    uintptr_t lead = -(uintptr_t)memory % huge_page;
    if (bytes >= lead + huge_page)
        madvise((char *)memory + lead, (bytes - lead) / huge_page * huge_page, MADV_HUGEPAGE);
}

const char *system_program_path(void)
{
    return "/proc/self/exe";
}

/* The loader knows a program only by the name that it was started under, which may lead nowhere. */
const char *system_own_path(void)
{
    static const char anchor = 0;
    Dl_info self;
    struct link_map *map;
    bool is_library = dladdr1(&anchor, &self, (void **)&map, RTLD_DL_LINKMAP) && *map->l_name;
    return is_library ? map->l_name : system_program_path();
}

void *system_library_open(const char *name)
{
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        error_set("%s", dlerror());
    return library;
}

void *system_library_loaded(const char *name)
{
    return dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
}

void *system_library_open_beside(const char *name)
{
    static const char anchor = 0;
    Dl_info self;
    const char *slash = dladdr(&anchor, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (slash) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname, name);
        void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (library)
            return library;
    }
    return system_library_open(name);
}

void system_library_symbol(void *library, const char *name, void *function_pointer)
{
    void *address = dlsym(library, name);
    memcpy(function_pointer, &address, sizeof address);
}

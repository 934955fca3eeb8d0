/* Reads the kernel's own estimate, since sysconf counts the file cache as taken. */
#include "base/free_memory.h"

#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

uint64_t free_memory_bytes(void)
{
    static const char label[] = "MemAvailable:";
    uint64_t bytes = system_memory_bytes();
    FILE *file = fopen("/proc/meminfo", "re");
    if (!file)
        return bytes;
    char line[128];
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) == 0)
            bytes = 1024 * strtoull(line + strlen(label), NULL, 10);
    }
    fclose(file);
    return bytes;
}

/* How many cores this process may use. */
#include "base/cores.h"

#include "base/numbers.h"
#include "base/pool.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MOST_CORES = 8192 /* the most that Linux can be built for */
};

/* The number in that place, counting from 0, on the file's first line; 0 if there is none. */
static int64_t read_number(const char *folder, const char *name, int place)
{
    char text[PATH_MAX];
    if (snprintf(text, sizeof text, "%s/%s", folder, name) >= (int)sizeof text)
        return 0;
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    char *at = fgets(text, sizeof text, file);
    fclose(file);
    int64_t number = 0;
    for (int i = 0; at && i <= place; i++)
        number = strtoll(at, &at, 10);
    return number;
}

static int quota_of_group(const char *folder, bool unified)
{
    int64_t quota = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    int64_t period = read_number(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return quota > 0 && period > 0 ? (int)min_i64((quota - 1) / period + 1, INT_MAX) : INT_MAX;
}

/* Shortens `group` as it climbs. A container may see only the top of the path. */
static int quota_of_ancestry(const char *root, const char *controllers, char *group)
{
    int cores = INT_MAX;
    for (;;) {
        char folder[PATH_MAX];
        if (snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, group) < PATH_MAX)
            cores = (int)min_i64(cores, quota_of_group(folder, controllers[0] == '\0'));
        char *slash = strrchr(group, '/');
        if (!slash)
            return cores;
        *slash = '\0';
    }
}

int cores_by_quota(const char *membership, const char *root)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return INT_MAX;
    int cores = INT_MAX;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *rest = line; /* "number:controllers:group", with no controllers in version 2 */
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (group && (controllers[0] == '\0' || strstr(controllers, "cpu")))
            cores = (int)min_i64(cores, quota_of_ancestry(root, controllers, group));
    }
    fclose(file);
    return cores;
}

int pool_available_cores(void)
{
    cpu_set_t mask[MOST_CORES / CPU_SETSIZE];
    bool has_mask = sched_getaffinity(0, sizeof mask, mask) == 0;
    int64_t cores = has_mask ? CPU_COUNT_S(sizeof mask, mask) : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)max_i64(1, min_i64(cores, cores_by_quota("/proc/self/cgroup", "/sys/fs/cgroup")));
}

/* The limit that cgroups put on this process's processor time. */
#ifndef BASE_CORES_H
#define BASE_CORES_H

/* The tightest quota on the process's cgroups and their parents, in cores rounded up; INT_MAX if
 * there is none. `membership` is a file like /proc/self/cgroup, and `root` is like /sys/fs/cgroup.
 */
int cores_by_quota(const char *membership, const char *root);

#endif

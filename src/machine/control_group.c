#include "machine/control_group.h"

#include "base/integer.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int64_t first, second;
} number_pair;

/* A missing file, a missing number and the word "max" all give 0. */
static number_pair read_numbers(const char *folder, const char *name)
{
    char path[PATH_MAX + NAME_MAX], line[64], *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, sizeof line, file))
        line[0] = '\0';
    if (file)
        fclose(file);

    const int64_t first = strtoll(line, &rest, 10);
    return (number_pair){first, strtoll(rest, NULL, 10)};
}

static void limit_memory(group_limits *limits, int64_t bytes)
{
    if (bytes > 0)
        limits->memory_bytes = min64(limits->memory_bytes, bytes);
}

static void limit_cores(group_limits *limits, int64_t quota, int64_t period)
{
    if (quota > 0 && period > 0)
        limits->cores = min64(limits->cores, ceil_div(quota, period));
}

static void apply_group(group_limits *limits, const char *folder, const char *controllers)
{
    if (!*controllers) { /* version 2 */
        const number_pair time = read_numbers(folder, "cpu.max");
        limit_cores(limits, time.first, time.second);
        limit_memory(limits, read_numbers(folder, "memory.max").first);
    }
    if (strstr(controllers, "cpu"))
        limit_cores(limits, read_numbers(folder, "cpu.cfs_quota_us").first,
                    read_numbers(folder, "cpu.cfs_period_us").first);
    if (strstr(controllers, "memory"))
        limit_memory(limits, read_numbers(folder, "memory.limit_in_bytes").first);
}

/* A container often has its own group mounted as the top one. The path then names no folder, and the walk ends at the
 * right one. */
static void apply_ancestors(group_limits *limits, const char *root, const char *controllers, const char *path)
{
    char folder[PATH_MAX];
    const int length = snprintf(folder, sizeof folder, "%s/%s%s", root, controllers, strcmp(path, "/") ? path : "");
    if (length >= (int)sizeof folder)
        return;

    const char *top_end = folder + strlen(root) + 1 + strlen(controllers);
    for (char *end = folder + length; end && end >= top_end; end = strrchr(folder, '/')) {
        *end = '\0';
        apply_group(limits, folder, controllers);
    }
}

/* A line is "0::PATH" for version 2, and such as "4:cpu,cpuacct:PATH" for version 1. Version 1 is mounted under the
 * whole list of controllers, under each of their names, or both. */
static void apply_line(group_limits *limits, const char *root, char *line)
{
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    const char *path = strsep(&line, "\n");
    if (!path)
        return;

    if (!*controllers || strchr(controllers, ','))
        apply_ancestors(limits, root, controllers, path);
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0 || strcmp(name, "memory") == 0)
            apply_ancestors(limits, root, name, path);
}

group_limits control_group_limits(const char *membership, const char *root)
{
    group_limits limits = {INT64_MAX, INT64_MAX};
    FILE *file = fopen(membership, "re");
    if (!file)
        return limits;

    char line[PATH_MAX];
    while (fgets(line, sizeof line, file))
        apply_line(&limits, root, line);
    fclose(file);
    return limits;
}

static group_limits own_limits;

static void read_own_limits(void)
{
    own_limits = control_group_limits("/proc/self/cgroup", "/sys/fs/cgroup");
}

group_limits control_group_own_limits(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_own_limits);
    return own_limits;
}

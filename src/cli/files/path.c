#include "files/path.h"

#include "memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char *path_to_read(const char *path)
{
    return strcmp(path, "-") == 0 ? "/dev/stdin" : path;
}

const char *path_to_write(const char *path)
{
    return strcmp(path, "-") == 0 ? "/dev/stdout" : path;
}

static bool same_existing_file(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static char *folder_of(const char *path)
{
    return memory_format("%.*s.", (int)(basename(path) - path), path);
}

bool path_same_file(const char *one, const char *other)
{
    struct stat about;
    if (stat(one, &about) == 0)
        return !S_ISCHR(about.st_mode) && same_existing_file(one, other);
    char *one_folder = folder_of(one), *other_folder = folder_of(other);
    const bool same = strcmp(basename(one), basename(other)) == 0 && same_existing_file(one_folder, other_folder);
    free(one_folder);
    free(other_folder);
    return same;
}

#include "exec/compiler/cache_folder.h"
#include "exec/compiler/kernel_cache.h"
#include "support/guarded.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static arena *const a = &support_arena;
static machine host;

/* A compiler that counts its runs, at a path that a shell would take apart. */
static void set_up(void)
{
    static const char script[] = "#!/bin/sh\nprintf x >> runs\nexec cc \"$@\"\n";
    support_scratch_enter();
    host = support_machine(NULL);
    support_write_file("my $cc;", script, strlen(script));
    support_write_file("runs", "", 0);
    chmod("my $cc;", 0700);
    setenv("CC", "./my $cc;", 1);
}

TestSuite(kernel_cache, .init = set_up, .fini = support_scratch_leave, .timeout = 300);

static int compiler_runs(void)
{
    return (int)strlen(support_read_file("runs", NULL));
}

static cached_kernel kernel_giving(arena *from, int number)
{
    const char *source = "static void f(void *const *arrays, void *out, const int *parts) { *(int *)out = %d; }\n";
    return (cached_kernel){.source = arena_format(from, source, number)};
}

static int result_of(const cached_kernel *kernel)
{
    int number = 0;
    kernel->function(NULL, &number, NULL);
    return number;
}

/* Gives the notice. */
static const char *load_and_run(int number)
{
    cached_kernel kernel = kernel_giving(a, number);
    const char *notice = NULL;
    hbltile_diag diag;
    cr_assert(kernel_cache_load(a, &host, 1, &kernel, "f", &notice, &diag), "%s", diag.message);
    cr_assert(result_of(&kernel) == number);
    kernel_cache_unload(1, &kernel);
    return notice;
}

static const char *entry_path(size_t number)
{
    glob_t found;
    cr_assert(glob("cache/kernels-1/*.so", 0, NULL, &found) == 0 && number < found.gl_pathc);
    const char *path = arena_format(a, "%s", found.gl_pathv[number]);
    globfree(&found);
    return path;
}

Test(kernel_cache, compiles_each_source_once)
{
    cached_kernel kernels[] = {kernel_giving(a, 1), kernel_giving(a, 2), kernel_giving(a, 3)};
    const char *notice = NULL;
    cr_assert(kernel_cache_load(a, &host, 3, kernels, "f", &notice, NULL) && !notice);
    cr_assert(result_of(&kernels[0]) == 1 && result_of(&kernels[1]) == 2 && result_of(&kernels[2]) == 3);
    kernel_cache_unload(3, kernels);
    cr_assert_null(load_and_run(2));
    cr_assert(compiler_runs() == 3 && support_count_files("cache/kernels-1") == 3);
    struct stat status;
    cr_assert(stat("cache/kernels-1", &status) == 0 && (status.st_mode & 0777) == 0700);
}

Test(kernel_cache, the_key_holds_processor_flags_and_compiler)
{
    load_and_run(1);
    host.cpu[0] ^= 1;
    load_and_run(1);
    host.vector.compiler_flag = "-DOTHER";
    load_and_run(1);
    cr_assert(utimensat(AT_FDCWD, "my $cc;", (struct timespec[]){{1, 0}, {1, 0}}, 0) == 0);
    load_and_run(1);
    cr_assert(compiler_runs() == 4);
}

Test(kernel_cache, a_damaged_entry_is_replaced)
{
    load_and_run(1);
    size_t size;
    const char *path = entry_path(0);
    char *whole = support_read_file(path, &size);
    support_write_file(path, whole, size / 2);
    load_and_run(1);
    support_write_file(path, whole, 0);
    load_and_run(1);
    whole[size / 2] ^= 1;
    support_write_file(path, whole, size);
    load_and_run(1);
    load_and_run(1);
    cr_assert(compiler_runs() == 4);
}

Test(kernel_cache, an_entry_under_the_wrong_name_is_not_run)
{
    load_and_run(1);
    load_and_run(2);
    cr_assert(renameat2(AT_FDCWD, entry_path(0), AT_FDCWD, entry_path(1), RENAME_EXCHANGE) == 0);
    load_and_run(1);
    load_and_run(2);
}

Test(kernel_cache, racers_all_succeed)
{
    enum { RACERS = 4 };
    int right = 0;
#pragma omp parallel for num_threads(RACERS) reduction(+ : right)
    for (int racer = 0; racer < RACERS; racer++) {
        arena own = {0};
        cached_kernel kernel = kernel_giving(&own, 7);
        const char *notice = NULL;
        right += kernel_cache_load(&own, &host, 1, &kernel, "f", &notice, NULL) && !notice && result_of(&kernel) == 7;
        kernel_cache_unload(1, &kernel);
        arena_free(&own);
    }
    cr_assert(right == RACERS && support_count_files("cache/kernels-1") == 1);
}

Test(kernel_cache, an_open_or_impossible_folder_is_passed_over)
{
    cr_assert(mkdir("temporary", 0700) == 0);
    setenv("TMPDIR", "temporary", 1);
    load_and_run(1);
    chmod("cache/kernels-1", 0777);
    const char *notice = load_and_run(1);
    cr_assert(notice && strstr(notice, "other users"));
    setenv("HBLTILE_CACHE", "runs/below-a-file", 1);
    notice = load_and_run(1);
    cr_assert(notice && strstr(notice, "runs/below-a-file"));
    cr_assert(compiler_runs() == 3 && support_count_files("temporary") == 0);
}

Test(kernel_cache, the_default_folder_is_under_the_users_caches)
{
    unsetenv("HBLTILE_CACHE");
    setenv("HOME", "home", 1);
    setenv("XDG_CACHE_HOME", "relative", 1);
    cr_assert(strstr(cache_folder_open(a, CACHE_KERNELS, NULL), "/home/.cache/hbltile/kernels-1"));
    setenv("XDG_CACHE_HOME", arena_format(a, "%s/xdg", getcwd(ARENA_NEW(a, char, 4096), 4096)), 1);
    cr_assert(strstr(cache_folder_open(a, CACHE_KERNELS, NULL), "/xdg/hbltile/kernels-1"));
}

Test(kernel_cache, trimming_keeps_what_was_used_last)
{
    const char *folder = cache_folder_open(a, CACHE_KERNELS, NULL);
    const char *abandoned = cache_scratch_make(a, folder, NULL), *busy = cache_scratch_make(a, folder, NULL);
    support_write_file(arena_format(a, "%s/0.c", abandoned), "", 0);
    utimensat(AT_FDCWD, abandoned, (struct timespec[]){{1, 0}, {1, 0}}, 0);
    for (int used = 1; used <= 6; used++) {
        const char *path = arena_format(a, "%s/%d.so", folder, used);
        support_write_file(path, "", 0);
        utimensat(AT_FDCWD, path, (struct timespec[]){{used, 0}, {1, 0}}, 0);
    }
    cache_folder_trim(folder, 4);
    cr_assert(support_count_files(folder) == 4 && access(busy, F_OK) == 0);
    cr_assert(strstr(entry_path(0), "/4.so"));
}

#include "io/output.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(output, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 120);

static mode_t mode_of(const char *path)
{
    struct stat status;
    cr_assert(lstat(path, &status) == 0);
    return status.st_mode;
}

Test(output, nothing_changes_before_the_commit)
{
    support_write_file("result", "old", 3);
    output_file file;
    cr_assert(output_open(&file, "result", NULL));
    fputs("new", file.stream);
    cr_assert(output_finish(&file, NULL));
    output_release(&file);
    cr_assert_str_eq(support_read_file("result", NULL), "old");
    cr_assert(support_count_files(".") == 1);
}

Test(output, a_failed_write_keeps_the_old_file)
{
    static const char large[1 << 16];
    support_write_file("result", "old", 3);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof large / 2, usual.rlim_max});
    hbltile_diag diag;
    bool saved = output_save("result", large, sizeof large, &diag);
    setrlimit(RLIMIT_FSIZE, &usual);
    cr_assert(!saved && strstr(diag.message, "cannot write result"));
    cr_assert_str_eq(support_read_file("result", NULL), "old");
    cr_assert(support_count_files(".") == 1);
}

Test(output, links_and_permissions_stay)
{
    umask(022);
    cr_assert(mkdir("folder", 0700) == 0 && symlink("../target", "folder/link") == 0);
    cr_assert(output_save("folder/link", "first", 5, NULL));
    cr_assert((mode_of("target") & 0777) == 0644);
    chmod("target", 0640);
    cr_assert(output_save("folder/link", "second", 6, NULL));
    cr_assert(S_ISLNK(mode_of("folder/link")) && (mode_of("target") & 0777) == 0640);
    cr_assert_str_eq(support_read_file("target", NULL), "second");
}

Test(output, pipes_and_open_files_are_written_directly)
{
    char got[8] = "";
    cr_assert(mkfifo("pipe", 0600) == 0);
    int reader = open("pipe", O_RDONLY | O_NONBLOCK), log = open("log", O_WRONLY | O_CREAT, 0600);
    cr_assert(output_save("pipe", "data", 4, NULL) && read(reader, got, sizeof got) == 4 && S_ISFIFO(mode_of("pipe")));
    cr_assert(write(log, "one ", 4) == 4 &&
              output_save(arena_format(&support_arena, "/dev/fd/%d", log), "two", 3, NULL));
    cr_assert_str_eq(support_read_file("log", NULL), "one two");
    close(reader);
    close(log);
}

Test(output, a_bad_path_is_found_beforehand)
{
    cr_assert(symlink("loop", "loop") == 0);
    const char *const paths[] = {"", ".", "absent/result", "loop"};
    for (size_t p = 0; p < sizeof paths / sizeof *paths; p++)
        cr_assert(!output_check(paths[p], NULL) && !output_save(paths[p], "", 0, NULL), "%s", paths[p]);
    cr_assert(output_check("result", NULL) && support_count_files(".") == 1);
}

/* A full disk, a read-only cache, a bad compiler or an interrupt: each gives a message, and loses and leaves nothing.
 */
#include "cli/shell.h"

#include <criterion/criterion.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define SQUARES "hbltile run 'y[i] = value(i)^2; s = y[i]' i=4 --out y=out/y.npy"
#define COMPILED "HBLTILE_COMPILE=always " SQUARES
#define TUNED "hbltile run " MATMUL " i,j,k=40 --threads 1 --tune 0.01"
#define REPORT "hbltile report " MATMUL " i,j,k=2"
#define CALIBRATE "hbltile calibrate --threads 1 --tune 0.01"

static void enter(void)
{
    shell_enter();
    prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE); /* so that permissions bind root's commands too */
    signal(SIGINT, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    shell_output("mkdir out temporary; printf '1 1 1\\n2 2 2\\n1 2 3\\n' > x.tns");
    setenv("TMPDIR", "temporary", 1);
}

static void leave(void)
{
    shell_run("chmod -R u+w cache out temporary");
    shell_leave();
}

TestSuite(failures, .init = enter, .fini = leave, .timeout = 300);

/* The names and contents of the outputs and of the records of tuning, and any temporary file anywhere. */
static const char *files(void)
{
    return shell_output("{ find out temporary; find . -name '.hbltile-*' -o -name 'hbltile-build-*'; "
                        "find . -type f '(' -path './out/*' -o -path '*/tuning/*' ')' -exec cksum {} +; } | sort");
}

/* See write_fault.c. */
static const char *with_fault(const char *settings, const char *command)
{
    return arena_format(&shell_arena,
                        "ASAN_OPTIONS=\"$ASAN_OPTIONS:verify_asan_link_order=0\" "
                        "LD_PRELOAD='%s/tests/cli/write-fault.so' %s %s > /dev/null",
                        BUILD_FOLDER, settings, command);
}

static void expect_harmless(const char *script, int status, const char *words)
{
    const char *before = files();
    shell_expect_refusal(script, status, words);
    cr_expect_str_eq(files(), before, "%s changed\n%sto\n%s", script, before, files());
}

static void expect_harmless_faults(const char *where, const char *command, int signal_number)
{
    expect_harmless(with_fault(where, command), 1, "No space left on device");
    expect_harmless(with_fault(arena_format(&shell_arena, "%s FAULT_SIGNAL=%d", where, signal_number), command),
                    128 + signal_number, "interrupted while writing");
}

/* It gives the right result all the same. */
static void expect_note(const char *script, const char *words)
{
    const shell_result result = shell_run(script);
    cr_expect_eq(result.status, 0, "%s\n%s", script, result.err);
    shell_expect_words(result.out, "it is 14\n");
    shell_expect_words(result.err, words);
    cr_expect_null(strstr(files(), "hbltile-"), "%s left\n%s", script, files());
}

Test(failures, a_write_that_ends_early_leaves_all_the_old_files)
{
    shell_output("cd out; for f in y.npy s.npy k.c r.html mode1.npy weights.npy; do echo old > $f; done");
    expect_harmless_faults("FAULT_IN=out/", SQUARES, SIGINT);
    expect_harmless_faults("FAULT_IN=out/ FAULT_SPARED=1", SQUARES " --out s=out/s.npy", SIGTERM);
    expect_harmless_faults("FAULT_IN=out/", "hbltile emit " MATMUL " i,j,k=2 -o out/k.c", SIGHUP);
    expect_harmless_faults("FAULT_IN=out/", REPORT " -o out/r.html", SIGINT);
    expect_harmless_faults("FAULT_IN=out/ FAULT_SPARED=2", "hbltile cp x.tns --rank 1 --out out", SIGINT);
    expect_harmless_faults("FAULT_IN=out/ FAULT_SPARED=1", "hbltile cp x.tns --rank 1 --out out/new/deep", SIGTERM);
}

Test(failures, an_interrupt_among_the_renames_waits_for_them_all)
{
    shell_output("echo old > out/y.npy; echo old > out/s.npy");
    const shell_result result = shell_run(
        with_fault("FAULT_IN=out/ FAULT_LATE=1 FAULT_SPARED=1 FAULT_SIGNAL=15", SQUARES " --out s=out/s.npy"));
    cr_expect(result.status == 128 + SIGTERM && !strstr(result.err, "as they were"), "%s", result.err);
    cr_expect_str_eq(shell_output("grep -l NUMPY out/*; ls -A out"), "out/s.npy\nout/y.npy\ns.npy\ny.npy\n");
}

Test(failures, an_ignored_signal_stays_ignored)
{
    shell_output(arena_format(&shell_arena, "trap '' HUP; %s && test -s out/y.npy",
                              with_fault("FAULT_IN=out/ FAULT_SIGNAL=1", SQUARES)));
}

Test(failures, measurements_that_cannot_be_kept_leave_the_old_ones)
{
    shell_output(TUNED);
    expect_harmless_faults("FAULT_IN=tuning/", TUNED, SIGINT);
    expect_harmless_faults("FAULT_IN=tuning/", CALIBRATE, SIGTERM);
    expect_harmless("CC=false " TUNED, 1, "the C compiler 'false' failed");
    expect_harmless("CC=./none " CALIBRATE, 1, "found no C compiler './none'");
    /* With no compiler, this message shows that the folder is tested before anything is measured. */
    expect_harmless("chmod a-w cache/tuning; CC=./none " CALIBRATE, 1, "cache/tuning: Permission denied");
    expect_harmless("CC=./none " TUNED, 1, "cache/tuning: Permission denied");
}

Test(failures, a_read_only_folder_is_refused_before_the_work)
{
    shell_output("chmod a-w out");
    expect_harmless(SQUARES, 1, "cannot write out/y.npy: Permission denied");
    expect_harmless("hbltile emit " MATMUL " i,j,k=2 -o out/k.c", 1, "cannot write out/k.c: Permission denied");
    expect_harmless(REPORT " -o out/r.html", 1, "cannot write out/r.html: Permission denied");
    expect_harmless("hbltile cp x.tns --rank 1 --out out/new", 1, "cannot write out/new: Permission denied");
}

Test(failures, every_verb_reports_a_full_or_closed_standard_output)
{
    static const char *const commands[] = {"bound " MATMUL " i,j,k=8",
                                           "tile " MATMUL " i,j,k=8 --json",
                                           "sweep " MATMUL " i,j,k=8 --cache 1K..2K",
                                           "polytope " MATMUL,
                                           "show " MATMUL " i,j,k=8",
                                           "run " MATMUL " i,j,k=8",
                                           "run 'y[i] = 1' i=9000 --out y=-",
                                           "emit " MATMUL " i,j,k=8 --json",
                                           "report " MATMUL " i,j,k=2 -o -",
                                           "cp x.tns --rank 1",
                                           "--man-page"};
    for (size_t k = 0; k < sizeof commands / sizeof *commands; k++) {
        shell_expect_refusal(arena_format(&shell_arena, "hbltile %s > /dev/full", commands[k]), 1, "No space left");
        shell_expect_refusal(arena_format(&shell_arena, "hbltile %s >&-", commands[k]), 1, "cannot write");
    }
}

Test(failures, a_cache_that_cannot_be_written_still_gives_compiled_kernels)
{
    expect_note("mkdir -m 500 cache; " COMPILED, "Permission denied, so kernels are compiled anew");
    shell_output("chmod u+w cache; " COMPILED "; chmod -R a-w cache");
    cr_expect_str_empty(shell_run(COMPILED).err); /* what it holds is used */
    expect_note(COMPILED " --dtype f32", "Permission denied, so kernels are compiled anew");
    expect_note("chmod a-w temporary; " COMPILED " --dtype f32", "Permission denied; running plain loops");
}

Test(failures, a_full_cache_gives_way_to_the_temporary_folder)
{
    shell_write_file("full", "case $* in */cache/*) echo 'error: No space left' && exit 1;; esac; exec cc \"$@\"");
    expect_note("CC='sh full' " COMPILED, "No space left, so kernels are compiled anew");
    expect_note("ulimit -f 1; " COMPILED, "File too large; running plain loops");
}

Test(failures, a_bad_compiler_gives_a_note_and_plain_loops)
{
    static const char *const cases[][2] = {
        {"exit 3", "status 3 and no message"},
        {"exit 0", "status 0 and no result"},
        {"echo 'In file a:'; echo 'a:1: error: no omp.h'; : > $TMPDIR/cc1.s; exit 1", "failed: a:1: error: no omp.h"},
        {"kill -KILL $$", "failed: Killed"},
        {"while [ $1 != -o ]; do shift; done; echo half > $2", "cannot load a compiled kernel"}};
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        shell_write_file("bad", cases[k][0]);
        expect_note("CC='sh bad' " COMPILED, cases[k][1]);
    }
    expect_note("CC=./bad " COMPILED, "found no C compiler './bad'");
    cr_expect_str_empty(shell_output("find cache temporary -name '*.so' -o -name '*.s'"));
}

/* The compiler's child holds a pipe open, so that `cat` ends only when that has been ended. */
Test(failures, an_interrupt_ends_the_compiler_and_removes_its_files)
{
    shell_write_file("slow", ": > $TMPDIR/cc1.s; sleep 1000 & kill -TERM $PPID; wait");
    const char *before = files();
    cr_expect_str_eq(shell_output("{ CC='sh slow' " COMPILED " 3>&1; echo $?; } | cat"), "143\n");
    cr_expect_str_eq(files(), before);
}

Test(failures, a_name_that_promises_another_format_is_refused_before_the_run)
{
    const char *const endings[] = {"mtx", "CSV", "npz", "tns.gz"};
    for (size_t k = 0; k < sizeof endings / sizeof *endings; k++)
        shell_expect_refusal(arena_format(&shell_arena, "hbltile run 'y[i] = x[i]' i=4 --out y=y.%s", endings[k]), 1,
                             "end the name in .npy or .tns");
}

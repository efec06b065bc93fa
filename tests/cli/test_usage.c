#include "cli/shell.h"

#include <criterion/criterion.h>
#include <string.h>

SHELL_SUITE(cli_usage);

Test(cli_usage, help_leads_with_examples_and_fits_a_terminal)
{
    static const char *const verbs[] = {"", "bound", "tile", "sweep", "report", "polytope", "run", "emit"};
    const char *overview = shell_output("hbltile help");
    for (size_t v = 0; v < sizeof verbs / sizeof *verbs; v++) {
        const char *help = shell_output(arena_format(&shell_arena, "hbltile %s --help", verbs[v]));
        const char *examples = strstr(help, "Examples:"), *usage = strstr(help, "Usage:");
        cr_assert(examples && usage && examples < usage, "%s", help);
        for (const char *line = help; *line; line += strcspn(line, "\n") + 1)
            cr_expect_leq(strcspn(line, "\n"), 80, "%s", line);
        shell_expect_words(overview, arena_format(&shell_arena, "\n  %s", verbs[v]));
    }
    cr_expect_str_eq(shell_output("hbltile --version"), "hbltile " PROJECT_VERSION "\n");
}

Test(cli_usage, bad_usage_ends_with_2_and_names_the_cause)
{
    static const char *const cases[][2] = {
        {"", "Examples:"},
        {"tiles", "'tiles' is not a verb"},
        {"help tiles", "'tiles' is not a verb"},
        {"bound", "needs a program"},
        {"bound i=4 --cache 1K", "needs a program"},
        {"bound " MATMUL " --cach 1K", "the nearest is --cache"},
        {"bound " MATMUL " --simulate", "tile has"},
        {"bound " MATMUL " --cache", "--cache needs a value"},
        {"bound " MATMUL " --cache --json", "--cache needs a value"},
        {"bound " MATMUL " --cache 32KB", "32KiB"},
        {"bound " MATMUL " --cache 1K --cache 2K", "--cache is given twice"},
        {"bound " MATMUL " --json=yes", "takes no value"},
        {"bound " MATMUL " --dtype double", "f64"},
        {"bound " MATMUL " i=4 i,j=5", "i is given twice"},
        {"bound " MATMUL " i=four", "not a number"},
        {"bound " MATMUL " =4", "lacks a name"},
        {"bound " MATMUL " \"$(seq -s, -f 'n%g' 5000)=1\"", "more than 4096"},
        {"bound 'y[i]' = 'x[i]'", "in quotes"},
        {"tile " MATMUL " --ways 4", "without --simulate"},
        {"tile " MATMUL " --cache 4K --threads 4", "without --optimized"},
        {"run " MATMUL " A=a.npy", "--in A=a.npy"},
        {"run " MATMUL " a.npy", "--in A=a.npy"},
        {"run " MATMUL " --in a.npy", "NAME=FILE"},
        {"run " MATMUL " --repeat 0", "--repeat"},
        {"run " MATMUL " --repeat 2x", "--repeat"},
        {"run " MATMUL " --threads -1", "--threads"},
        {"run - --in A=-", "only one argument"},
        {"polytope " MATMUL " --weights 1/0,1,1", "1/0"},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++)
        shell_expect_refusal(arena_format(&shell_arena, "hbltile %s", cases[c][0]), 2, cases[c][1]);
}

Test(cli_usage, every_way_to_give_a_program_means_the_same)
{
    shell_write_file("a=b, c.hbl", "Out[i,j] = A[i,k] * B[k,j]");
    const char *wanted = shell_output("hbltile bound 'a=b, c.hbl' i=9 j=9 k=7 --cache 256");
    shell_expect_words(wanted, "567 iterations");
    cr_expect_str_eq(shell_output("hbltile bound - i,j=9 k=7 --cache=256 < 'a=b, c.hbl'"), wanted);
    cr_expect_str_eq(shell_output("hbltile bound --cache 32words k=7 'ik,kj->ij' i,j=9"), wanted);
    cr_expect_str_eq(shell_output("hbltile bound --cache 0.25K -- 'Out[i,j]=A[i,k]*B[k,j]' i,j=9 k=7"), wanted);
}

Test(cli_usage, a_program_that_cannot_be_read_is_named)
{
    shell_expect_refusal("hbltile bound missing.hbl", 1, "cannot read missing.hbl");
    shell_expect_refusal("hbltile bound k=1,2/missing.hbl", 1, "cannot read k=1,2/missing.hbl");
    shell_expect_refusal("hbltile bound examples", 1, "cannot read examples");
    shell_expect_refusal("hbltile bound - <&-", 1, "cannot read <stdin>");
    shell_expect_refusal("hbltile bound loops.c", 1, "cannot read loops.c");
    shell_expect_refusal(": > empty.hbl; hbltile bound empty.hbl", 1, "error: empty.hbl: ");
    shell_expect_refusal("yes 'size i = 1' | hbltile bound -", 1, "error");
}

Test(cli_usage, an_error_has_its_file_line_and_caret)
{
    static const char *const starts[] = {"size i = 4\n", "size i = 4\r\n", "\xef\xbb\xbf# größe\n"};
    for (size_t s = 0; s < sizeof starts / sizeof *starts; s++) {
        shell_write_file("bad.hbl", arena_format(&shell_arena, "%s\ty[i] = x[i] $ 2\r\n# end", starts[s]));
        shell_expect_refusal("hbltile bound bad.hbl", 1, "bad.hbl:2:14: error: ");
        shell_expect_refusal("hbltile bound bad.hbl", 1, "\n   y[i] = x[i] $ 2\n               ^\n");
    }
    shell_write_file("bad.hbl", "\xef\xbb\xbfy = $");
    shell_expect_refusal("hbltile bound - < bad.hbl", 1, "<stdin>:1:5: error: ");
    shell_expect_refusal("hbltile bound - < bad.hbl", 1, "\n  y = $\n      ^\n");
}

Test(cli_usage, of_a_long_line_only_the_part_at_the_caret_is_shown)
{
    shell_write_file("long.hbl", arena_format(&shell_arena, "y = %5000s$%5000s", "", ""));
    const shell_result result = shell_run("hbltile bound long.hbl");
    cr_expect(result.status == 1 && strlen(result.err) < 1000);
    shell_expect_words(result.err, arena_format(&shell_arena, "\n  ...%100s$%99s...\n%105s^\n", "", "", ""));
}

Test(cli_usage, users_text_cannot_steer_the_terminal)
{
    shell_write_file("\033[2J.hbl", "y = $ # \033[2J \xc2\x9b \xe2\x80\xae\xe2\x80\xac \xff größe");
    const shell_result result = shell_run("hbltile bound ?[[]2J.hbl; hbltile bound 'y = x' \"$(printf -- '--\\033')\"");
    shell_expect_words(result.err, "�[2J.hbl:1:");
    shell_expect_words(result.err, "# �[2J � �� � größe\n");
    cr_expect_null(strchr(result.err, '\033'));
}

Test(cli_usage, output_that_cannot_be_written_is_an_error)
{
    shell_expect_refusal("hbltile --help > /dev/full", 1, "No space left");
    shell_expect_refusal("hbltile --version >&-", 1, "standard output");
    shell_expect_refusal("hbltile emit " MATMUL " i,j,k=64 > /dev/full", 1, "No space left");
    shell_expect_refusal("hbltile bound " MATMUL " i,j,k=64 --json >&-", 1, "standard output");
    /* The pipe's only reader is closed before the command starts. */
    shell_expect_refusal("mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; hbltile --help >&4", 1, "");
}
